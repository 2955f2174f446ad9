package handover

import (
	"maps"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// urgency decides between two steps that want one DaemonSet in different phases.
type urgency int

const (
	atRest urgency = iota
	forNewNodes
	// required is for a node that is changing hands.
	required
)

// wish is the phase in which a step wants a DaemonSet.
type wish struct {
	phase   diff.Phase
	urgency urgency
	// action is nil when it has that phase, or must not change yet.
	action *model.Action
}

// step is what one survey asks for.
type step struct {
	w     *model.World
	addon string
	rolls bool
	// parties are the DaemonSets that the deletions rest on.
	parties []*daemonSet

	wishes    map[object.Key]wish
	deletions []*model.Action
	// takes is true when it starts on a node that is served.
	takes  bool
	record ledger.NodeRollout
}

// prefer asks for a phase, and reports whether the controller has seen it. Moving is also met by Normal.
func (s *step) prefer(d *daemonSet, phase diff.Phase, how urgency, reason string) bool {
	now := diff.PhaseOf(d.Object)
	met := now == phase || phase == diff.Moving && now == diff.Normal
	next := wish{phase: phase, urgency: how}
	// A holder that cannot make pods any more must not stop its successor.
	if !met && (how == required && phase != diff.Moving || s.settled(d)) {
		next.action = model.NewAction(model.SetPhase, report.Handover, d.Object, s.addon, reason)
		next.action.Phase = phase
	}
	s.wishes = stronger(s.wishes, d.Key, next)
	return met && d.Health.Observed
}

// settled is false while a DaemonSet is yet to make a pod, which was meant for its present phase.
func (s *step) settled(d *daemonSet) bool {
	index := s.w.Facts.Pods
	leaving := func(p *object.Object) bool { return p.Deleting && p.Placement.Parked && len(p.Finalizers) == 0 }
	return d.Health.Observed && index.HasEveryPod(d.Object) && !slices.ContainsFunc(index.AllPods(d.Object), leaving)
}

func (s *step) require(d *daemonSet, phase diff.Phase, reason string) bool {
	return s.prefer(d, phase, required, reason)
}

// stronger enters a wish unless there is a more urgent one. Of two equals, parking is the safe one.
func stronger(wishes map[object.Key]wish, key object.Key, next wish) map[object.Key]wish {
	if wishes == nil {
		wishes = map[object.Key]wish{}
	}
	if last, found := wishes[key]; !found || next.urgency > last.urgency || next.urgency == last.urgency && next.phase == diff.Parked {
		wishes[key] = next
	}
	return wishes
}

// delete takes the pods and the node that must be read afresh first, beside the DaemonSets.
func (s *step) delete(p pod, reason string, grounds []object.Key) {
	verb := report.Handover
	if s.rolls {
		verb = report.Roll
	}
	action := model.NewAction(model.DeletePod, verb, p.Object, s.addon, reason)
	var daemonSets []object.Key
	for _, d := range s.parties {
		daemonSets = append(daemonSets, d.Key)
	}
	action.Confirm = [][]object.Key{grounds, daemonSets}
	s.deletions = append(s.deletions, action)
}

// combine gives each DaemonSet one phase. A step's deletions wait while a phase that they rest on changes.
func combine(steps []*step) (actions []*model.Action) {
	var wishes map[object.Key]wish
	for _, s := range steps {
		for key, next := range s.wishes {
			wishes = stronger(wishes, key, next)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(wishes), object.Key.Compare) {
		if action := wishes[key].action; action != nil {
			actions = append(actions, action)
		}
	}
	for _, s := range steps {
		if !slices.ContainsFunc(s.parties, func(d *daemonSet) bool { return wishes[d.Key].action != nil }) {
			actions = append(actions, s.deletions...)
		}
	}
	return actions
}
