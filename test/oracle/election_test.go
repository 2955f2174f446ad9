package oracle

import (
	"context"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// election is engine.Election. The history grants the Lease, and it is never lost to a living leader.
type election struct {
	*process
	read ledgerCopy
}

func (e *election) Identity() string { return e.master.host + "_" + e.now.stamp() }

func (e *election) Announce(context.Context, masters.Presence) error { return nil }
func (e *election) ForgetMasters(context.Context) error              { return nil }

// DigestKey is called beside a pass, which may be making the key too.
func (e *election) DigestKey(_ context.Context, create bool) (string, error) {
	if e.clock.awaitTurn(e.alive); e.alive.Err() != nil {
		return "", e.alive.Err()
	}
	return e.records.digestKey(create), nil
}

func (e *election) Locate(ctx context.Context) (ledger.Ledger, error) {
	e.read = ledgerCopy{}
	return e.ReadLedger(ctx)
}

func (e *election) ReadLedger(context.Context) (ledger.Ledger, error) {
	e.read.load(e.records.ledgerText())
	return e.read.state.Ledger, nil
}

func (e *election) UpdateLedger(ctx context.Context, edit func(*ledger.Ledger)) error {
	for ctx.Err() == nil {
		var before ledgerCopy
		before.load(e.records.ledgerText())
		if before.state.Unreadable != nil {
			return before.state.Unreadable
		}
		next := before.state.Ledger
		edit(&next)
		if next.Encode() == before.state.Encoded {
			return nil
		}
		if e.records.replaceLedger(before.text, next.Encode()) {
			e.dirty = true
			return nil
		}
	}
	return ctx.Err()
}

func (e *election) HoldLease(ctx context.Context, work func(context.Context) error) error {
	e.elected = make(chan struct{})
	select {
	case <-ctx.Done():
		e.elected = nil
		return context.Cause(ctx)
	case <-e.elected:
		e.elected = nil
	}
	defer func() { e.leader = nil }()
	return work(ctx)
}

func (e *election) AwaitVacancy(ctx context.Context, _ bool) {
	wantsLease := func(m *master) bool { return m.process != nil && m.process.elected != nil }
	for ctx.Err() == nil && (e.leader != nil || slices.ContainsFunc(e.masters, wantsLease)) {
		poll := e.clock.NewTimer(2 * time.Second)
		select {
		case <-ctx.Done():
		case <-poll.C():
		}
		poll.Stop()
	}
}

func (e *election) ConfirmLease(context.Context) error {
	if e.crashed || e.leader != e.master {
		return lease.ErrLost
	}
	return nil
}

func (e *election) FollowControllerManager(context.Context, func(context.Context) error) error {
	panic("no history elects by the controller manager")
}
