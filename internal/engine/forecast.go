package engine

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/explain"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// ErrNotConverged means that something failed or is held. The report says what.
var ErrNotConverged = errors.New("not converged")

func verdict(outcome report.Report, held bool) error {
	var rolledBack []string
	for _, hold := range outcome.Holds {
		if hold.Kind == report.HoldRollback {
			rolledBack = append(rolledBack, hold.Addon)
		}
	}
	switch {
	case len(rolledBack) > 0:
		return fmt.Errorf("%w: rolled back: %s", ErrNotConverged, text.ListSome(rolledBack))
	case len(outcome.Failures) > 0:
		return fmt.Errorf("%w: %s", ErrNotConverged, text.Count(len(outcome.Failures), "failure"))
	case held:
		return fmt.Errorf("%w: a change or a deletion is held", ErrNotConverged)
	}
	return nil
}

// Forecast reports what a sync would start with, with diffs. It changes nothing.
func Forecast(ctx context.Context, config Config) (report.Report, error) {
	config.Options.Explain = true
	e := newEngine(config, false)
	defer e.close()
	planned, replies, err := e.forecastPlan(ctx)
	if err != nil {
		return report.Report{}, kube.Explain(err)
	}
	r := planned.Report
	r.Waiting = nil
	known := sets.New[string]()
	for _, action := range foreseen(planned) {
		// A diff also shows the version in force, which has secrets of its own.
		for _, c := range e.inForce.byAddon[action.Addon] {
			if action.Live != nil && !known.Has(c.Addon+"/"+c.Digest) {
				known.Insert(c.Addon + "/" + c.Digest)
				content, _ := c.Content()
				content.AddTo(e.Mask)
			}
		}
		change := action.Change
		change.Diff = e.diffOf(action, replies[action.Key])
		r.Changes = append(r.Changes, change)
	}
	if published, _ := e.cluster.Status(ctx); published.Version != 0 && !reflect.DeepEqual(published.Prune, r.Prune) {
		r.Warnings = append(r.Warnings, report.Problem{Message: fmt.Sprintf(
			"the prune settings differ from those in the status: %q has %s; this plan has %s",
			published.Publisher, text.PruneFlags(published.Prune), text.PruneFlags(r.Prune))})
	}
	secret.Hide(e.Mask, &r)
	// A hold for health may well end with the changes.
	lasting := len(r.Changes) == 0 ||
		slices.ContainsFunc(r.Stale, func(s report.Stale) bool { return s.Rule == report.RuleComplete || s.Rule == report.RuleMassDeletion })
	return r, verdict(r, planned.Held && lasting)
}

// foreseen returns in order the writes that a plan leads to.
func foreseen(planned *plan.Plan) []*model.Action {
	return slices.DeleteFunc(slices.Concat(plan.InOrder(planned.Actions), planned.Later), func(a *model.Action) bool { return a.Operation == model.Probe })
}

// forecastPlan asks the server about each write by a dry run, and plans again with what that has shown.
// It also returns what the server would make of each object.
func (e *engine) forecastPlan(ctx context.Context) (*plan.Plan, map[object.Key]*object.Object, error) {
	if _, err := e.read(ctx); err != nil {
		return nil, nil, err
	}
	planned, err := e.makePlan(ctx, true)
	if err != nil {
		return nil, nil, err
	}
	dryRuns, replies := plan.ChooseDryRuns(foreseen(planned)), map[object.Key]*object.Object{}
	// Dated ahead, so that they stand however long the planning takes.
	later := e.Clock.Now().Add(time.Hour)
	results, answered := e.cluster.DryRun(ctx, dryRuns.Actions), map[object.Key]model.Result{}
	for _, result := range results {
		answered[result.Key] = result
	}
	var refusedLater []report.Problem
	for _, action := range foreseen(planned) {
		result := answered[action.Key]
		if result.Action != action {
			result = model.Result{Action: action}
		}
		if action.Entry != nil && action.Entry.UnknownField != nil && result.Applied == nil && !dryRuns.Refuses(result.Err) {
			result.Err = apierrors.NewBadRequest(action.Entry.UnknownField.Message)
		}
		switch {
		case dryRuns.Refuses(result.Err) && slices.Contains(planned.Later, action) && len(result.Immutable) == 0:
			refusedLater = append(refusedLater, explain.ProblemAt(manifest.Problem{Origin: action.Entry.From, Message: result.Err.Error()}, action.Key))
		case dryRuns.Refuses(result.Err):
			e.failures.Record(result, later)
		case result.Applied != nil && action.Operation == model.Apply:
			replies[action.Key] = result.Applied
			e.failures.Record(result, later)
		}
	}
	if len(e.failures) > 0 {
		if planned, err = e.makePlan(ctx, true); err != nil {
			return nil, nil, err
		}
	}
	planned.Report.Failures = append(planned.Report.Failures, refusedLater...)
	planned.Report.Warnings = append(planned.Report.Warnings, dryRuns.UnjudgedWarnings(results)...)
	return planned, replies, ctx.Err()
}

// diffOf takes the server's reply to a dry run, or nil.
func (e *engine) diffOf(action *model.Action, reply *object.Object) string {
	switch action.Operation {
	case model.Create:
		return diff.Diff(e.Mask, nil, action.Intent.Body())
	case model.Apply, model.Recreate:
		if reply != nil {
			return diff.Diff(e.Mask, action.Live.Tree(), reply.Tree())
		}
		if merged, err := action.Intent.Expected(action.Live); err == nil {
			return diff.Diff(e.Mask, action.Live.Tree(), merged)
		}
	default:
	}
	return ""
}
