package plan

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// A handover moves a host port from one DaemonSet to another, a node at a time:
//
//  1. The taker is created parked, so its pods wait and evict nobody.
//  2. Once it has a pod for every node, it gets its real template, but stays OnDelete.
//  3. The giver is parked, so a pod that it loses is not replaced by one that takes the port.
//  4. On one node the giver's pod is deleted, then the taker's parked one. The next node
//     waits until the taker's new pod is Ready.
//  5. The taker gets its update strategy back. The giver goes by the prune rules.
//
// Each step follows from the DaemonSets and their pods alone. So a crash needs no recovery,
// and putting the old manifest back is simply a handover the other way.

// rival is a DaemonSet of the set that holds a host port.
type rival struct {
	live *object.Object
	// gives is true when it is stale and passes prune rules 1 to 5.
	gives bool
	// mayGive is true when it gives, or may once the directory is whole again.
	mayGive bool
	// busy is true when one of its nodes is changing hands.
	busy bool
}

// taker is a DaemonSet whose pods may be waiting for the ports of its rivals.
type taker struct {
	live   *object.Object
	addon  string
	item   *item
	rivals []*rival
	// takes is false when it may only use the ports that are free.
	takes bool

	contested []contest
	// free lists its parked pods whose ports are free.
	free []*object.Object
	// settling is a node that it has taken and does not serve yet, or "".
	settling string
}

// contest is a node on which a rival's pod has the port that the taker's pod waits for.
type contest struct {
	rival *rival
	pod   *object.Object
}

func (p *planner) planHandovers() {
	if !p.Prune || p.UnreadKinds[object.DaemonSet] != nil {
		return
	}
	takers := p.findTakers()
	takers = slices.DeleteFunc(takers, func(t *taker) bool {
		known := p.inspect(t.live)
		for _, r := range t.rivals {
			known = p.inspect(r.live) && known
		}
		return !known
	})
	for _, t := range takers {
		p.survey(t)
	}
	for _, t := range takers {
		if t.live.Health.Observed && (t.item == nil || t.item.current && t.item.action == nil) {
			p.step(t)
		}
	}
}

func (p *planner) findRivals() []*rival {
	var rivals []*rival
	for _, s := range p.stale {
		if s.Kind == object.DaemonSet && len(s.Workload.HostPorts) > 0 {
			undecided := s.rule == report.RuleComplete && p.Whitelist[s.Kind] && p.protection(s) == ""
			rivals = append(rivals, &rival{live: s.Object, gives: s.candidate, mayGive: s.candidate || undecided})
		}
	}
	for _, it := range p.items {
		if it.Kind == object.DaemonSet && it.live != nil && len(it.live.Workload.HostPorts) > 0 {
			rivals = append(rivals, &rival{live: it.live})
		}
	}
	return rivals
}

func rivalsOf(o *object.Object, all []*rival) []*rival {
	var rivals []*rival
	for _, r := range all {
		if _, shared := o.Workload.SharedHostPort(r.live.Workload); shared && r.live.Key != o.Key {
			rivals = append(rivals, r)
		}
	}
	return rivals
}

func (p *planner) findTakers() []*taker {
	all := p.findRivals()
	var takers []*taker
	wanted := map[*object.Object]bool{}
	for _, it := range p.items {
		if it.Kind != object.DaemonSet || it.addon.released {
			continue
		}
		rivals := rivalsOf(it.Object, all)
		for _, r := range rivals {
			wanted[r.live] = true
		}
		gives := func(r *rival) bool { return r.gives }
		serves := func(r *rival) bool { return r.mayGive && r.live.Health.Wanted > 0 }
		switch {
		case it.action != nil && it.action.Operation == Create && it.Mode == object.Reconcile:
			if i := slices.IndexFunc(rivals, serves); i >= 0 {
				port, _ := it.Workload.SharedHostPort(rivals[i].live.Workload)
				it.action.Posture = diff.Parked
				it.action.Reason = fmt.Sprintf("it takes host port %s over from %s, node by node", port, rivals[i].live.Key)
			}
		case it.managed && !it.addon.paused && (diff.InHandover(it.live) || slices.ContainsFunc(rivals, gives)):
			takers = append(takers, &taker{live: it.live, addon: it.From.Addon, item: it, rivals: rivals, takes: true})
		}
	}
	// A parked giver that nothing takes from any more, or that is now to be kept, is restored.
	for _, s := range p.stale {
		_, paused := p.Ledger.PauseOf(s.addon)
		frozen := paused || s.Paused() || s.rule == report.RuleComplete || s.Deleting
		if diff.InHandover(s.Object) && !frozen && s.rule != 0 && (!s.candidate || !wanted[s.Object]) {
			takers = append(takers, &taker{live: s.Object, addon: s.addon, rivals: rivalsOf(s.Object, all)})
		}
	}
	return takers
}

func (p *planner) survey(t *taker) {
	holders := map[string]contest{}
	for _, r := range t.rivals {
		for _, pod := range p.Evidence.Pods(r.live) {
			if pod.Placement.Scheduled && !pod.Health.Finished {
				holders[pod.Placement.Node] = contest{r, pod}
			}
		}
	}
	if !p.Evidence.HasEveryPod(t.live) {
		t.settling = "a node"
	}
	for _, pod := range p.Evidence.Pods(t.live) {
		holder, held := holders[pod.Placement.Node]
		switch {
		case held && !holder.pod.Deleting && !pod.Deleting && !pod.Placement.Scheduled:
			t.contested = append(t.contested, holder)
			continue
		case pod.Health.Healthy:
			continue
		case pod.Placement.Parked && !held && !pod.Deleting:
			t.free = append(t.free, pod)
		}
		t.settling = pod.Placement.Node
	}
	slices.SortStableFunc(t.contested, func(a, b contest) int { return a.pod.Health.Ready - b.pod.Health.Ready })
	for _, r := range t.rivals {
		r.busy = r.busy || t.takes && t.settling != ""
	}
}

func (p *planner) step(t *taker) {
	posture := diff.PostureOf(t.live)
	t.describe()
	if posture == diff.Parked {
		if p.Evidence.HasEveryPod(t.live) {
			p.setPosture(t, t.live, diff.Moving, "it has a pod for every node, and gets its real template")
		}
		return
	}
	for _, pod := range t.free {
		p.deletePod(t, pod, fmt.Sprintf("the host port is free on %s, so %s starts there", pod.Placement.Node, t.live.Key))
	}
	if posture == diff.Moving {
		for _, pod := range health.Outdated(t.live, p.Evidence.Pods(t.live)) {
			if pod.Placement.Scheduled && !pod.Health.Healthy && !pod.Deleting && t.takes {
				p.deletePod(t, pod, fmt.Sprintf("it is not Ready, and %s has a newer template", t.live.Key))
			}
		}
	}
	switch {
	case len(t.free) > 0:
	case len(t.contested) > 0:
		p.takeNode(t)
	case posture == diff.Moving && (t.settling == "" || !t.takes || !slices.ContainsFunc(t.rivals, func(r *rival) bool { return r.mayGive })):
		p.finish(t)
	}
}

func (p *planner) takeNode(t *taker) {
	i := slices.IndexFunc(t.contested, func(c contest) bool { return c.rival.gives })
	if i < 0 || !t.takes {
		return
	}
	next := t.contested[i]
	giver := next.rival.live
	// A giver with no Ready pod has nothing to lose: this is how a failed handover is undone.
	serves := slices.ContainsFunc(p.Evidence.Pods(giver), func(pod *object.Object) bool { return pod.Health.Ready > 0 })
	if next.rival.busy && serves {
		return
	}
	next.rival.busy = true
	if diff.PostureOf(giver) != diff.Parked {
		p.setPosture(t, giver, diff.Parked, fmt.Sprintf("parked, so that %s can take its host port node by node", t.live.Key))
	} else if giver.Health.Observed {
		p.deletePod(t, next.pod, fmt.Sprintf("frees the host port on %s for %s", next.pod.Placement.Node, t.live.Key))
	}
}

func (p *planner) finish(t *taker) {
	// Only dead nodes can still have a parked pod, and an OnDelete DaemonSet would keep it for good.
	parked := slices.DeleteFunc(p.Evidence.AllPods(t.live), func(pod *object.Object) bool { return !pod.Placement.Parked || pod.Deleting })
	for _, pod := range parked {
		p.deletePod(t, pod, fmt.Sprintf("%s may start on %s when that node is back", t.live.Key, pod.Placement.Node))
	}
	if len(parked) == 0 {
		p.setPosture(t, t.live, diff.Normal, "the handover is over, and its update strategy is restored")
	}
}

// describe puts the handover's progress in front of the taker's health.
func (t *taker) describe() {
	if t.item == nil || t.item.health.Healthy || len(t.contested) == 0 {
		return
	}
	t.item.health.Message = fmt.Sprintf("handover from %s, which still holds %d of its nodes; %s",
		t.contested[0].rival.live.Key, len(t.contested), t.item.health.Message)
}

func (p *planner) setPosture(t *taker, daemonSet *object.Object, posture diff.Posture, reason string) {
	p.act(SetPosture, report.Handover, daemonSet, t.addon, reason).Posture = posture
}

func (p *planner) deletePod(t *taker, pod *object.Object, reason string) {
	action := p.act(DeletePod, report.Handover, pod, t.addon, reason)
	action.Confirm = []object.Key{t.live.Key}
	for _, r := range t.rivals {
		action.Confirm = append(action.Confirm, r.live.Key)
	}
}
