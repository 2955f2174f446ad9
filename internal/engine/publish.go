package engine

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	// statusInterval keeps a rollout's stream of events from becoming a stream of writes.
	statusInterval = 500 * time.Millisecond
	statusRetry    = 5 * time.Second
)

// published is what others have been told.
type published struct {
	statusAt time.Time
	// statusDue is a status that has been put off, or whose write failed.
	statusDue *report.Report
	failures  output.ReportedFailures
	holds     []report.Hold
	health    output.HealthWatch
	// warned holds what we have said that we cannot publish.
	warned sets.Set[string]
}

// publish updates the metrics, the status and the events. Only the loss of the right to write is an error.
func (p *pass) publish(ctx context.Context, planned *plan.Plan) error {
	p.Metrics.Show(planned.Report)
	previous, err := p.cluster.Status(ctx)
	p.warnOnce("the status", err)
	if p.oneShot && !p.cluster.Ledger().Exists && p.cluster.Ledger().Fault() == nil {
		// A sync that found nothing to manage may have a mistyped path, and must leave no trace.
		return nil
	}
	events := append(p.healthEvents(planned, previous), p.newEvents(planned.Report, previous)...)

	p.published.statusDue = nil
	if status := store.Bounded(planned.Report); !store.Same(previous, status) {
		p.published.statusDue = &status
	}
	writeAt := p.published.statusAt.Add(statusInterval)
	writeNow := p.published.statusDue != nil && (!p.watch || !p.Clock.Now().Before(writeAt))
	if writeNow || len(events) > 0 {
		if err := p.checkMayWrite(ctx); err != nil {
			return err
		}
	}
	if writeNow {
		writeAt = p.writeStatus(ctx)
	}
	if p.published.statusDue != nil {
		planned.RequeueAt = model.Earliest(planned.RequeueAt, writeAt)
	}
	p.warnOnce("events", p.cluster.RecordEvents(ctx, events))
	return nil
}

// healthEvents also logs them. A sync says what it waits for instead.
func (e *engine) healthEvents(planned *plan.Plan, previous report.Report) []store.Event {
	if e.oneShot {
		return nil
	}
	if e.published.health == nil {
		e.published.health = output.NewHealthWatch(previous, e.Clock.Now())
	}
	changes, next := e.published.health.Observe(planned.Report, e.Clock.Now())
	planned.RequeueAt = model.Earliest(planned.RequeueAt, next)
	output.LogHealth(e.Log, changes)
	return output.HealthEvents(changes)
}

// newEvents leaves out what this process or, by the published status, an earlier one has reported.
func (e *engine) newEvents(now, previous report.Report) []store.Event {
	told := &e.published
	if told.failures == nil {
		told.failures, told.holds = output.ReportedFailures{}, previous.Holds
		told.failures.Add(previous.Failures, e.Clock.Now())
	}
	rollbacks := output.RollbackEvents(told.holds, now.Holds)
	told.holds = now.Holds
	return append(rollbacks, output.EventsOf(now.Changes, told.failures.Add(now.Failures, e.Clock.Now()))...)
}

// writeStatus writes the status that is due, if any. It returns when to retry, or zero.
func (e *engine) writeStatus(ctx context.Context) (retryAt time.Time) {
	if e.published.statusDue == nil {
		return time.Time{}
	}
	err := e.cluster.WriteStatus(ctx, *e.published.statusDue)
	e.published.statusAt = e.Clock.Now()
	e.warnOnce("the status", err)
	if err == nil || apierrors.IsForbidden(err) {
		e.published.statusDue = nil
		return time.Time{}
	}
	return e.Clock.Now().Add(statusRetry)
}

func (e *engine) warnOnce(what string, err error) {
	if err != nil && !e.published.warned.Has(what) {
		e.published.warned = e.published.warned.Union(sets.New(what))
		e.Log.Warn("cannot store "+what, "error", err)
	}
}
