package engine

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

func TestSyncWaits(t *testing.T) {
	const grace, timeout = time.Minute, 10 * time.Second
	unreachable := &url.Error{Err: errors.New("refused")}
	for name, c := range map[string]struct {
		goal    Goal
		prepare func(*fixture)
		// took is in the fake clock's time, to the second.
		took    time.Duration
		wantErr error
	}{
		"out a grace that is longer than the timeout": {goal: AllHealthy, prepare: func(f *fixture) { f.write(deployment("new")) }, took: grace},
		"for no grace in one pass":                    {goal: OnePass, prepare: func(f *fixture) { f.write(deployment("new")) }},
		"for health until the timeout":                {goal: AllHealthy, prepare: func(f *fixture) { f.cluster.breakWorkload("old") }, took: timeout, wantErr: ErrNotConverged},
		"for no health when applied is enough":        {goal: AllApplied, prepare: func(f *fixture) { f.cluster.breakWorkload("old") }},
		"for a server that is not up yet": {goal: AllApplied, prepare: func(f *fixture) {
			f.cluster.on["discover"] = once(func() error { return unreachable })
		}},
		"for no server otherwise": {goal: AllHealthy, wantErr: unreachable.Err, prepare: func(f *fixture) {
			f.cluster.on["discover"] = once(func() error { return unreachable })
		}},
		"for no daemon, even with nothing to write": {goal: AllApplied, wantErr: lease.ErrHeld, prepare: func(f *fixture) {
			f.cluster.on["may write"] = func() error { return lease.ErrHeld }
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Options.Grace = grace
			f.install(deployment("old")).close()
			c.prepare(f)
			started := f.clock.Now()
			var err error
			f.advance(func() { _, err = Sync(context.Background(), f.Config, c.goal, timeout) })
			if took := f.clock.Since(started).Truncate(time.Second); took != c.took || !errors.Is(err, c.wantErr) {
				t.Errorf("got %v after %s", err, took)
			}
		})
	}
}

// fakeElection gives the Lease to the daemon whenever it is free.
type fakeElection struct {
	*fakeCluster
	free bool
}

func (e *fakeElection) Locate(context.Context) (ledger.Ledger, error) {
	return e.ledger.Ledger, e.call("locate")
}

func (e *fakeElection) ReadLedger(context.Context) (ledger.Ledger, error) {
	err := e.call("poll")
	return e.ledger.Ledger, err
}

func (e *fakeElection) UpdateLedger(_ context.Context, edit func(*ledger.Ledger)) error {
	next := e.ledger.Ledger
	edit(&next)
	e.store(next)
	return e.call("offer " + string(next.Offer))
}

func (e *fakeElection) HoldLease(ctx context.Context, work func(context.Context) error) error {
	if !e.free {
		<-ctx.Done()
		return context.Cause(ctx)
	}
	return work(ctx)
}

func (e *fakeElection) Identity() string                                 { return "a" }
func (e *fakeElection) Announce(context.Context, masters.Presence) error { return nil }
func (e *fakeElection) ForgetMasters(context.Context) error              { return nil }

func (e *fakeElection) AwaitVacancy(ctx context.Context, _ bool) {
	_ = e.call("others first")
	if !e.free {
		<-ctx.Done()
	}
}

func (e *fakeElection) ConfirmLease(context.Context) error { return e.call("may write") }

func (e *fakeElection) FollowControllerManager(ctx context.Context, work func(context.Context) error) error {
	return work(ctx)
}

// run runs a daemon at revision 2 until the nth call of a name, and returns its error.
func (f *fixture) run(election *fakeElection, until string, n int) (err error) {
	f.write(deployment("app"))
	f.files[".revision"] = &fstest.MapFile{Data: []byte("2")}
	daemon := Daemon{Config: f.Config, Resync: time.Hour, Election: election, Probes: &Probes{}}
	f.advance(func() {
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		f.cluster.on[until] = succeeding(func() {
			if f.count(until) == n {
				stop()
			}
		})
		err = daemon.Run(ctx)
	})
	return err
}

func TestWhoLeads(t *testing.T) {
	raise := func(f *fixture) {
		f.cluster.on["poll"] = succeeding(func() { f.cluster.store(ledger.Ledger{Revision: "3"}) })
	}
	cut := func(f *fixture) { f.files["cut.yaml"] = &fstest.MapFile{Data: []byte("{kind:")} }
	for name, c := range map[string]struct {
		stored  ledger.Ledger
		taken   bool
		prepare func(*fixture)
		until   string
		times   int
		want    string
		wantErr error
	}{
		"the first":              {until: "create app", times: 1, want: "locate, may write, reload ledger, save ledger, create app"},
		"not an older directory": {stored: ledger.Ledger{Revision: "3"}, until: "locate", times: 3, want: "locate, locate, locate"},
		"not another directory": {
			stored: ledger.Ledger{Path: "/other"}, prepare: func(f *fixture) { f.Candidate.Guard = true }, want: "locate", wantErr: plan.ErrOtherDirectory,
		},
		"a newer standby offers once": {stored: ledger.Ledger{Revision: "1"}, taken: true, until: "poll", times: 3, want: "locate, poll, offer 2, poll, poll"},
		"but not with a file that is cut short": {
			stored: ledger.Ledger{Revision: "1"}, taken: true, prepare: cut, until: "poll", times: 2, want: "locate, others first, poll, poll",
		},
		"which leads only if nobody else does": {
			stored: ledger.Ledger{Revision: "1"}, prepare: cut, until: "create app", times: 1, want: "locate, others first, may write, reload ledger, save ledger, create app",
		},
		"even if it is cut short once it has the Lease": {
			stored: ledger.Ledger{Revision: "1"}, prepare: func(f *fixture) { f.cluster.on["locate"] = succeeding(func() { cut(f) }) }, until: "create app", times: 1,
			want: "locate, locate, others first, may write, reload ledger, save ledger, create app",
		},
		"a leader gives way once": {
			stored: ledger.Ledger{Revision: "2", Offer: "3"}, until: "create app", times: 1,
			want: "locate, offer , locate, may write, reload ledger, save ledger, create app",
		},
		"a standby withdraws when the cluster gets ahead": {
			stored: ledger.Ledger{Revision: "2"}, taken: true, prepare: raise, until: "locate", times: 2, want: "locate, poll, locate",
		},
		"a lost Lease ends the term before any write": {
			prepare: func(f *fixture) { f.cluster.on["may write"] = once(func() error { return lease.ErrLost }) }, until: "locate", times: 2,
			want: "locate, may write, locate",
		},
		"a failed pass does not": {
			prepare: func(f *fixture) { f.cluster.on["may write"] = once(func() error { return errors.New("500") }) }, until: "create app", times: 1,
			want: "locate, may write, may write, reload ledger, save ledger, create app",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.cluster.store(c.stored)
			if c.prepare != nil {
				c.prepare(f)
			}
			err := f.run(&fakeElection{fakeCluster: f.cluster, free: !c.taken}, c.until, c.times)
			if got := strings.Join(f.cluster.calls, ", "); got != c.want || !errors.Is(err, c.wantErr) {
				t.Errorf("got %v after: %s", err, got)
			}
		})
	}
}
