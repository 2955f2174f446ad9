package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/hooks"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/rollout"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// delayForHooks takes out the changes that wait for pre-hooks, and returns them apart. Meanwhile an
// object is kept at the version that it has.
func delayForHooks(w *model.World, failures backoff.Failures, items model.Items, runs hooks.Runs, order rollout.Order) (model.Items, []*model.Action) {
	var later []*model.Action
	replaced := map[int]*model.Item{}
	for _, a := range items.Addons {
		for _, it := range a.Items {
			if !runs[a.Name].Delays(it) {
				continue
			}
			delayed := *it
			delayed.Change, delayed.NewVersion = repairToApplied(w, failures, it), false
			replaced[it.Index] = &delayed
			if order.Turns[a.Name].Open() {
				later = append(later, it.Change)
			}
		}
	}
	return items.With(replaced), later
}

// repairToApplied returns what undoes drift from the manifest that was last applied, or nil.
func repairToApplied(w *model.World, failures backoff.Failures, it *model.Item) *model.Action {
	if it.Live == nil || it.Live.Set() != w.Set {
		return nil
	}
	applied := object.LastApplied(it.Live.Tree())
	if applied == nil || applied["apiVersion"] != it.Tree()["apiVersion"] {
		return nil
	}
	old := model.Item{Live: it.Live, Entry: it.Edited(func(document tree.Map) {
		clear(document)
		maps.Copy(document, applied)
	})}
	intent := diff.Intent{Manifest: old.Manifest, Set: w.Set, Autoscaled: it.Change.Intent.Autoscaled}
	change := compareFields(old, intent, intent.Compare(it.Live), sets.New(w.Ledger.Accepted...), failures, w.Now).Change
	if change == nil || change.Verb != report.Repair {
		return nil
	}
	return change
}

// hookActions returns the next steps of the addons that may change, and the hooks that would follow.
func hookActions(items model.Items, runs hooks.Runs, order rollout.Order) (now []*model.Action, later hooks.Later) {
	for _, a := range items.Addons {
		if run := runs[a.Name]; run != nil && order.Turns[a.Name].Open() {
			now = append(now, run.Actions...)
			later.Pre, later.Post = append(later.Pre, run.Later.Pre...), append(later.Post, run.Later.Post...)
		}
	}
	return now, later
}

// inHookOrder puts the delayed changes between the pre-hooks and the post-hooks.
func inHookOrder(delayed []*model.Action, later hooks.Later) []*model.Action {
	return slices.Concat(later.Pre, InOrder(delayed), later.Post)
}

// awaitsHooks is true while pre-hooks that may yet succeed keep a change from being applied.
func awaitsHooks(runs hooks.Runs, order rollout.Order) bool {
	for addon, run := range runs {
		if run.Before() && !run.Stuck && order.Turns[addon].Open() {
			return true
		}
	}
	return false
}
