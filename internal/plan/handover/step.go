package handover

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// survey is a successor with the state of its nodes.
type survey struct {
	successor
	// conflicts are the nodes that it has yet to take, those with an unready pod first.
	conflicts []conflict
	// free lists its parked pods whose ports are free.
	free []*object.Object
	// settling is true while it has taken a node that it does not serve yet.
	settling bool
	// provenAt is when its pods will have stayed Ready for long enough, or zero.
	provenAt time.Time
}

// conflict is a pod that has the port for which the successor's pod on that node waits.
type conflict struct {
	holder *portHolder
	pod    *object.Object
}

func surveyNodes(w *model.World, of successor) survey {
	index := w.Facts.Pods
	byNode := map[string]conflict{}
	for _, holder := range of.holders {
		for _, pod := range index.Pods(holder.Object) {
			if pod.Placement.Scheduled && !pod.Health.Finished {
				byNode[pod.Placement.Node] = conflict{holder, pod}
			}
		}
	}
	s := survey{successor: of, settling: !index.HasEveryPod(of.Object)}
	for _, pod := range index.Pods(of.Object) {
		other, held := byNode[pod.Placement.Node]
		switch {
		case held && !other.pod.Deleting && !pod.Deleting && !pod.Placement.Scheduled:
			s.conflicts = append(s.conflicts, other)
		case pod.Health.Healthy:
		case pod.Placement.Parked && !held && !pod.Deleting:
			s.free, s.settling = append(s.free, pod), true
		default:
			s.settling = true
		}
	}
	slices.SortStableFunc(s.conflicts, func(a, b conflict) int { return worth(w, a.pod) - worth(w, b.pod) })
	if len(s.conflicts) > 0 {
		s.provenAt = provenAt(w, of.Object)
		s.settling = s.settling || !s.provenAt.IsZero()
	}
	return s
}

// step returns the next actions, and the holder from which they take a node, if any.
func (s survey) step(index health.PodIndex, busy sets.Set[*portHolder]) (actions []*model.Action, takenFrom *portHolder) {
	phase := diff.PhaseOf(s.Object)
	if phase == diff.Parked {
		if index.HasEveryPod(s.Object) {
			actions = append(actions, s.setPhase(s.Object, diff.Moving, "it has a pod for every node, and gets its real template"))
		}
		return actions, nil
	}
	for _, pod := range s.free {
		actions = append(actions, s.deletePod(pod, fmt.Sprintf("the host port is free on %s, so %s starts there", pod.Placement.Node, s.Key)))
	}
	if phase == diff.Moving && s.takes {
		for _, pod := range health.Outdated(s.Object, index.Pods(s.Object)) {
			if pod.Placement.Scheduled && !pod.Health.Healthy && !pod.Deleting {
				actions = append(actions, s.deletePod(pod, fmt.Sprintf("it is not Ready, and %s has a newer template", s.Key)))
			}
		}
	}
	switch {
	case len(s.free) > 0:
	case len(s.conflicts) > 0:
		if next, found := s.nextNode(index, busy); found {
			return append(actions, s.take(next)...), next.holder
		}
	case phase == diff.Moving && (!s.settling || !s.takes || !slices.ContainsFunc(s.holders, func(h *portHolder) bool { return h.mayYield })):
		actions = append(actions, s.finish(index)...)
	}
	return actions, nil
}

func (s survey) nextNode(index health.PodIndex, busy sets.Set[*portHolder]) (conflict, bool) {
	i := slices.IndexFunc(s.conflicts, func(c conflict) bool { return c.holder.yields })
	if i < 0 || !s.takes {
		return conflict{}, false
	}
	next := s.conflicts[i]
	// A holder with no Ready pod has nothing to lose: this is how a failed handover is undone.
	serves := slices.ContainsFunc(index.Pods(next.holder.Object), func(pod *object.Object) bool { return pod.Health.Ready > 0 })
	return next, !serves || !busy.Has(next.holder)
}

func (s survey) take(node conflict) []*model.Action {
	switch holder := node.holder.Object; {
	case diff.PhaseOf(holder) != diff.Parked:
		return []*model.Action{s.setPhase(holder, diff.Parked, fmt.Sprintf("parked, so that %s can take its host port node by node", s.Key))}
	case holder.Health.Observed:
		return []*model.Action{s.deletePod(node.pod, fmt.Sprintf("frees the host port on %s for %s", node.pod.Placement.Node, s.Key))}
	}
	return nil
}

func (s survey) finish(index health.PodIndex) []*model.Action {
	// Only dead nodes can still have a parked pod, and an OnDelete DaemonSet would keep it for good.
	var actions []*model.Action
	for _, pod := range index.AllPods(s.Object) {
		if pod.Placement.Parked && !pod.Deleting {
			actions = append(actions, s.deletePod(pod, fmt.Sprintf("%s may start on %s when that node is back", s.Key, pod.Placement.Node)))
		}
	}
	if len(actions) > 0 {
		return actions
	}
	return []*model.Action{s.setPhase(s.Object, diff.Normal, "the handover is over, and its update strategy is restored")}
}

func (s successor) setPhase(daemonSet *object.Object, phase diff.Phase, reason string) *model.Action {
	action := model.NewAction(model.SetPhase, report.Handover, daemonSet, s.addon, reason)
	action.Phase = phase
	return action
}

func (s successor) deletePod(pod *object.Object, reason string) *model.Action {
	action := model.NewAction(model.DeletePod, report.Handover, pod, s.addon, reason)
	action.Confirm = []object.Key{s.Key}
	for _, holder := range s.holders {
		action.Confirm = append(action.Confirm, holder.Key)
	}
	return action
}
