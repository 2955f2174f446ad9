package oracle

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/rollback"
	stored "github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

const (
	healthTimeout = 2 * grace
	// comesBackIn leaves time for the old pods to start.
	comesBackIn = healthTimeout + grace
)

// restore returns the files with the rollbacks in force.
func (p *product) restore(l ledger.Ledger) *manifest.Desired {
	versions := map[string]*manifest.Restoration{}
	for _, target := range rollback.Targets(l, p.desired) {
		if p.restored[target] == nil {
			p.restored[target] = target.Restoration(p.versions[target.ID].Content(target.Number))
		}
		versions[target.Addon] = p.restored[target]
	}
	wanted := rollback.Desired(p.desired, versions, served)
	for _, e := range p.desired.Entries {
		if _, undone := p.undone[e.Name]; !undone && !wanted.Names(e.Key) {
			p.undone[e.Name] = p.now
		}
	}
	for _, e := range wanted.Entries {
		delete(p.undone, e.Name)
	}
	return wanted
}

// recordVersions keeps them only where they can be used, since packing is slow.
func (p *product) recordVersions(planned *plan.Plan) {
	if !p.settings.Rollback {
		return
	}
	for _, r := range planned.Recordings {
		h := p.versions[r.ID]
		added, err := r.AddTo(h, r.Present.Content())
		if err != nil {
			panic(err)
		}
		if added.Version != nil {
			h.Versions = append(h.Versions, *added.Version)
		}
		h.Versions = slices.DeleteFunc(h.Versions, func(v stored.Entry) bool { return slices.Contains(added.Surplus, v.Number) })
		h.Secrets = map[int][]*object.Object{}
		for _, v := range h.Versions {
			h.Secrets[v.Number] = nil
		}
		p.versions[r.ID], planned.Ledger.Histories = h, r.Stored(planned.Ledger.Histories, added.Number)
	}
	for _, addon := range planned.UnneededHistories {
		delete(p.versions, planned.Ledger.Histories[addon].ID)
		delete(planned.Ledger.Histories, addon)
		clear(p.restored)
	}
}

// breakInPlace lets a working application stand, gives it one or two broken versions, and waits for it to come back.
func (o *operator) breakInPlace(a *app) []step {
	var wanted []good
	breakIt := func() {
		r := o.editInPlace(a)
		if r.flaw = pick(o.random, neverStarts, crashLoops, lacksConfig); r.widget {
			r.flaw = neverStarts
		}
		o.publish(a, r, "breaks")
	}
	steps := []step{
		{func() {
			r := a.current
			r.flaw = sound
			o.publish(a, r, "fixes")
		}, 4 * grace},
		{func() {
			// Nobody can bring back what did not work, or what a node took.
			applied := !a.service || o.find(object.Service, a.serviceName(a.current)) != nil
			if applied && o.judge.unfinished() == "" && o.weatherAt == never && a.removedAt == never {
				wanted = a.wanted(o.nodes)
			}
			breakIt()
		}, comesBackIn},
	}
	if chance(o.random, 30) {
		steps[1].wait = o.shortGap()
		steps = append(steps, step{breakIt, comesBackIn})
	}
	return append(steps, step{func() {
		goods := o.goods()
		for _, g := range wanted {
			o.reached("a broken update in place has had its time")
			if !slices.Contains(goods, g) {
				o.fail(staysDown, "%s: %s %s", g.loss, g.app, g.subject)
			}
		}
	}, o.shortGap()})
}
