package oracle

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// setUpAddons makes a history about the life of an addon: its versions, hooks, data and secrets.
func (h *history) setUpAddons(random *rand.Rand) {
	o := &addonOperator{routine: newRoutine(h, h.stream(4), 2+random.IntN(4))}
	o.choose, o.mend = o.chooseProcedure, o.finish
	o.judge = &addonJudge{addonOperator: o, wishes: map[int]map[string]wish{}, lives: map[string]*life{}}
	h.routine, h.witness, h.jobEnded = o.routine, o.judge, o.judge.jobEnds
	h.jobTakes, h.jobFailsPercent = pick[seconds](random, 3, 15, 40), pick(random, 0, 0, 25)

	// Each history has only a few of the moves. Those then meet often, and a failure points at its cause.
	for _, m := range allMoves {
		if chance(random, 30) {
			o.moves = append(o.moves, m)
		}
	}
	p := h.product
	p.crashPercent, p.resync = pick(random, 0, 0, 5, 15), pick(random, 90, 10*grace).duration()
	// One addon is most of the set, so a lower limit would hold every removal.
	p.settings.LimitPercent = 100
	p.settings.Rollback, p.settings.Serial = chance(random, 50), chance(random, 25)
	if o.may(failOver) {
		p.addMaster("master2")
	}
	h.tell("hooks take %ds; rollback: %t; serial: %t; resync: %v; besides upgrades, the operator may %v",
		h.jobTakes, p.settings.Rollback, p.settings.Serial, p.resync, o.moves)

	var variables strings.Builder
	for _, d := range o.chooseDesigns(random) {
		a := &addon{addonDesign: d, file: d.name}
		o.addons = append(o.addons, a)
		o.judge.lives[a.name] = newLife(a)
		if d.token {
			fmt.Fprintf(&variables, "%sToken: {file: %s}\n", d.name, d.tokenPath())
		}
		first := edition{number: 1, build: 1}
		if d.hooks && o.may(botchInstall) {
			first.flaw = pick(random, preHookFails, postHookFails, refused)
		}
		o.publish(a, first, "installs "+d.String())
	}
	if variables.Len() > 0 {
		o.put(".vars.yaml", variables.String())
	}
}

// chooseDesigns returns the addons of one history. The first gets most of the edits.
func (o *addonOperator) chooseDesigns(random *rand.Rand) []addonDesign {
	choose := func(name string, chartPercent int) addonDesign {
		d := addonDesign{name: name, chart: chance(random, chartPercent), token: o.may(rotate) || chance(random, 30), restarts: chance(random, 40)}
		d.hooks, d.data = d.chart && chance(random, 80), d.chart && chance(random, 60)
		d.deletesHooks, d.looksUp = d.hooks && chance(random, 40), d.data && chance(random, 40)
		return d
	}
	designs := []addonDesign{choose("db", 85)}
	if !chance(random, 25) && !o.product.settings.Serial {
		return designs
	}
	designs = append(designs, choose("web", 20))
	if chance(random, 60) {
		later := random.IntN(2)
		designs[later].after = designs[1-later].name
	}
	return designs
}
