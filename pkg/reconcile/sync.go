package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/engine"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Sync converges once. Its report lists every change that it made, even with an error.
// The error is [ErrNotConverged] when something failed, is held or timed out.
func (r *Reconciler) Sync(ctx context.Context, until Wait) (Report, error) {
	if until != WaitHealthy && until != WaitApplied && until != WaitNone {
		return Report{}, fmt.Errorf("the wait %q is not true, false or applied", until)
	}
	config := r.engineConfig("sync")
	config.Watch, config.Causes, config.MayWrite = until != WaitNone, until == WaitHealthy, r.noDaemon
	config.OneShot = true
	e := engine.New(config)
	defer e.Close()

	s := syncing{Reconciler: r, until: until, outcome: report.New(r.options.Set)}
	s.progressed()
	for retry := newBackoff(); ; {
		p, err := e.Pass(ctx)
		s.record(p, err)
		requeueAt := p.RequeueAt
		switch {
		case ctx.Err() != nil:
			return s.outcome, context.Cause(ctx)
		case err == nil && s.isOver(p):
			return s.finish(ctx, e, p)
		case err == nil:
			retry = newBackoff()
		case !s.outlasts(err):
			return s.outcome, explain(err)
		default:
			requeueAt = time.Now().Add(retry())
		}
		if time.Now().Before(s.deadline) {
			requeueAt = engine.Earliest(requeueAt, s.deadline)
		}
		e.Await(ctx, engine.Earliest(requeueAt, time.Now().Add(time.Minute)))
	}
}

func newBackoff() wait.DelayFunc {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.3, Steps: 10, Cap: 2 * time.Second}.DelayFunc()
}

func (r *Reconciler) noDaemon(ctx context.Context, home store.Home) error {
	holder, err := lease.Holder(ctx, r.client, home)
	if holder != "" {
		return fmt.Errorf("%w: %s holds the Lease %s/%s; change its directory, or stop it first", ErrDaemonRunning, holder, home.Namespace, home.Name())
	}
	return err
}

// syncing is the state of one Sync.
type syncing struct {
	*Reconciler
	until    Wait
	outcome  Report
	deadline time.Time
	// connected is true once a pass has gone through.
	connected bool
}

// progressed gives each step of a serial rollout or a handover the whole timeout.
func (s *syncing) progressed() { s.deadline = time.Now().Add(s.options.HealthTimeout) }

func (s *syncing) record(p *plan.Plan, err error) {
	if slices.ContainsFunc(p.Report.Changes, func(c Change) bool { return c.Verb != report.Repair && !slices.Contains(s.outcome.Changes, c) }) {
		s.progressed()
	}
	changes := append(s.outcome.Changes, p.Report.Changes...)
	if err == nil {
		s.connected, s.outcome = true, p.Report
	} else if s.outlasts(err) {
		p.Report.Waiting = []Waiting{{For: explain(err).Error()}}
	}
	s.outcome.Changes = changes
	for i := range p.Report.Waiting {
		if waiting := &p.Report.Waiting[i]; waiting.Until.IsZero() {
			waiting.GiveUpAt = s.deadline
		}
	}
	progress := p.Report
	if err == nil && s.isOver(p) {
		progress.Waiting = nil
	}
	s.options.OnPass(progress)
}

// outlasts reports whether the sync goes on after a failed pass.
func (s *syncing) outlasts(err error) bool {
	refused := errors.Is(err, ErrDaemonRunning) || errors.Is(err, ErrOtherDirectory) || errors.Is(err, ErrOlderRevision)
	patient := s.until == WaitApplied || s.until == WaitHealthy && (s.connected || len(s.outcome.Changes) > 0)
	return !refused && patient && time.Now().Before(s.deadline)
}

func (s *syncing) isOver(p *plan.Plan) bool {
	expired := !time.Now().Before(s.deadline)
	switch s.until {
	case WaitApplied:
		return expired || !p.Unaccepted
	case WaitHealthy:
		// A grace is waited out however long it is.
		return !slices.ContainsFunc(p.Report.Waiting, func(w Waiting) bool { return !expired || !w.Until.IsZero() })
	default:
		return true
	}
}

func (s *syncing) finish(ctx context.Context, e *engine.Engine, p *plan.Plan) (Report, error) {
	if s.until != WaitNone {
		// A status that was held back to spare the server is due now. A failure has been logged.
		_ = e.Publish(ctx, p.Report)
	}
	timedOut := s.until == WaitHealthy || s.until == WaitApplied && p.Unaccepted
	for _, waiting := range p.Report.Waiting {
		reported := slices.ContainsFunc(p.Report.Failures, func(f Problem) bool { return f.Object == waiting.Object && f.Message == waiting.For })
		if timedOut && !reported && waiting.Until.IsZero() {
			s.outcome.Failures = append(s.outcome.Failures, Problem{
				Addon: waiting.Addon, Object: waiting.Object,
				Message: fmt.Sprintf("timed out after %s: %s", s.options.HealthTimeout, waiting.For),
			})
		}
	}
	for _, left := range p.Actions {
		if s.until == WaitNone && left.Entry != nil {
			s.outcome.Failures = append(s.outcome.Failures, plan.ProblemAt(manifest.Problem{Origin: left.Entry.From, Message: "not applied in one pass: " + left.Reason}, left.Key))
		}
	}
	s.outcome.Waiting = nil
	return s.outcome, verdict(s.outcome, p.Held || p.Postponed && s.until != WaitNone)
}
