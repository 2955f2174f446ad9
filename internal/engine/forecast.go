package engine

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/execute"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Forecast returns what a pass would start with, with diffs. It changes nothing.
func (e *Engine) Forecast(ctx context.Context) (*plan.Plan, error) {
	if _, err := e.begin(ctx); err != nil {
		return nil, err
	}
	p, err := e.makePlan(ctx, true)
	if err == nil && e.tryDoubtfulUpdates(ctx, p.Actions) {
		p, err = e.makePlan(ctx, true)
	}
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(p.Actions, func(a, b *plan.Action) int { return execute.Stage(a) - execute.Stage(b) })
	for _, action := range p.Actions {
		if action.Operation != plan.Probe {
			action.Diff = diffOf(action)
			p.Report.Changes = append(p.Report.Changes, action.Change)
		}
	}
	if published, err := store.ReadStatus(ctx, e.Client, e.state.home); err == nil && !reflect.DeepEqual(published.Prune, p.Report.Prune) {
		p.Report.Warnings = append(p.Report.Warnings, report.Problem{Message: fmt.Sprintf(
			"the prune settings differ from those that %s published: it has %s; this plan has %s",
			published.Publisher, text.PruneFlags(published.Prune), text.PruneFlags(p.Report.Prune))})
	}
	p.Report.Waiting = nil
	return p, nil
}

// tryDoubtfulUpdates asks by dry run about the updates that the server is likely to refuse, and
// reports whether it refused any.
func (e *Engine) tryDoubtfulUpdates(ctx context.Context, actions []*plan.Action) (refused bool) {
	for _, action := range actions {
		var err error
		switch {
		case action.Operation == plan.Create && action.Entry.UnknownField != nil:
			problem := action.Entry.UnknownField
			err = apierrors.NewBadRequest(problem.Message)
		case action.Operation != plan.Apply:
		case action.Entry.UnknownField != nil || len(diff.ImmutableChanges(action.Key.Kind, object.LastApplied(action.Live.Tree()), action.Entry.Tree())) > 0:
			_, err = e.executor().DryRun(ctx, action)
		}
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			// Dated ahead, so that it stands however long the planning takes.
			e.memory.record(execute.Result{Action: action, Err: err}, time.Now().Add(time.Hour))
			refused = true
		}
	}
	return refused
}

func diffOf(action *plan.Action) string {
	switch action.Operation {
	case plan.Create:
		return diff.Diff(action.Key.Kind, nil, action.Intent.Body())
	case plan.Apply, plan.Recreate:
		if merged, err := action.Intent.Merged(action.Live); err == nil {
			return diff.Diff(action.Key.Kind, action.Live.Tree(), merged)
		}
	default:
	}
	return ""
}
