package oracle

import (
	"cmp"
	"math/rand/v2"
	"testing/fstest"

	"github.com/addonmanager/addon-manager/internal/object"
)

// step is one edit, and the time until the next.
type step struct {
	do   func()
	wait seconds
}

// routine is an operator's files and timetable: a few procedures, and then good files.
type routine struct {
	*history
	random *rand.Rand
	files  fstest.MapFS
	// edited is true until the files are sent to the masters. deliveries counts how often they were.
	edited     bool
	deliveries int

	choose func() []step
	mend   func()
	// pending is the rest of the procedure under way, and left how many procedures follow it.
	pending []step
	left    int
	nextAt  seconds
	// doneAt is when the files became good for the last time, or never.
	doneAt seconds
}

func newRoutine(h *history, random *rand.Rand, procedures int) *routine {
	// With no other manifest, a removal would empty the directory.
	files := fstest.MapFS{"base.json": {Data: []byte(document(object.ConfigMap, "base", "", "", ""))}}
	return &routine{history: h, random: random, files: files, left: procedures, nextAt: 20, doneAt: never}
}

func (r *routine) shortGap() seconds { return seconds(1 + r.random.IntN(9)) }

// anyGap favours the ends of the grace, where mistakes are.
func (r *routine) anyGap() seconds {
	return pick(r.random, r.shortGap(), r.shortGap(), grace/2+r.shortGap(), grace-5+r.shortGap(), grace+r.shortGap(), grace+20+r.shortGap(), 2*grace+3*r.shortGap())
}

func (r *routine) act() {
	if len(r.pending) == 0 {
		if r.left == 0 {
			r.mend()
			r.tell("the files are good")
			r.doneAt, r.nextAt = r.now, never
			return
		}
		r.left--
		r.pending = r.choose()
	}
	next := r.pending[0]
	r.pending = r.pending[1:]
	next.do()
	r.nextAt = r.now + cmp.Or(next.wait, r.anyGap())
}

// send brings the latest files to every master that is not cut off.
func (r *routine) send() {
	if r.edited {
		r.edited = false
		r.deliveries++
	}
	r.product.deliver(r.files, r.deliveries)
}
