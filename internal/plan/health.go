package plan

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// maxExplained bounds the workloads whose pods are read only to explain why they are unhealthy.
const maxExplained = 50

// judgeHealth is the one place where an item's health is decided.
func judgeHealth(w *model.World, items model.Items, stale []*prune.Stale, holds []hold.Hold, rolling map[object.Key]string) (model.Healths, []model.Need) {
	faults := idleHeirs(w, stale)
	for _, h := range holds {
		// A binding that keeps an old subject still does its job.
		if h.Kind == report.HoldCoverage || h.Object.Kind == object.Service {
			faults[h.Object] = h.Reason
		}
	}
	reader := &model.Reader{Facts: w.Facts, Needs: podNeeds(w, items, len(stale) > 0, rolling)}
	healths := make(model.Healths, len(items.All))
	for i, it := range items.All {
		if !w.Released(it.From.Addon) {
			healths[i] = healthOf(w, reader, it, faults[it.Key], rolling[it.Key])
		}
	}
	return healths, reader.Needs
}

// healthOf takes what other steps have found wrong with an object whose own status is good, and how
// far its roll has come. Either may be "".
func healthOf(w *model.World, reader *model.Reader, it *model.Item, fault, roll string) object.Health {
	live := it.Live
	if live == nil {
		return object.Health{Healthy: it.JobDone, Finished: it.JobDone}
	}
	h := live.Health
	if !h.Healthy && w.Facts.Known(model.PodsOf(live)) {
		h = w.Facts.Pods.Judge(live)
	}
	if !h.Healthy && it.Kind == object.PersistentVolumeClaim && waitsForConsumer(reader, live) {
		h.Healthy, h.Message = true, "waiting for the first pod that uses it"
	}
	unhealthy := func(message string) object.Health {
		h.Healthy, h.Message = false, message
		return h
	}
	switch {
	case live.Deleting:
		return unhealthy(model.BeingDeleted(live))
	case h.Healthy && it.Current && fault != "":
		h.Stalled = it.Kind == object.DaemonSet
		return unhealthy(fault)
	case h.Healthy && diff.InHandover(live):
		return unhealthy("its handover is in progress")
	case roll != "" && h.Healthy:
		return unhealthy(roll)
	case roll != "":
		return unhealthy(roll + "; " + h.Message)
	}
	return h
}

// idleHeirs finds the DaemonSets that want no pods, and came in the place of a workload that has
// some. Their controller calls them done, but most likely a node selector is wrong.
func idleHeirs(w *model.World, stale []*prune.Stale) map[object.Key]string {
	faults := map[object.Key]string{}
	for _, s := range stale {
		for _, heir := range s.Heirs {
			idle := heir.Kind == object.DaemonSet && heir.Live != nil && heir.Live.Health.Wanted == 0
			if idle && s.Health.Wanted > 0 && faults[heir.Key] == "" && s.MayBeReplacedBy(heir) && prune.Prunable(w, s) {
				faults[heir.Key] = fmt.Sprintf("it wants no pods, and %s has %d", s.Key, s.Health.Wanted)
			}
		}
	}
	return faults
}

// waitsForConsumer is true for a claim that is unbound on purpose, since no pod has been scheduled for it.
func waitsForConsumer(reader *model.Reader, claim *object.Object) bool {
	if len(claim.Uses) > 0 || claim.Target.Name == "" || claim.Annotations["volume.kubernetes.io/selected-node"] != "" {
		return false
	}
	classes := reader.Ask(model.ObjectsIn(model.Selection{Kind: object.StorageClass, Name: claim.Target.Name})).Objects
	return len(classes) > 0 && classes[0].BindsLate
}

func podNeeds(w *model.World, items model.Items, anyStale bool, rolling map[object.Key]string) []model.Need {
	// Whether a DaemonSet is healthy can depend on its nodes, and these decisions on that.
	decides := w.Serial || anyStale || slices.ContainsFunc(items.Addons, func(a model.AddonItems) bool { return len(a.After) > 0 || w.RollsBack(a.Addon) })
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
		case rolling[it.Key] != "":
		default:
			continue
		}
		needs = append(needs, model.PodsOf(live))
		if w.Explain && !h.Healthy {
			needs = append(needs, model.Need{Topic: model.Events, Of: live, Optional: true})
		}
	}
	return needs
}
