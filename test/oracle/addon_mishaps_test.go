package oracle

import (
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

const (
	// standbyLooksIn outlasts a standby's pause between two readings of its files.
	standbyLooksIn seconds = 4
	// repairedIn is ample, since a repair waits for nothing.
	repairedIn seconds = 20

	tampered = "tampered"
)

// failOver stops the leader, mostly while an edit has reached only one master. The delivery then
// catches up, so a master never gets files that are already outdated.
func (o *addonOperator) failOver(a *addon) []step {
	p := o.product
	edit := step{do: func() {
		if a.token && chance(o.random, 40) {
			o.rotate(a)
		} else {
			o.publish(a, o.nextEdition(a, o.chooseFlaw(a)), "upgrades")
		}
	}}
	stop := step{do: func() {
		if p.leader != nil {
			o.tell("the daemon on %s is stopped", p.leader.host)
			p.stop(p.leader)
		}
	}}
	catchUp := step{do: func() {
		for _, m := range p.masters {
			m.cutOff = false
		}
		o.tell("both masters run, and have the latest files")
		o.send()
		p.startAll()
	}}
	cutOff := func(choose func() *master) step {
		return step{func() {
			if m := choose(); m != nil {
				m.cutOff = true
				o.tell("no delivery reaches %s", m.host)
			}
		}, standbyLooksIn}
	}
	switch roll := o.random.IntN(100); {
	case roll < 40:
		return []step{cutOff(p.standby), edit, stop, catchUp}
	case roll < 55:
		return []step{cutOff(p.standby), edit, edit, stop, catchUp}
	case roll < 75:
		return []step{cutOff(func() *master { return p.leader }), edit, stop, catchUp}
	}
	return []step{stop, catchUp}
}

// tamperWith deletes or edits a live object while the files cannot be applied.
func (o *addonOperator) tamperWith(a *addon) []step {
	steps := []step{{do: func() { o.spoil(a) }}}
	if a.hooks && chance(o.random, 40) {
		steps[0].do = func() { o.publish(a, o.nextEdition(a, preHookFails), "upgrades") }
	}
	for _, awaited := range o.addons {
		if awaited.name == a.after && chance(o.random, 50) {
			steps = []step{
				{func() { o.publish(awaited, o.nextEdition(awaited, neverStarts), "upgrades") }, o.jobTakes + o.shortGap()},
				{func() { o.publish(a, o.nextEdition(a, sound), "upgrades") }, o.shortGap()},
			}
		}
	}
	if chance(o.random, 25) {
		steps = append(steps, step{o.product.restartLeader, o.shortGap()})
	}
	return append(steps, step{func() { o.damage(a) }, repairedIn}, step{do: func() {
		o.judge.checkRepair(a)
		if a.unusable {
			o.write(a)
			o.tell("the operator repairs the files of %s", a.file)
		}
	}})
}

func (o *addonOperator) spoil(a *addon) {
	path := a.file + ".yaml"
	if a.chart && chance(o.random, 50) {
		path = a.templatePath()
	}
	o.put(path, string(o.files[path].Data)+"{{ cut: [")
	a.unusable = true
	o.tell("the operator spoils %s", path)
}

func (o *addonOperator) damage(a *addon) {
	l := o.judge.lives[a.name]
	if !l.hasVersionInForce() {
		return
	}
	var candidates []*resource
	for _, r := range o.resources {
		// A recorded version need not hold today's value of a secret variable.
		rotated := strings.HasSuffix(r.Name, tokenPart) && a.rotations > 0
		if r.app == a.name && editionOf(r) == l.running && r.Kind != object.Job && !rotated {
			candidates = append(candidates, r)
		}
	}
	if len(candidates) == 0 {
		return
	}
	r := pick(o.random, candidates...)
	l.damaged, o.dirty = r.Key, true
	if a.unusable {
		o.reached("an object is damaged while its files are unusable")
	} else if l.asked.number != l.running {
		o.reached("an object is damaged while its change is held")
	}
	if r.Kind != object.ConfigMap || chance(o.random, 40) {
		o.delete(r)
		o.tell("the operator deletes %s/%s", r.Kind.Kind, r.Name)
		return
	}
	body := tree.Clone(r.body)
	tree.Set(body, tampered, "data", "setting")
	o.store(r, body)
	o.tell("the operator edits %s/%s", r.Kind.Kind, r.Name)
}
