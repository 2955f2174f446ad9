package oracle

import (
	"strconv"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// wish is what one state of the files asks of an addon.
type wish struct {
	edition
	off, unusable bool
}

// life is what a user who watches the cluster knows of an addon.
type life struct {
	*addon
	// asked is the last usable wish that a leader had, and askedAt since when.
	asked   wish
	askedAt seconds
	// running is the edition that was last written to the cluster, or 0.
	running int
	// left holds when each edition last gave way to another.
	left map[int]seconds
	// undone is the edition that was rolled back, until the operator asks for something.
	undone int

	// tries holds the last Job of each hook since askedAt.
	tries map[hook]*job
	// prepared holds the editions whose pre-hook has succeeded since running last changed.
	prepared map[int]bool
	// Between these two, a user cannot tell whether an install has completed.
	mayBeInstalled, isInstalled bool

	// claim is the first one that got data, or nil.
	claim *resource
	// newestToken counts the rotations that have reached the cluster.
	newestToken int
	// damaged is the object that the operator has deleted or edited, until its repair is checked.
	damaged object.Key
}

func newLife(a *addon) *life {
	return &life{addon: a, left: map[int]seconds{}, tries: map[hook]*job{}, prepared: map[int]bool{}}
}

// editionOf returns 0 for an object that shows none.
func editionOf(r *resource) int {
	number, _ := strconv.Atoi(tree.String(r.body, "metadata", "annotations", editionMark))
	return number
}

func hookOf(r *resource) hook { return hook(tree.String(r.body, "metadata", "annotations", hookMark)) }

func (l *life) edition(number int) edition { return l.editions[number-1] }

func (l *life) hasVersionInForce() bool { return l.running != 0 && (l.isInstalled || !l.hooks) }

// ask notes what the leader's files say. Only another edition, or a switch, asks for something.
func (l *life) ask(w wish, now seconds) {
	if w.unusable || w == l.asked {
		return
	}
	if w.off {
		// Whether it has been removed by the time that it comes back is the product's to say.
		l.mayBeInstalled, l.isInstalled = l.running != 0, false
	}
	l.asked, l.askedAt, l.undone = w, now, 0
	clear(l.tries)
}

// mayRollBackTo is true if a trial can have failed by now.
func (l *life) mayRollBackTo(number int, now seconds) bool {
	leftAt, ran := l.left[number]
	switch {
	case !ran || now < leftAt+healthTimeout:
		return false
	case l.edition(l.running).failsToRun():
		return true
	}
	// A good edition's trial fails with a later change that gets stuck.
	return l.asked.number != l.running && now >= l.askedAt+healthTimeout/2
}

func (l *life) moveTo(number int, now seconds) {
	if l.running != 0 {
		l.left[l.running] = now
	}
	l.running = number
	clear(l.prepared)
}

// forget is for an addon of which nothing is left. If it comes back, that is an install.
func (l *life) forget() {
	l.running, l.mayBeInstalled, l.isInstalled = 0, false, false
	clear(l.left)
	clear(l.prepared)
}
