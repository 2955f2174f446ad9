package oracle

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// interesting lists the states that a sample must reach, or it would prove little.
var interesting = []string{
	"a crash between two writes",
	"the second master leads",
	"a node joins",
	"a node leaves",
	"a node stops reporting",
	"a handover takes a node",
	"a folder loses most of its files",
	"a removal that stood for a grace is carried out",
	"an old version serves while the files have none",
	"an old version serves beside a crash-looper's Ready moment",
	"an old version serves beside a Widget that is not Ready",
	"an old version serves beside a version on fewer nodes",
	"an old version serves beside an idle neighbour",
	"an old version serves behind a selector that the files have moved",
	"an old version serves with a binding that the files have moved",
	"three versions are live",
	"a Service waits for its address",
	"an address has passed to another Service",
	"a pod mounts a ConfigMap that the files have renamed",
	"a webhook outlives its files",
	"a finalizer is running",
	"a rollback",
	"a broken update in place has had its time",

	"a failed hook is tried again",
	"an edit comes while a hook runs",
	"a change waits for another addon",
	"a pod restarts for its configuration",
	"an addon with an Addon document is rolled back",
	"a rename meets a claim with data",
	"a rename meets a running hook",
	"a rename meets a rollback",
	"a rotation meets a running hook",
	"a rotation meets a rollback",
	"the key is lost",
	"an addon is switched on before it is pruned",
	"an addon is switched on when only its claim is left",
	"an outdated master leads",
	"an object is damaged while its files are unusable",
	"an object is damaged while its change is held",
}

func (j *judge) noteStates() {
	note := func(holds bool, state string) {
		if holds {
			j.reached(state)
		}
	}
	for _, a := range j.apps {
		if len(a.past) == 1 && a.removedAt == never {
			continue
		}
		name, removed := a.workloadName(a.current), a.removedAt != never
		has := func(matches func(*pod) bool) bool {
			return slices.ContainsFunc(j.pods, func(p *pod) bool { return p.owner.app == a.name && matches(p) })
		}
		if has(func(p *pod) bool { return p.serves() && p.owner.Name != name }) {
			broken := a.current.flaw != sound
			note(removed, "an old version serves while the files have none")
			note(has(func(p *pod) bool { return p.crashes && p.ready }), "an old version serves beside a crash-looper's Ready moment")
			note(broken && a.current.widget, "an old version serves beside a Widget that is not Ready")
			note(a.current.flaw == fewerNodes, "an old version serves beside a version on fewer nodes")
			note(a.idleNeighbour, "an old version serves beside an idle neighbour")
			note(broken && a.movingSelector, "an old version serves behind a selector that the files have moved")
			note(broken && a.account && !a.ownBinding, "an old version serves with a binding that the files have moved")
		}
		if holder := j.addressHolder(a.address); holder != nil {
			note(holder.Name != a.serviceName(a.current), "a Service waits for its address")
			note(holder.Name != a.serviceName(a.past[0]), "an address has passed to another Service")
		}
		config := a.configName(a.current)
		note(a.config && has(func(p *pod) bool { return p.serves() && p.config != config }), "a pod mounts a ConfigMap that the files have renamed")
		versions := 0
		for _, r := range j.resources {
			if r.app != a.name {
				continue
			}
			if tree.Get(r.body, "spec", "template") != nil {
				versions++
			}
			note(r.deleting, "a finalizer is running")
			note(r.Kind == object.ValidatingWebhooks && a.removedAt+grace <= j.now, "a webhook outlives its files")
		}
		note(versions >= 3, "three versions are live")
	}
}
