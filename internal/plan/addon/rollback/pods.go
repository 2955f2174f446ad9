package rollback

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// StuckPods deletes the pods that a failed version has left, and that their controller would keep:
// those of a StatefulSet or an OnDelete DaemonSet which are not Ready. rolling holds the DaemonSets that see to theirs.
func StuckPods(w *model.World, items model.Items, rolling map[object.Key]string) (actions []*model.Action, needs []model.Need) {
	if !w.Prune || w.Ledger.Fault() != nil {
		return nil, nil
	}
	for _, a := range items.Addons {
		if a.Restored == nil || w.Paused(a.Name) {
			continue
		}
		for _, it := range a.Items {
			live := it.Live
			if !it.Managed || !it.Current || !keepsPods(live) || !live.Health.Observed || live.Health.Healthy || rolling[it.Key] != "" {
				continue
			}
			needs = append(needs, model.PodsOf(live))
			if !w.Facts.Known(model.PodsOf(live)) {
				continue
			}
			pods := w.Facts.Pods.Pods(live)
			outdated := outdatedTest(live, pods)
			for _, pod := range pods {
				// A StatefulSet may make a pod of the failed revision again, which gets its chance to start.
				hadItsChance := !pod.Created.After(w.Ledger.Addons[a.Name].Past().Since) || w.Facts.Pods.Trouble(pod) != ""
				if pod.Health.Healthy || pod.Deleting || !outdated(pod) || !hadItsChance {
					continue
				}
				action := model.NewAction(model.DeletePod, report.Roll, pod, a.Name, fmt.Sprintf("it is stuck at a version of %s that was rolled back", live.Key))
				action.Confirm = [][]object.Key{{pod.Key, live.Key}}
				actions = append(actions, action)
			}
		}
	}
	return actions, needs
}

func keepsPods(o *object.Object) bool {
	return o.Kind == object.StatefulSet || o.Kind == object.DaemonSet && o.Workload.OnDelete && !diff.InHandover(o)
}

func outdatedTest(workload *object.Object, pods []*object.Object) func(pod *object.Object) bool {
	if workload.Kind == object.DaemonSet {
		return health.TemplateOf(workload, workload.TemplateGeneration(), pods).Outdated
	}
	return func(pod *object.Object) bool {
		ordinal, _ := strconv.Atoi(strings.TrimPrefix(pod.Name, workload.Name+"-"))
		return workload.Health.Revision != "" && pod.Placement.Hash != workload.Health.Revision && ordinal >= workload.Workload.Partition
	}
}
