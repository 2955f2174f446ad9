package engine

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/secret"
)

// Monitor plans at each change, and logs what a daemon would do. It only reads. It returns nil when
// ctx ends, and its only error is plan.ErrOtherDirectory.
func Monitor(ctx context.Context, config Config, resync time.Duration, probes *Probes) error {
	config.Options.Explain = true
	e := newEngine(config, true)
	defer e.close()
	journal := output.Journal{Log: e.Log}
	e.Metrics.OnlyMonitoring()

	resyncAt := e.Clock.Now().Add(resync)
	for retries := passRetries(); ; {
		planned, err := e.measured(ctx, probes, e.monitorPass)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, plan.ErrOtherDirectory):
			return err
		case err != nil:
			journal.Error("the pass failed, and is retried", kube.Explain(err))
			e.sleep(ctx, retries())
			continue
		}
		retries = passRetries()
		e.Metrics.Show(planned.Report)
		e.Metrics.Pending(len(planned.Report.Changes))
		journal.Pending(planned.Report.Changes)
		journal.Findings(planned.Report, e.Clock.Now())
		e.OnPass(planned.Report)
		resyncAt = e.awaitOrResync(ctx, planned.RequeueAt, resyncAt, resync)
	}
}

func (e *engine) monitorPass(ctx context.Context) (*plan.Plan, error) {
	e.Log.Debug("pass started", "reason", e.triggers.take())
	defer e.startWatches(ctx)
	if _, err := e.read(ctx); err != nil {
		return nil, err
	}
	watched := sets.New(e.unmarked...)
	planned, err := e.makePlan(ctx, true)
	if err != nil {
		return nil, err
	}
	// So the graces run, though nothing is stored.
	stored := e.cluster.Ledger()
	e.unsaved = &unsavedLedger{stored.Ledger, stored.Encoded}
	e.unsaved.Stale, e.unsaved.Arrivals = planned.Ledger.Stale, planned.Ledger.Arrivals
	planned.Report.Waiting = nil
	for _, action := range foreseen(planned) {
		planned.Report.Changes = append(planned.Report.Changes, action.Change)
		// Another installer may make it without our labels, so it is watched by its name from the next pass on.
		if action.Operation == model.Create && !action.Entry.Unserved {
			e.unmarked = append(e.unmarked, action.Key.ID())
			if !watched.Has(action.Key.ID()) {
				planned.RequeueAt = e.Clock.Now()
			}
		}
	}
	secret.Hide(e.Mask, &planned.Report)
	return planned, nil
}
