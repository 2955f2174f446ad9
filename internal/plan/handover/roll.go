package handover

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// WantsRoll is true for an OnDelete DaemonSet that asks to have its outdated pods replaced, and has some.
// Its pods must be read.
func WantsRoll(w *model.World, it *model.Item) bool {
	if it.Kind != object.DaemonSet || !it.Managed || !it.Current || !it.Is(object.RollAnnotation) {
		return false
	}
	live := it.Live
	return w.Prune && w.Ledger.Fault() == nil && !w.Paused(it.From.Addon) &&
		live.Workload.OnDelete && !diff.InHandover(live) && live.Health.Observed && live.Health.Updated < live.Health.Wanted
}

// IsRolling is true until the last new pod of a roll is Ready.
func IsRolling(w *model.World, it *model.Item) bool {
	if !WantsRoll(w, it) {
		return false
	}
	outdated, settled := rollState(w, it.Live)
	// Unless dead nodes explain the count, the status lags the pods, and its health cannot be trusted yet.
	someNodeIsDead := len(w.Facts.Pods.Pods(it.Live)) < len(w.Facts.Pods.AllPods(it.Live))
	return !settled || len(outdated) > 0 || !someNodeIsDead
}

// Rolls deletes the next outdated pod of each DaemonSet whose last new pod is Ready.
func Rolls(w *model.World, items model.Items) []*model.Action {
	var actions []*model.Action
	for _, it := range items.All {
		if !WantsRoll(w, it) {
			continue
		}
		if outdated, settled := rollState(w, it.Live); settled && len(outdated) > 0 {
			pod := outdated[0]
			action := model.NewAction(model.DeletePod, report.Roll, pod, it.From.Addon, fmt.Sprintf("on %s it runs an old template of %s", pod.Placement.Node, it.Key))
			action.Confirm = []object.Key{it.Key}
			actions = append(actions, action)
		}
	}
	return actions
}

// rollState returns the outdated pods, and whether no other pod is missing, leaving or starting.
func rollState(w *model.World, daemonSet *object.Object) (outdated []*object.Object, settled bool) {
	if !w.Facts.Known(model.PodsOf(daemonSet)) {
		return nil, false
	}
	pods := w.Facts.Pods.Pods(daemonSet)
	outdated = health.Outdated(daemonSet, pods)
	return outdated, w.Facts.Pods.HasEveryPod(daemonSet) && !slices.ContainsFunc(pods, func(pod *object.Object) bool {
		return pod.Deleting || !pod.Health.Healthy && !slices.Contains(outdated, pod)
	})
}
