package reconcile

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/engine"
	"github.com/addonmanager/addon-manager/internal/ledger"
)

const (
	standbyPoll = 2 * time.Second
	// giveWayFor outlasts a standby's longest wait between tries for the Lease.
	giveWayFor = 5 * time.Second
)

// term stands by until this daemon may write, leads until it may not, and returns why.
func (d *daemon) term(ctx context.Context) error {
	home, err := d.qualify(ctx)
	if err != nil {
		return err
	}
	claim := lease.Lease{Client: d.client, Home: home, Identity: d.identity, Log: d.options.Logger}
	underLease := func(ctx context.Context) error {
		return claim.Lead(ctx, func(ctx context.Context) error { return d.lead(ctx, claim.Confirm) })
	}
	switch d.options.Election {
	case ElectionOff:
		return d.lead(ctx, func(context.Context) error { return nil })
	case ElectionControllerManager:
		// Taking the set's Lease as well lets sync and delete see that a daemon runs.
		return lease.FollowControllerManager(ctx, d.client, d.options.Hostname, d.options.Logger, underLease)
	default:
		return d.campaign(ctx, claim)
	}
}

// qualify returns the set's home if this directory may lead.
func (d *daemon) qualify(ctx context.Context) (store.Home, error) {
	o := d.options
	home, stored, err := store.Locate(ctx, d.client, o.Set, o.StateNamespace, o.Namespace)
	if d.probes.ready.Store(err == nil); err != nil {
		return home, err
	}
	if err := engine.CheckDirectory(stored.Ledger, o.files().Name()); err != nil && o.GuardDefaultSet && o.Set == DefaultSet {
		return home, err
	}
	if err := engine.CheckRevision(stored.Ledger, d.options.files().Revision()); err != nil && !o.AllowOlder {
		return home, err
	}
	return home, nil
}

// campaign runs for the Lease. Meanwhile it offers a newer directory to the leader, and
// withdraws if the cluster gets ahead of it.
func (d *daemon) campaign(ctx context.Context, claim lease.Lease) error {
	ctx, withdraw := context.WithCancelCause(ctx)
	defer withdraw(nil)
	standing, elected := context.WithCancel(ctx)
	var canvassing sync.WaitGroup
	canvassing.Go(func() {
		for sleep(standing, standbyPoll); standing.Err() == nil; sleep(standing, standbyPoll) {
			if err := d.canvass(standing, claim.Home); errors.Is(err, ErrOlderRevision) {
				withdraw(err)
			}
		}
	})
	defer canvassing.Wait()
	defer elected()
	err := claim.Lead(ctx, func(ctx context.Context) error {
		elected()
		canvassing.Wait()
		return d.lead(ctx, claim.Confirm)
	})
	if errors.Is(err, engine.ErrNewerStandby) {
		// An offer is good once. A standby that is still there makes it again, and a dead one cannot block us.
		_ = claim.Home.Update(ctx, d.client, func(l *ledger.Ledger) error { l.Offer = ""; return nil })
	}
	return err
}

func (d *daemon) canvass(ctx context.Context, home store.Home) error {
	stored, err := home.Load(ctx, d.client)
	if d.probes.ready.Store(err == nil); err != nil || stored.ConfigMap == nil {
		return err
	}
	revision := d.options.files().Revision()
	if err := engine.CheckRevision(stored.Ledger, revision); err != nil && !d.options.AllowOlder {
		return err
	}
	if next := stored.Ledger; next.Revision.OlderThan(revision) && next.Offer.OlderThan(revision) {
		next.Offer = revision
		_, err = home.Save(ctx, d.client, stored, next)
	}
	return err
}
