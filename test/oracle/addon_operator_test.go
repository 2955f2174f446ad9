package oracle

import (
	"fmt"
	"slices"
)

// addon is an addon with an Addon document, with what its operator has done to it.
type addon struct {
	addonDesign
	// file is the name of its file, without the extension. release is "" unless the document names one.
	file, release string
	current       edition
	// editions holds each one that was ever written, in the order of their numbers.
	editions  []edition
	off       bool
	unusable  bool
	renames   int
	rotations int
}

// move is something that the operator does in some histories only.
type move string

const (
	rename       move = "rename"
	rotate       move = "rotate"
	loseKey      move = "lose-key"
	switchOff    move = "switch-off"
	tamper       move = "tamper"
	failOver     move = "fail-over"
	botchInstall move = "botch-install"
)

var allMoves = []move{rename, rotate, loseKey, switchOff, tamper, failOver, botchInstall}

// addonOperator upgrades addons, and does much that is no upgrade.
type addonOperator struct {
	*routine
	addons []*addon
	moves  []move
	judge  *addonJudge
}

func (o *addonOperator) may(m move) bool { return slices.Contains(o.moves, m) }

// chooseProcedure often puts a move after an upgrade, which is then under way, done or rolled back.
func (o *addonOperator) chooseProcedure() []step {
	a := o.addons[0]
	if chance(o.random, 30) {
		a = pick(o.random, o.addons...)
	}
	var steps []step
	if len(o.moves) == 0 || chance(o.random, 65) {
		steps = o.upgrade(a)
	}
	if len(o.moves) > 0 && (steps == nil || chance(o.random, 70)) {
		steps = append(steps, o.makeMove(pick(o.random, o.moves...), a)...)
	}
	for i := range steps {
		// A standby must have looked at its files before they count as outdated.
		if len(o.product.masters) > 1 {
			steps[i].wait = max(standbyLooksIn, o.gapOf(steps[i]))
		}
	}
	return steps
}

func (o *addonOperator) gapOf(s step) seconds {
	if s.wait == 0 {
		return o.anyGap()
	}
	return s.wait
}

func (o *addonOperator) makeMove(m move, a *addon) []step {
	// Another addon's "after" would have to change too, which would be an edit of that one.
	awaited := slices.ContainsFunc(o.addons, func(other *addon) bool { return other.after == a.name })
	switch {
	case m == rename && !awaited:
		return []step{{do: func() { o.rename(a) }}}
	case m == switchOff && !awaited:
		return o.switchOffAndOn(a)
	case m == rotate:
		return slices.Repeat([]step{{do: func() { o.rotate(a) }}}, pick(o.random, 1, 1, 2))
	case m == loseKey:
		return []step{{o.deleteKey, o.shortGap()}, {do: o.product.restartLeader}}
	case m == tamper:
		return o.tamperWith(a)
	case m == failOver:
		return o.failOver(a)
	}
	return []step{{do: o.product.restartLeader}}
}

func (o *addonOperator) publish(a *addon, e edition, verb string) {
	if e.number > len(a.editions) {
		a.editions = append(a.editions, e)
	}
	a.current = e
	o.write(a)
	o.tell("the operator %s: %s.yaml has %s", verb, a.file, e)
}

func (o *addonOperator) nextEdition(a *addon, f flaw) edition {
	e := edition{number: len(a.editions) + 1, build: len(a.editions) + 1, flaw: f}
	if f != neverStarts && f != crashLoops && a.current.flaw == sound && chance(o.random, 30) {
		e.build = a.current.build
	}
	return e
}

func (o *addonOperator) chooseFlaw(a *addon) flaw {
	flaws := []flaw{sound, sound, sound, neverStarts, crashLoops}
	if a.restarts {
		flaws = append(flaws, misconfigured)
	}
	if a.hooks {
		flaws = append(flaws, preHookFails)
	}
	return pick(o.random, flaws...)
}

func (o *addonOperator) upgrade(a *addon) []step {
	if earlier := pick(o.random, a.editions...); earlier != a.current && earlier.flaw != refused && chance(o.random, 35) {
		return []step{{do: func() { o.publish(a, earlier, "goes back") }}}
	}
	f := o.chooseFlaw(a)
	upgrade := step{do: func() { o.publish(a, o.nextEdition(a, f), "upgrades") }}
	if !o.product.settings.Rollback || !(edition{flaw: f}).failsToRun() || chance(o.random, 30) {
		return []step{upgrade}
	}
	// A rollback needs a version that has shown that it works, and time.
	upgrade.wait = o.jobTakes + comesBackIn
	return []step{{func() { o.fix(a) }, 2*o.jobTakes + 2*grace}, upgrade}
}

func (o *addonOperator) fix(a *addon) {
	if a.current.flaw != sound || o.judge.lives[a.name].undone == a.current.number {
		o.publish(a, o.nextEdition(a, sound), "fixes")
	}
}

func (o *addonOperator) rename(a *addon) {
	old := a.file + ".yaml"
	delete(o.files, old)
	a.renames++
	a.file = fmt.Sprintf("%s-%d", a.name, a.renames)
	o.write(a)
	o.tell("the operator renames %s to %s.yaml", old, a.file)
	o.judge.noteMove(a, "a rename")
	if chance(o.random, 20) {
		o.publish(a, o.nextEdition(a, sound), "also upgrades")
	}
}

func (o *addonOperator) rotate(a *addon) {
	a.rotations++
	o.write(a)
	o.tell("the operator rotates the secret variable to %s", a.tokenValue(a.rotations))
	o.judge.noteMove(a, "a rotation")
}

func (o *addonOperator) deleteKey() {
	if o.product.records.key != "" {
		o.product.records.key = ""
		o.tell("the operator deletes the Secret with the set's key")
		o.reached("the key is lost")
	}
}

func (o *addonOperator) switchOffAndOn(a *addon) []step {
	off := step{do: func() {
		// A removed addon's release name is forgotten, so a renamed chart needs the line that the warning asks for.
		if a.chart && a.renames > 0 {
			a.release = o.judge.releaseOf(a)
		}
		a.off = true
		o.write(a)
		o.tell("the operator switches %s off", a.file)
	}}
	return []step{off, {do: func() {
		a.off = false
		o.write(a)
		o.tell("the operator switches %s on", a.file)
		if slices.ContainsFunc(o.resources, func(r *resource) bool { return r.app == a.name && r.controller != nil }) {
			o.reached("an addon is switched on before it is pruned")
		} else if o.judge.lives[a.name].claim != nil {
			o.reached("an addon is switched on when only its claim is left")
		}
	}}}
}

func (o *addonOperator) finish() {
	for _, a := range o.addons {
		o.fix(a)
	}
}
