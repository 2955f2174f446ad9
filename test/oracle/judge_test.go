package oracle

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// judge compares the goods before and after each pass. The cluster stands still meanwhile, so
// what a failing node or a workload's own update takes is never laid at the product's door.
type judge struct {
	*operator
	// before is the goods at the first write of this pass, if wrote is true.
	before []good
	wrote  bool
	// handedOver holds the agents whose pod the product deleted, until they are back.
	handedOver []cost
	// updated holds what a Widget had when it was updated in place, in this pass.
	updated []good
	// taken holds the serving pods that the product deleted, in this pass.
	taken []*pod
	// rolledBack lists the addons that the status shows as rolled back.
	rolledBack []string
	// undone holds since when a rollback has made a Service of the files stale.
	undone map[string]seconds
}

// cost is a node that the handover to one version has left without its agent.
type cost struct {
	good
	version int
}

func (j *judge) beforePass()           {}
func (j *judge) afterWrite(object.Key) {}

func (j *judge) beforeWrite(a *model.Action) {
	if !j.wrote {
		j.before, j.wrote = j.goods(), true
	}
	switch a.Operation {
	case model.Apply:
		j.updates(j.find(a.Key.Kind, a.Key.Name))
	case model.DeletePod:
		if p := j.podNamed(a.Key.Name); p.serves() {
			j.taken = append(j.taken, p)
		}
	case model.Create, model.SetPhase, model.Prune:
	default:
		panic(fmt.Sprintf("no history should need to %s %s: %s", a.Verb, a.Key, a.Reason))
	}
}

// afterSettling forgets the nodes that a handover costs no longer.
func (j *judge) afterSettling() {
	j.handedOver = slices.DeleteFunc(j.handedOver, func(c cost) bool {
		// The successor's own update in place may give the node up.
		successor := j.find(object.DaemonSet, j.app(c.app).workloadName(release{version: c.version}))
		return slices.Contains(j.goods(), c.good) || !slices.ContainsFunc(j.nodes, func(n *node) bool {
			return n.name == c.subject && !n.silent && (successor == nil || successor.controller.template.fits(n))
		})
	})
}

func (j *judge) handsOver(p *pod) {
	j.reached("a handover takes a node")
	lost := cost{good{agentLost, p.owner.app, p.node.name}, j.app(p.owner.app).current.version}
	if i := slices.IndexFunc(j.handedOver, func(c cost) bool { return c.app == lost.app && c.version == lost.version }); i >= 0 {
		j.fail(handoverCosts, "%s, while %s still lacks %s", lost.subject, j.handedOver[i].subject, lost.app)
	}
	j.handedOver = append(j.handedOver, lost)
}

// updates notes an update in place that takes effect at once. That of a workload is its controller's doing.
func (j *judge) updates(r *resource) {
	if r.Kind == widgetKind && j.widgetWorks(r) {
		j.updated = append(j.updated, good{appStops, r.app, ""})
	}
}

// rolls lets a DaemonSet replace a pod for any change but that of the scheduler, which is the product's doing.
func (j *judge) rolls(p *pod) {
	if next := p.owner.controller.template; p.serves() && !next.hasScheduler {
		j.fail(needlessRoll, "%s", p.name)
	}
}

func (j *judge) afterPass() {
	j.noteRollbacks()
	for _, p := range j.taken {
		j.handsOver(p)
	}
	if j.wrote {
		after := j.goods()
		for _, g := range j.before {
			if !slices.Contains(after, g) && !j.excused(g) {
				j.fail(g.loss, "%s %s", g.app, g.subject)
			}
		}
	}
	j.before, j.updated, j.taken, j.wrote = nil, nil, nil, false
	j.noteUndone()
	j.noteStates()
	if j.now == j.doneAt {
		j.deleteBrokenPods()
	}
}

func (j *judge) noteRollbacks() {
	before := j.rolledBack
	j.rolledBack = nil
	for _, hold := range j.product.report.Holds {
		if hold.Kind != report.HoldRollback {
			continue
		}
		j.rolledBack = append(j.rolledBack, hold.Addon)
		if !slices.Contains(before, hold.Addon) {
			j.reached("a rollback")
			// The way back is a handover of its own.
			j.handedOver = nil
		}
	}
}

func (j *judge) noteUndone() {
	undone := map[string]seconds{}
	for _, stale := range j.product.report.Stale {
		if stale.Object.Kind != object.Service.Kind {
			continue
		}
		name := stale.Object.Name
		if since, known := j.undone[name]; known {
			undone[name] = since
		} else if _, dropped := j.app(appOf(name)).dropped[name]; !dropped && slices.Contains(j.rolledBack, stale.Addon) {
			undone[name] = j.now
		}
	}
	j.undone = undone
}

func (j *judge) excused(g good) bool {
	a := j.app(g.app)
	switch g.loss {
	case configLost, accountLost, rightsLost:
		return !slices.ContainsFunc(j.pods, func(p *pod) bool { return p.name == g.subject && !p.ending() })
	case hookDangles, hookUnserved:
		webhook := j.find(object.ValidatingWebhooks, g.app+"-hook")
		return webhook == nil || calledService(webhook) != g.subject
	case finalizerLeft:
		gadget := j.find(gadgetKind, g.subject)
		return gadget == nil || !gadget.deleting
	case serviceEmpty:
		if since, dropped := a.dropped[g.subject]; dropped && since+grace <= j.now {
			return true
		}
		if since, undone := j.undone[g.subject]; undone && since+grace <= j.now {
			return true
		}
	case appStops:
		if slices.Contains(j.updated, g) {
			return true
		}
	case agentLost:
		if slices.ContainsFunc(j.handedOver, func(c cost) bool { return c.good == g }) {
			return true
		}
	default:
	}
	if a.removedAt+grace > j.now {
		return false
	}
	j.reached("a removal that stood for a grace is carried out")
	return true
}

// unfinished says what keeps an application in the files from being its one working version, or "".
func (j *judge) unfinished() string {
	goods := j.goods()
	for _, a := range j.apps {
		if a.removedAt != never {
			continue
		}
		for _, r := range j.resources {
			if r.app == a.name && (r.controller != nil || r.Kind == widgetKind) && r.Name != a.workloadName(a.current) {
				return r.Name + " is still there"
			}
		}
		for _, g := range a.wanted(j.nodes) {
			if !slices.Contains(goods, g) {
				return fmt.Sprintf("%s: %s %s", g.loss, g.app, g.subject)
			}
		}
	}
	return ""
}

func (a *app) wanted(nodes []*node) (goods []good) {
	switch {
	case a.kind == object.DaemonSet:
		for _, n := range nodes {
			goods = append(goods, good{agentLost, a.name, n.name})
		}
		return goods
	case a.address != "":
		return []good{{addressEmpty, a.name, a.address}}
	case a.service:
		return []good{{serviceEmpty, a.name, a.serviceName(a.current)}}
	}
	return []good{{appStops, a.name, ""}}
}
