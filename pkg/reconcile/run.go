package reconcile

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/engine"
)

// Run keeps the cluster equal to the directory until ctx ends, and then returns nil. It acts on
// file events and cluster events, and outlasts bad files and an absent API server. Its only
// error of note is [ErrOtherDirectory].
func (r *Reconciler) Run(ctx context.Context) error {
	d := &daemon{Reconciler: r, identity: r.options.Hostname + "_" + string(uuid.NewUUID()), journal: journal{log: r.options.Logger}}
	for {
		err := d.term(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrOtherDirectory):
			return err
		}
		d.journal.trouble("standing by", explain(err))
		pause := standbyPoll
		if errors.Is(err, engine.ErrNewerStandby) {
			pause = giveWayFor
		}
		sleep(ctx, wait.Jitter(pause, 0.2))
	}
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// daemon is the state of one Run.
type daemon struct {
	*Reconciler
	// identity lasts across terms, so that after an outage the leader need not wait out its own Lease.
	identity string
	journal  journal
}

// lead makes passes until the right to write is lost. confirm asks the server whether it is.
func (d *daemon) lead(ctx context.Context, confirm func(context.Context) error) error {
	config := d.engineConfig("run")
	config.Watch, config.GivesWay = true, d.options.Election == ElectionLease
	config.MayWrite = func(ctx context.Context, _ store.Home) error { return confirm(ctx) }
	e := engine.New(config)
	defer e.Close()
	d.metrics.Leading(true)
	defer d.metrics.Leading(false)
	d.journal.leading()

	resyncAt := time.Now().Add(d.options.Resync)
	for retry := newBackoff(); ; {
		started := time.Now()
		d.probes.busySince.Store(&started)
		p, err := e.Pass(ctx)
		d.probes.busySince.Store(nil)
		d.journal.changes(p.Report.Changes)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		d.probes.ready.Store(err == nil)
		d.metrics.Pass(time.Since(started), err == nil && len(p.Report.Failures) == 0)
		switch {
		case err == nil:
			retry = newBackoff()
			d.journal.standing(p.Report)
			d.options.OnPass(p.Report)
		case errors.Is(err, lease.ErrLost), errors.Is(err, ErrOtherDirectory), errors.Is(err, ErrOlderRevision), errors.Is(err, engine.ErrNewerStandby):
			return err
		default:
			d.journal.trouble("the pass failed, and is retried", explain(err))
			sleep(ctx, retry())
			continue
		}
		e.Await(ctx, engine.Earliest(p.RequeueAt, resyncAt))
		if !time.Now().Before(resyncAt) {
			e.Resync()
			resyncAt = time.Now().Add(d.options.Resync)
		}
	}
}
