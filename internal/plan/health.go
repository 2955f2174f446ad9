package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/handover"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/text"
)

// maxExplained bounds the workloads whose pods are read only to explain why they are unhealthy.
const maxExplained = 50

// judgeHealth is the one place where an item's health is decided.
func judgeHealth(w *model.World, items model.Items, stale []*prune.Stale) (model.Healths, []model.Need) {
	withPods := predecessorsWithPods(w, stale)
	healths := make(model.Healths, len(items.All))
	for i, it := range items.All {
		if !w.Released(it.From.Addon) {
			healths[i] = healthOf(w, it, withPods[it])
		}
	}
	return healths, healthNeeds(w, items, len(stale) > 0)
}

// healthOf takes a predecessor that has pods, or nil.
func healthOf(w *model.World, it *model.Item, predecessor *prune.Stale) object.Health {
	live := it.Live
	if live == nil {
		return object.Health{Healthy: it.JobDone, Finished: it.JobDone}
	}
	h := live.Health
	if !h.Healthy && w.Facts.Known(model.PodsOf(live)) {
		h = w.Facts.Pods.Judge(live)
	}
	unhealthy := func(message string) object.Health {
		h.Healthy, h.Message = false, message
		return h
	}
	switch {
	case live.Deleting:
		return unhealthy(beingDeleted(live))
	case h.Healthy && diff.InHandover(live):
		return unhealthy("its handover is in progress")
	case h.Healthy && it.Kind == object.DaemonSet && it.Current && h.Wanted == 0 && predecessor != nil:
		// Its controller calls it done, but most likely its node selector is wrong.
		return unhealthy(fmt.Sprintf("it wants no pods, and %s has %d", predecessor.Key, predecessor.Health.Wanted))
	case handover.IsRolling(w, it):
		progress := fmt.Sprintf("rolling, %d/%d updated (OnDelete)", h.Updated, h.Wanted)
		if !h.Healthy {
			progress += "; " + h.Message
		}
		return unhealthy(progress)
	}
	return h
}

// predecessorsWithPods leaves out the stale objects that will stay whatever their successors do.
func predecessorsWithPods(w *model.World, stale []*prune.Stale) map[*model.Item]*prune.Stale {
	found := map[*model.Item]*prune.Stale{}
	for _, s := range stale {
		if s.Health.Wanted == 0 || len(s.Successors) == 0 || !prune.Prunable(w, s) {
			continue
		}
		for _, successor := range s.Successors {
			found[successor] = cmp.Or(found[successor], s)
		}
	}
	return found
}

func healthNeeds(w *model.World, items model.Items, anyStale bool) []model.Need {
	// Whether a DaemonSet is healthy can depend on its nodes, and these decisions on that.
	decides := w.Serial || anyStale || slices.ContainsFunc(items.Addons, func(a model.Addon) bool { return len(a.After) > 0 })
	var needs []model.Need
	explained := 0
	for _, it := range items.All {
		live := it.Live
		if live == nil || live.Workload == nil || w.Released(it.From.Addon) {
			continue
		}
		h := live.Health
		unhealthy := !h.Healthy && h.Observed && !live.Deleting && object.IsWorkload(it.Kind) && live.Workload.Selector != ""
		switch {
		case unhealthy && it.Kind == object.DaemonSet && h.Ready > 0 && (decides || w.Explain):
		case unhealthy && w.Explain && explained < maxExplained:
			explained++
		case handover.WantsRoll(w, it):
		default:
			continue
		}
		needs = append(needs, model.PodsOf(live))
		if w.Explain && !h.Healthy {
			needs = append(needs, model.Need{Topic: model.Events, Of: live})
		}
	}
	return needs
}

func beingDeleted(o *object.Object) string {
	if len(o.Finalizers) > 0 {
		return "being deleted; it waits for the finalizer " + text.ListSome(o.Finalizers)
	}
	return "being deleted"
}
