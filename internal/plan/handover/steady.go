package handover

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// worth orders pods by what is lost with them.
func worth(w *model.World, pod *object.Object) int {
	if pod.Health.Ready > 0 && w.SteadyAt(pod).IsZero() {
		return 2
	}
	return pod.Health.Ready
}

// provenAt is when to look again at a DaemonSet whose Ready pods prove nothing yet, or zero. One
// steady pod speaks for all of the present template, so a handover waits once and not at each node.
func provenAt(w *model.World, daemonSet *object.Object) (at time.Time) {
	pods := w.Facts.Pods.Pods(daemonSet)
	unproven := health.Outdated(daemonSet, pods)
	if !slices.ContainsFunc(pods, func(pod *object.Object) bool {
		return pod.Health.Ready > 0 && w.SteadyAt(pod).IsZero() && !slices.Contains(unproven, pod)
	}) {
		unproven = pods
	}
	for _, pod := range unproven {
		at = model.Earliest(at, w.SteadyAt(pod))
	}
	return at
}
