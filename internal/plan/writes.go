package plan

import (
	"fmt"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// writes says which manifests are applied now.
type writes struct {
	statuses  model.Statuses
	fights    []*backoff.Fight
	requeueAt time.Time
}

// decideWrites lets each change through, unless its addon must wait or it is backing off.
func decideWrites(w *model.World, items model.Items, healths model.Healths, steps addon.Steps, failures backoff.Failures, stale []*prune.Stale) writes {
	blockersOf := prune.Blockers(stale)
	result := writes{statuses: make(model.Statuses, len(items.All))}
	for _, a := range items.Addons {
		step := steps.ByName[a.Name]
		for _, it := range a.Items {
			status := model.Status{Item: it, Health: healths.Of(it), Failure: it.Blocked, Waiting: step.Record.Waiting}
			if it.Change != nil && step.Turn.Allows(it) {
				result.decide(w, &status, failures, blockersOf(it.Entry))
			}
			result.statuses[it.Index] = status
			result.requeueAt = model.Earliest(result.requeueAt, it.ProbeAt)
		}
	}
	return result
}

// decide gives a status its write, or the failure for which that is put off.
func (ws *writes) decide(w *model.World, status *model.Status, failures backoff.Failures, blockers []*object.Object) {
	change := *status.Change
	change.Blockers = blockers
	failure := failures.LastFailure(&change)
	if fight := failures.FindFight(&change, w.Now); fight != nil && (failure == nil || !w.Now.Before(failure.RetryAt)) {
		failure, ws.fights = &fight.Failure, append(ws.fights, fight)
	}
	var retryAt time.Time
	status.Write, status.Failure, retryAt = writeAfter(w, status.Item, &change, failure)
	if failure == nil || failure.OnlyBlocked {
		status.Blockers = blockers
	}
	ws.requeueAt = model.Earliest(ws.requeueAt, retryAt)
}

// writeAfter returns what to do about a change whose last failure, if any, is given: a write,
// or a failure and when to retry. A refused change of an immutable field may become a recreate.
func writeAfter(w *model.World, it *model.Item, change *model.Action, last *backoff.Failure) (*model.Action, *model.Failure, time.Time) {
	if last == nil || last.OnlyBlocked && len(change.Blockers) == 0 {
		return change, nil, time.Time{}
	}
	failure := failureOf(it.Entry, last.Message)
	failure.Transient, failure.Retried = last.Transient, true
	if last.OnlyBlocked {
		failure.Message = fmt.Sprintf("its address or node port is held by %s, and it is applied once that is pruned", change.Blockers[0].Key)
	}
	if len(last.Immutable) > 0 {
		fields := strings.Join(last.Immutable, ", ")
		obstacle := prune.RecreateObstacle(w, it.Entry, it.Live)
		if obstacle == "" {
			return it.NewAction(model.Recreate, report.Recreate, it.Change.Intent, fields+" cannot change in place"), nil, time.Time{}
		}
		failure.Message = fields + " is immutable; " + obstacle
		failure.Transient = it.Kind == object.Job && !it.Live.Health.Finished
	}
	if !w.Now.Before(last.RetryAt) {
		return change, nil, time.Time{}
	}
	if it.UnknownField != nil && strings.Contains(failure.Message, "unknown field") {
		// Ours has the line.
		failure.Problem = *it.UnknownField
	}
	return nil, failure, last.RetryAt
}

func (ws writes) actions() []*model.Action {
	var actions []*model.Action
	for i := range ws.statuses {
		if write := ws.statuses[i].Write; write != nil {
			actions = append(actions, write)
		}
	}
	return actions
}

// anyUnapplied is true while some manifest is on its way to being applied.
func anyUnapplied(w *model.World, statuses model.Statuses) bool {
	for i := range statuses {
		s := &statuses[i]
		if s.Failure != nil && s.Failure.Retried || !s.Current && s.InProgress(w) {
			return true
		}
	}
	return false
}

// applyBackoff holds back the deletions and handover steps that failed a moment ago. The writes of
// manifests have been through decideWrites, since the prune rules must know of their failures.
func applyBackoff(w *model.World, failures backoff.Failures, actions []*model.Action) (ready []*model.Action, waiting []backoff.Delayed) {
	for _, action := range actions {
		if failure := failures.LastFailure(action); action.Entry == nil && failure != nil && w.Now.Before(failure.RetryAt) {
			waiting = append(waiting, backoff.Delayed{Action: action, Failure: failure})
		} else {
			ready = append(ready, action)
		}
	}
	return ready, waiting
}

func nextRetry(waiting []backoff.Delayed) (at time.Time) {
	for _, action := range waiting {
		at = model.Earliest(at, action.Failure.RetryAt)
	}
	return at
}
