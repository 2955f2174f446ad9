package plan

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// planRolls replaces the outdated pods of the OnDelete DaemonSets that ask for it.
func (p *planner) planRolls() {
	if !p.Prune || p.LedgerFault != "" {
		return
	}
	for _, it := range p.items {
		if it.Kind == object.DaemonSet && it.Is(object.RollAnnotation) && it.managed && it.current && !it.addon.paused &&
			it.live.Workload.OnDelete && !diff.InHandover(it.live) && it.health.Observed && it.health.Updated < it.health.Wanted {
			p.roll(it)
		}
	}
}

func (p *planner) roll(it *item) {
	known := p.inspect(it.live)
	pods := p.Evidence.Pods(it.live)
	outdated := health.Outdated(it.live, pods)
	whole := known && p.Evidence.HasEveryPod(it.live)
	replacementUnready := slices.ContainsFunc(pods, func(pod *object.Object) bool {
		return pod.Deleting || !pod.Health.Healthy && !slices.Contains(outdated, pod)
	})
	// Unless dead nodes explain the count, the status lags the pods, and its health cannot be trusted yet.
	if whole && len(outdated) == 0 && !replacementUnready && len(pods) < len(p.Evidence.AllPods(it.live)) {
		return
	}
	progress := fmt.Sprintf("rolling, %d/%d updated (OnDelete)", it.health.Updated, it.health.Wanted)
	if !it.health.Healthy {
		progress += "; " + it.health.Message
	}
	it.health.Healthy, it.health.Message = false, progress
	if whole && !replacementUnready && len(outdated) > 0 {
		pod := outdated[0]
		reason := fmt.Sprintf("on %s it runs an old template of %s", pod.Placement.Node, it.Key)
		p.act(DeletePod, report.Roll, pod, it.From.Addon, reason).Confirm = []object.Key{it.Key}
	}
}
