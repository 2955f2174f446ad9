package addon

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// This file decides which addons must wait for others.

// rollout is the order at one moment.
type rollout struct {
	w      *model.World
	byName map[string]*Observed
	// stoppedAt is the addon that a serial rollout has changed, and that has not been healthy since.
	stoppedAt string
}

func newRollout(w *model.World, all []*Observed) *rollout {
	r := &rollout{w: w, byName: make(map[string]*Observed, len(all))}
	for _, o := range all {
		r.byName[o.Name] = o
		record := w.Ledger.Addons[o.Name]
		recorded := o.Restored != nil || record.StopsRollout
		if o.stopsRollout = w.Serial && recorded && record.Released == nil && (len(o.Items) == 0 || !mayBeFollowed(o)); o.stopsRollout {
			r.stoppedAt = cmp.Or(r.stoppedAt, o.Name)
		}
	}
	return r
}

// mayBeFollowed is true for an addon that works as its files have it. One whose manifests are all skipped does not.
func mayBeFollowed(o *Observed) bool {
	applies := len(o.Items) == 0 || slices.ContainsFunc(o.Items, func(it *model.Item) bool { return it.Skipped == "" })
	return o.Condition.Works() && o.Restored == nil && applies
}

// waitsFor says why a change of an addon must wait, or "". stopped is true if that is for a serial rollout.
func (r *rollout) waitsFor(o *Observed) (why string, stopped bool) {
	for _, name := range o.After {
		switch first := r.byName[name]; {
		case first == nil || r.w.Released(name):
		case first.Restored != nil:
			return fmt.Sprintf("it comes after %s, which is rolled back", name), false
		case !mayBeFollowed(first):
			return fmt.Sprintf("it comes after %s, which is not healthy", name), false
		}
	}
	switch {
	case r.w.Ledger.Addons[r.stoppedAt].Rollback != nil:
		why = fmt.Sprintf("the rollout is stopped at %s, which is rolled back", r.stoppedAt)
	case r.stoppedAt != "":
		why = fmt.Sprintf("the rollout is stopped at %s, which has not been healthy since it changed", r.stoppedAt)
	case r.w.Serial && r.w.Ledger.Unreadable != nil:
		why = fmt.Sprintf("the rollout is stopped while %v", r.w.Ledger.Unreadable)
	}
	return why, why != ""
}
