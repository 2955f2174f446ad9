// Package rollback decides which versions of an addon are recorded, and when one is put back.
//
// Just before an addon changes, the version that is there is recorded. If that was healthy, the new
// one is on trial until it has been healthy for the grace. A trial that runs out of time, or a
// person, enters a rollback in the ledger. From then on the recorded version is desired in place
// of the files, and every other step treats that as any other change.
package rollback

import (
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hooks"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/plan/rollout"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// MaxHistories is how many addons of a set the ledger has room for.
const MaxHistories = 1000

// Input is what the earlier steps have found.
type Input struct {
	// AsWritten are the items before any change is edited or put off.
	AsWritten model.Items
	Statuses  model.Statuses
	Order     rollout.Order
	Runs      hooks.Runs
	Verdicts  []prune.Verdict
}

// Result is how the addons' versions stand.
type Result struct {
	// Histories is the next ledger's.
	Histories map[string]ledger.History
	// Recordings should be stored before any action is carried out.
	Recordings []*Recording
	// Failed holds the rollback of each addon whose time is up, and Grounds the objects that do not work.
	Failed  map[string]ledger.Rollback
	Grounds []object.Key
	// Deadlines holds that of each trial whose clock runs.
	Deadlines map[string]Deadline
	// Unneeded are the addons whose history should be deleted.
	Unneeded  []string
	RequeueAt time.Time
}

// Deadline is when a trial ends, unless something changes.
type Deadline struct {
	At time.Time
	// Fault is what does not work. With none, the version is proven then.
	Fault string
}

type decider struct {
	Input
	Result
	w     *model.World
	stale *staleIndex
}

// Decide starts, follows and ends the trials.
func Decide(w *model.World, in Input) Result {
	d := &decider{Input: in, w: w, Result: Result{Histories: map[string]ledger.History{}, Deadlines: map[string]Deadline{}}}
	maps.Copy(d.Histories, w.Ledger.Histories)
	if w.Ledger.Unreadable != nil {
		return d.Result
	}
	for _, a := range in.AsWritten.Addons {
		if in.Order.Turns[a.Name].Open() {
			d.record(a)
		}
		h, known := d.Histories[a.Name]
		if !known || w.Released(a.Name) {
			continue
		}
		onTrial := h.Trial != nil
		if onTrial {
			h.Trial = d.follow(a, h)
		}
		if a.Restored != nil && (onTrial || h.Rollback.Failed) {
			judged := *h.Rollback
			judged.Failed = h.Trial == nil && d.examine(a, h).fault != ""
			h.Rollback = &judged
		}
		d.Histories[a.Name] = h
	}
	for _, name := range slices.Sorted(maps.Keys(d.Histories)) {
		h, gone := d.Histories[name], w.Desired.AddonByName[name] == nil
		if gone && h.Trial != nil {
			h.Trial = new(stopped(*h.Trial, w.Now))
			d.Histories[name] = h
		}
		if w.Released(name) || gone && d.removed(name) {
			d.Unneeded = append(d.Unneeded, name)
		}
	}
	return d.Result
}

// removed is true once an addon with no files has nothing left that runs or will be pruned.
func (d *decider) removed(addon string) bool {
	w := d.w
	if !w.Prune || prune.SawOnlyPart(w) || w.Ledger.Fault() != nil || w.Paused(addon) {
		return false
	}
	return !slices.ContainsFunc(d.staleObjects().of[addon], func(v *prune.Verdict) bool {
		return v.Candidate || object.IsWorkload(v.Kind) && !v.Health.Finished
	})
}
