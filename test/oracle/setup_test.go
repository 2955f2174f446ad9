package oracle

import (
	"math/rand/v2"

	"github.com/addonmanager/addon-manager/internal/object"
)

// setUpManifests makes a history about pruning: plain manifests whose objects change their names.
func (h *history) setUpManifests(random *rand.Rand) {
	if chance(random, 35) {
		h.weatherAt = seconds(20 + random.IntN(100))
	}
	o := &operator{routine: newRoutine(h, h.stream(4), 2+random.IntN(4))}
	o.choose, o.mend = o.chooseProcedure, o.finish
	o.judge = &judge{operator: o, undone: map[string]seconds{}}
	h.routine, h.witness, h.rolled = o.routine, o.judge, o.judge.rolls

	p := h.product
	p.crashPercent = pick(random, 0, 0, 5, 20)
	p.settings.LimitPercent = pick(random, 25, 35)
	if p.settings.Rollback = chance(h.stream(6), 25); p.settings.Rollback {
		h.tell("failed changes are rolled back")
	}
	if p.crashPercent > 0 && chance(h.stream(8), 10) {
		p.addMaster("master2")
	}
	for _, d := range chooseDesigns(random) {
		d.recreate = p.settings.Rollback && d.kind == object.Deployment && chance(random, 60)
		first := release{version: 1, addon: d.name}
		a := &app{design: d, current: first, lastCreated: first, replaces: map[int][]string{}, dropped: map[string]seconds{}}
		o.apps = append(o.apps, a)
		o.publish(a, first, "installs "+d.String())
	}
}
