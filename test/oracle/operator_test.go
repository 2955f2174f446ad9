package oracle

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
)

// app is an application, with what its operator has done to it.
type app struct {
	design
	// current is the release that is in the files, or that last was.
	current release
	past    []release
	// lastCreated is the last release whose workload the server would take.
	lastCreated release
	// replaces holds the annotation of each version.
	replaces map[int][]string
	names    int

	// removedAt is since when the operator has asked for its end, or never.
	removedAt seconds
	// dropped holds since when each Service has not been in the files.
	dropped map[string]seconds
}

// operator edits the files. It makes mistakes, but leaves a tie between each version and the next.
type operator struct {
	*routine
	apps  []*app
	judge *judge
}

func (o *operator) chooseProcedure() []step {
	a := o.apps[0]
	if chance(o.random, 25) {
		a = pick(o.random, o.apps...)
	}
	if a.shared != "" && chance(o.random, 60) && !slices.ContainsFunc(o.apps, func(a *app) bool { return a.removedAt != never }) {
		return o.loseFolder()
	}
	if o.product.settings.Rollback && chance(o.random, 35) {
		return o.breakInPlace(a)
	}
	switch roll := o.random.IntN(100); {
	case a.removedAt != never && roll < 50:
		return []step{{do: func() { o.publish(a, a.current, "restores") }}}
	case roll < 42 && o.mayRename(a):
		return o.replace(a, o.nextVersion(a), "renames")
	case roll < 56 && o.mayRename(a) && len(a.past) > 1:
		return o.replace(a, pick(o.random, a.past[:len(a.past)-1]...), "reverts")
	case roll < 64 && a.shared == "":
		moved := a.current
		moved.addon = a.newName()
		return o.replace(a, moved, "moves")
	case roll < 76:
		return []step{{do: func() { o.remove(a) }}}
	case roll < 80 && a.removedAt == never:
		return []step{{do: func() { o.garble(a) }}, {do: func() { o.publish(a, a.current, "repairs") }}}
	}
	return []step{{do: func() { o.publish(a, o.editInPlace(a), "edits") }}}
}

// mayRename is false for a Widget that could never be pruned.
func (o *operator) mayRename(a *app) bool { return !a.current.widget || o.prunes(widgetKind) }

func (a *app) newNumber() int {
	a.names++
	return a.names
}

func (a *app) newName() string { return fmt.Sprintf("%s%d", a.name, a.newNumber()) }

func (o *operator) chooseFlaw(a *app, r release) flaw {
	switch {
	case chance(o.random, 45):
		return sound
	case r.widget:
		return neverStarts
	case a.kind == object.DaemonSet:
		return pick(o.random, neverStarts, crashLoops, lacksConfig, idle, fewerNodes, fewerNodes)
	}
	return pick(o.random, neverStarts, neverStarts, crashLoops, crashLoops, lacksConfig, idle, refused)
}

func (o *operator) nextVersion(a *app) release {
	r := a.current
	r.version = slices.MaxFunc(a.past, func(x, y release) int { return x.version - y.version }).version + 1
	r.widget = a.mayBecomeWidget && chance(o.random, 60)
	r.flaw = o.chooseFlaw(a, r)
	if a.shared == "" && chance(o.random, 50) {
		r.addon = a.newName()
	}
	o.renameCompanions(a, &r)
	return r
}

func (o *operator) editInPlace(a *app) release {
	r := a.current
	r.image = a.newNumber()
	if r.flaw = o.chooseFlaw(a, r); r.flaw == refused {
		r.flaw = sound
	}
	o.renameCompanions(a, &r)
	return r
}

func (o *operator) renameCompanions(a *app, r *release) {
	if a.config && chance(o.random, 60) {
		r.config = a.newNumber()
	}
	if a.address != "" && chance(o.random, 60) || a.service && chance(o.random, 15) {
		r.service = a.newNumber()
	}
}

// replace swaps the files at once, or in two steps in either order.
func (o *operator) replace(a *app, next release, verb string) []step {
	publish := step{do: func() { o.publish(a, next, verb) }}
	// Two files may name one object only if they agree on it.
	agree := !a.service && (!a.account || a.ownBinding) && next.version != a.current.version
	switch roll := o.random.IntN(100); {
	case a.removedAt != never:
	case roll < 35:
		return []step{{func() { o.remove(a) }, o.shortGap()}, publish}
	case roll < 50 && agree && next.addon != a.current.addon:
		return []step{{func() {
			o.write(a, next)
			o.tell("the operator adds %s beside the old file", a.describe(next))
		}, o.shortGap()}, publish}
	}
	return []step{publish}
}

// loseFolder is an accident, which asks for nothing until someone begins to put it right.
func (o *operator) loseFolder() []step {
	lost := slices.DeleteFunc(slices.Clone(o.apps), func(a *app) bool { return a.shared == "" })
	o.random.Shuffle(len(lost), func(i, j int) { lost[i], lost[j] = lost[j], lost[i] })
	survivor, lost := lost[0], lost[1:]
	steps := []step{{do: func() {
		for _, a := range lost {
			o.erase(a, a.current)
		}
		o.tell("an accident takes every file of the folder but %s's", survivor.name)
		o.reached("a folder loses most of its files")
		if chance(o.random, 30) {
			o.publish(survivor, o.nextVersion(survivor), "renames")
		}
	}}}
	for i, a := range lost {
		steps = append(steps, step{func() {
			if i == 0 {
				for _, missing := range lost {
					missing.removedAt = o.now
				}
			}
			o.publish(a, a.current, "restores")
		}, o.shortGap()})
	}
	return steps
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

// finish makes the files good. Some of what was removed stays so.
func (o *operator) finish() {
	for _, a := range o.apps {
		good := a.current
		good.flaw = sound
		if holder := o.addressHolder(a.address); holder != nil && !o.prunes(object.Service) {
			// No other name can have the address.
			for _, r := range a.past {
				if a.serviceName(r) == holder.Name {
					good.service = r.service
				}
			}
		}
		if a.removedAt == never && good != a.current || a.removedAt != never && chance(o.random, 50) {
			o.publish(a, good, "fixes")
		}
	}
}

// deleteBrokenPods is what OnDelete leaves to the operator once a manifest is fixed.
func (o *operator) deleteBrokenPods() {
	for _, p := range o.pods {
		a := o.app(p.owner.app)
		outdated := p.owner.Name == a.workloadName(a.current) && p.hash != p.owner.controller.template.hash
		if a.onDelete && outdated && p.hasScheduler && (p.crashes || !p.started && !o.canStart(p)) {
			o.terminate(p)
		}
	}
}

func (o *operator) app(name string) *app {
	return o.apps[slices.IndexFunc(o.apps, func(a *app) bool { return a.name == name })]
}
