package engine

import (
	"context"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	// statusInterval keeps a rollout's stream of events from becoming a stream of writes.
	statusInterval = 500 * time.Millisecond
	statusRetry    = 5 * time.Second
	// eventMemory is how long a failure must be gone to be news again.
	eventMemory = time.Hour
)

// announced is what others have been told.
type announced struct {
	statusAt time.Time
	// failures dates the last sight of each failure that has its Event.
	failures map[report.Problem]time.Time
	// complaints holds what we have said we cannot publish.
	complaints map[string]bool
}

// announce publishes the status and the events. Only the loss of the right to write is an error.
func (r *pass) announce(ctx context.Context, p *plan.Plan) error {
	r.Metrics.Show(p.Report)
	statusKey := r.state.home.StatusKey()
	if !r.state.watched {
		if _, err := r.state.cache.Refresh(ctx, catalog.ConfigMaps, statusKey); err != nil {
			r.complain("the status", err)
		}
	}
	published, _ := store.StatusIn(r.state.cache.Get(statusKey))
	events := output.EventsOf(p.Report.Changes, r.announced.newFailures(p.Report, published, time.Now()))
	outdated := !store.Same(published, store.Bounded(p.Report))
	if due := r.announced.statusAt.Add(statusInterval); outdated && r.Watch && time.Now().Before(due) {
		p.RequeueAt, outdated = Earliest(p.RequeueAt, due), false
	}
	if r.isNoSet() || !outdated && len(events) == 0 {
		return nil
	}
	if err := r.permit(ctx); err != nil {
		return err
	}
	if outdated {
		if err := r.Publish(ctx, p.Report); err != nil && !apierrors.IsForbidden(err) {
			p.RequeueAt = Earliest(p.RequeueAt, time.Now().Add(statusRetry))
		}
	}
	if err := store.RecordEvents(ctx, r.Client, r.state.home, r.uidOf, events...); err != nil {
		r.complain("events", err)
	}
	return nil
}

// isNoSet is true when a sync has found nothing to manage: a mistyped path must leave no trace.
func (e *Engine) isNoSet() bool {
	return e.OneShot && e.state.stored.ConfigMap == nil && e.state.fault() == ""
}

// Publish writes the status now, unless it is the same.
func (e *Engine) Publish(ctx context.Context, status report.Report) error {
	if e.isNoSet() {
		return nil
	}
	s := &e.state
	key := s.home.StatusKey()
	saved, err := store.WriteStatus(ctx, e.Client, s.home, s.cache.Get(key), status)
	if store.IsRace(err) {
		if saved, err = s.cache.Refresh(ctx, catalog.ConfigMaps, key); err == nil {
			saved, err = store.WriteStatus(ctx, e.Client, s.home, saved, status)
		}
	}
	e.announced.statusAt = time.Now()
	if err != nil {
		e.complain("the status", err)
		return err
	}
	s.cache.Put(saved)
	return nil
}

func (e *Engine) uidOf(key object.Key) string {
	if o := e.view.Objects.Get(key); o != nil {
		return o.UID
	}
	return ""
}

func (e *Engine) complain(what string, err error) {
	if e.announced.complaints == nil {
		e.announced.complaints = map[string]bool{}
	}
	if !e.announced.complaints[what] {
		e.announced.complaints[what] = true
		e.Log.Warn("cannot publish "+what, "error", err)
	}
}

// newFailures leaves out those that this process or, by the published status, an earlier one has reported.
func (a *announced) newFailures(now, published report.Report, at time.Time) []report.Problem {
	if a.failures == nil {
		a.failures = map[report.Problem]time.Time{}
		for _, failure := range published.Failures {
			a.failures[failure] = at
		}
	}
	var fresh []report.Problem
	for _, failure := range now.Failures {
		failure.Message = text.Shorten(failure.Message, store.MaxMessage)
		if _, known := a.failures[failure]; !known {
			fresh = append(fresh, failure)
		}
		a.failures[failure] = at
	}
	maps.DeleteFunc(a.failures, func(_ report.Problem, seen time.Time) bool { return at.Sub(seen) > eventMemory })
	return fresh
}
