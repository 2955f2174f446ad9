package plan

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
)

// maxCauses bounds the workloads whose pods are read only to explain their ill health.
const maxCauses = 50

func (p *planner) judgeHealth() {
	// Whether a DaemonSet is healthy can depend on its nodes, and these decisions on that.
	decides := p.Serial || len(p.stale) > 0 || slices.ContainsFunc(p.addons, func(a *addon) bool { return len(a.After) > 0 })
	causes := 0
	for _, it := range p.items {
		live := it.live
		if live == nil || it.addon.released {
			continue
		}
		if h := live.Health; !h.Healthy && h.Observed && !live.Deleting && object.IsWorkload(it.Kind) && live.Workload.Selector != "" {
			if it.Kind == object.DaemonSet && h.Ready > 0 && (decides || p.Causes) {
				p.inspect(live)
			} else if causes++; p.Causes && causes <= maxCauses {
				p.inspect(live)
			}
		}
		it.health = p.Evidence.Judge(live)
		if live.Deleting {
			it.health.Message = beingDeleted(live)
		} else if diff.InHandover(live) && it.health.Healthy {
			it.health.Healthy, it.health.Message = false, "its handover is under way"
		}
	}
	for _, s := range p.stale {
		for _, next := range s.successors {
			// Its controller calls it done, but most likely its node selector is wrong.
			if next.Kind == object.DaemonSet && next.health.Healthy && next.health.Wanted == 0 && s.Health.Wanted > 0 && p.succeedsDirectly(next, s) {
				next.health.Healthy, next.health.Message = false, fmt.Sprintf("it wants no pods, and %s has %d", s.Key, s.Health.Wanted)
			}
		}
	}
}

// succeedsDirectly leaves out stale objects that will stay whatever their successors do.
func (p *planner) succeedsDirectly(next *item, s *stale) bool {
	return next.current && p.Whitelist[s.Kind] && p.protection(s) == ""
}

func beingDeleted(o *object.Object) string {
	if len(o.Finalizers) > 0 {
		return "being deleted; it waits for the finalizer " + listSome(o.Finalizers)
	}
	return "being deleted"
}

// works reports whether the manifest is in force and its object healthy.
func (it *item) works() bool { return it.current && it.failure == nil && it.health.Healthy }
