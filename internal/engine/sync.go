package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/explain"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Goal says what a sync waits for.
type Goal int

// The goals.
const (
	// OnePass waits for nothing.
	OnePass Goal = iota
	// AllApplied waits for the API server, and until it has accepted every object.
	AllApplied
	// AllHealthy waits until every object is healthy and every grace has ended.
	AllHealthy
)

// syncer is the state of one Sync.
type syncer struct {
	*engine
	goal    Goal
	timeout time.Duration

	outcome  report.Report
	deadline time.Time
	// connected is true once a pass has gone through.
	connected bool
}

// Sync makes passes until the goal is reached, or nothing has changed for the timeout.
// Its report lists every change that it made, even with an error.
func Sync(ctx context.Context, config Config, goal Goal, timeout time.Duration) (report.Report, error) {
	config.Options.Explain = goal == AllHealthy
	s := &syncer{
		engine: newEngine(config, goal != OnePass), goal: goal, timeout: timeout,
		outcome: report.New(config.Options.Set), deadline: config.Clock.Now().Add(timeout),
	}
	defer s.close()
	s.oneShot, s.mayWrite = true, s.checkNoDaemon

	for retries := passRetries(); ; {
		planned, err := s.runPass(ctx)
		over := s.record(planned, err)
		requeueAt := planned.RequeueAt
		switch {
		case ctx.Err() != nil:
			return s.outcome, context.Cause(ctx)
		case over && err == nil:
			return s.finish(ctx, planned)
		case over:
			return s.outcome, kube.Explain(err)
		case err == nil:
			retries = passRetries()
		default:
			requeueAt = s.Clock.Now().Add(retries())
		}
		if !s.expired() {
			requeueAt = model.Earliest(requeueAt, s.deadline)
		}
		s.await(ctx, model.Earliest(requeueAt, s.Clock.Now().Add(time.Minute)))
	}
}

func (s *syncer) checkNoDaemon(ctx context.Context) error {
	err := s.cluster.CheckNoDaemon(ctx)
	if errors.Is(err, lease.ErrHeld) {
		return fmt.Errorf("%w; change its directory, or stop it first", err)
	}
	return err
}

func (s *syncer) expired() bool { return !s.Clock.Now().Before(s.deadline) }

// record takes in a pass and shows it. It reports whether the sync is over.
func (s *syncer) record(planned *plan.Plan, err error) (over bool) {
	progress := planned.Report
	// Each step of a serial rollout or a handover gets the whole timeout.
	if slices.ContainsFunc(progress.Changes, func(c report.Change) bool { return c.Verb != report.Repair && !slices.Contains(s.outcome.Changes, c) }) {
		s.deadline = s.Clock.Now().Add(s.timeout)
	}
	changes := append(s.outcome.Changes, progress.Changes...)
	if err == nil {
		s.connected, s.outcome = true, progress
	}
	s.outcome.Changes = changes

	over = err == nil && s.reached(planned) || err != nil && !s.retries(err)
	switch {
	case over:
		progress.Waiting = nil
	case err != nil:
		progress.Waiting = []report.Wait{{For: kube.Explain(err).Error()}}
	}
	for i := range progress.Waiting {
		if waiting := &progress.Waiting[i]; waiting.Until.IsZero() {
			waiting.GiveUpAt = s.deadline
		}
	}
	s.OnPass(progress)
	return over
}

// retries reports whether the sync goes on after a failed pass.
func (s *syncer) retries(err error) bool {
	patient := s.goal == AllApplied || s.goal == AllHealthy && (s.connected || len(s.outcome.Changes) > 0)
	return patient && !isRefusal(err) && !s.expired()
}

// isRefusal is true for an error that says that this process may not write.
func isRefusal(err error) bool {
	refusals := []error{lease.ErrHeld, lease.ErrLost, plan.ErrOtherDirectory, plan.ErrOlderRevision, plan.ErrNewerStandby, plan.ErrNotWhole, ledger.ErrElsewhere}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}

// reached is true when there is nothing more to wait for.
func (s *syncer) reached(planned *plan.Plan) bool {
	if s.goal != OnePass && s.files.Busy() && !s.expired() {
		return false
	}
	switch s.goal {
	case AllApplied:
		return s.expired() || !planned.Unapplied
	case AllHealthy:
		// A grace is waited out however long it is.
		return !slices.ContainsFunc(planned.Report.Waiting, func(w report.Wait) bool { return !s.expired() || !w.Until.IsZero() })
	default:
		return true
	}
}

func (s *syncer) finish(ctx context.Context, planned *plan.Plan) (report.Report, error) {
	if s.goal != OnePass {
		// A status that was put off to spare the server is due now.
		s.writeStatus(ctx)
	}
	timedOut := s.goal == AllHealthy || s.goal == AllApplied && planned.Unapplied
	for _, waiting := range planned.Report.Waiting {
		reported := slices.ContainsFunc(planned.Report.Failures, func(f report.Problem) bool { return f.Object == waiting.Object && f.Message == waiting.For })
		if timedOut && !reported && waiting.Until.IsZero() {
			s.outcome.Failures = append(s.outcome.Failures, report.Problem{
				Addon: waiting.Addon, Object: waiting.Object, Message: fmt.Sprintf("timed out after %s: %s", s.timeout, waiting.For),
			})
		}
	}
	for _, left := range planned.Actions {
		if s.goal == OnePass && left.Entry != nil {
			problem := manifest.Problem{Origin: left.Entry.From, Message: "not applied in one pass: " + left.Reason}
			s.outcome.Failures = append(s.outcome.Failures, explain.ProblemAt(problem, left.Key))
		}
	}
	s.outcome.Waiting = nil
	secret.Hide(s.Mask, &s.outcome)
	return s.outcome, verdict(s.outcome, planned.Held || planned.Blocked && s.goal == AllHealthy || planned.Postponed && s.goal != OnePass)
}
