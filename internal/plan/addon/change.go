package addon

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file notices that an addon changes: it records the version that is replaced, and puts the new one on trial.

const (
	// MaxHistories is how many addons of a set the ledger has room for.
	MaxHistories = 1000
	// maxLeftovers bounds those that the ledger remembers for a whole set.
	maxLeftovers = 5000
)

// room is how many more histories and leftovers the ledger can take.
type room struct{ histories, leftovers int }

func roomIn(records map[string]ledger.Record) room {
	r := room{MaxHistories, maxLeftovers}
	for _, record := range records {
		r = r.with(record)
	}
	return r
}

func (r room) with(record ledger.Record) room {
	if record.History == nil {
		return r
	}
	return room{r.histories - 1, r.leftovers - len(record.History.Leftovers)}
}

func (r room) without(record ledger.Record) room {
	taken := room{}.with(record)
	return room{r.histories - taken.histories, r.leftovers - taken.leftovers}
}

// change is a new version that is let through in this plan.
type change struct {
	*Step
	w *model.World
	// last is the record before it.
	last ledger.Record
	// takeover is true when it has found another installer's objects.
	takeover bool
	running  rollback.Running
}

func (s *Step) noteChange(w *model.World, last ledger.Record) {
	c := change{Step: s, w: w, last: last}
	// An object without our labels is found only when our first try to create it fails.
	c.takeover = last.History == nil && slices.ContainsFunc(s.Items, func(it *model.Item) bool { return it.NewVersion && it.Live != nil && it.Live.Set() == "" })
	if last.Target.Same(s.Version) && !c.takeover {
		return
	}
	var dropped int
	if c.running, dropped = s.runningVersion(w); c.takeover {
		c.running = c.running.BeforeTakeover()
	}
	// A first install, or an addon that is unhealthy already, may be waiting for one that comes later.
	wasHealthy := c.running.Healthy() && c.running.Has(func(o *object.Object) bool { return o.Kind != object.Namespace })
	if s.changes && w.Serial && wasHealthy {
		s.Record.StopsRollout = true
	}
	if w.Ledger.Unreadable == nil && (last.History != nil || s.room.histories > 0) {
		c.record(dropped > 0 && s.complete || slices.ContainsFunc(s.Items, func(it *model.Item) bool { return it.NewVersion }))
	}
}

// record takes whether any object differs between the two versions.
func (c change) record(differs bool) {
	last := c.last.Past()
	replaces := differs && c.replaces()
	if !replaces && (c.last.History == nil || !c.complete) {
		return
	}
	next := &ledger.Past{ID: ledger.HistoryID(c.w.Ledger.Addons, c.Name), Since: last.Since, Revision: last.Revision, Leftovers: c.nextLeftovers(), Error: last.Error}
	c.Record.History = next
	if c.Restored != nil {
		next.Restored = c.Restored.Number
	}
	if differs {
		next.Since, next.Revision = c.w.Now.UTC().Truncate(time.Second), c.w.Desired.Directory.Revision
	}
	if c.cancels(differs) {
		attempt := c.recording(c.AsWritten())
		attempt.Header = history.Header{Outcome: history.Cancelled, Cause: c.Record.Rollback.Cause, Since: c.w.Now.UTC().Truncate(time.Second), Revision: string(c.w.Desired.Directory.Revision)}
		attempt.Partial, attempt.Keep = false, c.Restored.Number
		c.Recordings = append(c.Recordings, attempt)
	}
	switch trial := c.last.Trial; {
	case replaces:
		recording := c.judged(c.recording(c.Addon))
		next.Error, c.Record.Trial = "", c.beginTrial(recording.Works)
		if c.Record.Trial != nil {
			recording.Keep = c.Record.Trial.Fallback
		}
		c.Recordings = append(c.Recordings, recording)
	case differs || last.Restored != 0 || trial != nil && trial.Unapplied > 0:
		// Nothing is left to go back from.
		c.Record.Trial = nil
	}
}

// cancels is true for a rollback that comes before any of the files' version was applied.
func (c change) cancels(differs bool) bool {
	return c.Restored != nil && (c.last.Unapplied() || c.last.Past().Restored == 0 && c.last.Partial && !differs)
}

// replaces is false for a first install, even one that finds some objects left over.
func (c change) replaces() bool {
	isWorkload := func(o *object.Object) bool { return object.IsWorkload(o.Kind) && rollback.Restorable(o) }
	if (c.last.Target.IsZero() || c.takeover) && !c.running.Has(isWorkload) {
		return c.running.Has(rollback.Restorable) && !slices.ContainsFunc(c.Items, func(it *model.Item) bool { return isWorkload(it.Object) })
	}
	return c.running.Has(rollback.Restorable)
}

func (c change) recording(next *manifest.Addon) *rollback.Recording {
	last := c.last.Past()
	r := &rollback.Recording{
		Addon: c.Name, ID: c.Record.History.ID, Present: c.running, InForce: storedCopy(c.w, c.Name, c.last),
		Next: next.Entries, Digest: next.Version.Objects, Partial: c.last.Partial && !c.takeover,
		Header: history.Header{Since: last.Since, Revision: string(last.Revision), Restored: last.Restored},
	}
	if last.Since.IsZero() {
		r.Header.Since = c.running.Created()
	}
	if c.last.History == nil && !c.takeover {
		r.Header.Revision = string(c.last.FirstRevision)
	}
	return r
}

// judged gives a recording the outcome of the running version.
func (c change) judged(r *rollback.Recording) *rollback.Recording {
	switch {
	case c.Restored != nil:
		r.Header.Outcome, r.Header.Cause = history.RolledBack, c.Record.Rollback.Cause
	case r.Partial || !c.running.Healthy():
		r.Header.Outcome = history.Unhealthy
	case c.last.Trial != nil || c.isHalfway():
		r.Header.Outcome = history.Unproven
	case c.running.Has(rollback.NeverRan):
		r.Header.Outcome, r.Works = history.Unproven, true
	default:
		r.Header.Outcome, r.Works = history.Healthy, true
	}
	return r
}

// isHalfway is true between two steps of one edit: the first took a workload out, which still runs.
func (c change) isHalfway() bool {
	return c.last.Past().Restored == 0 && slices.ContainsFunc(c.stale, func(s *prune.Stale) bool {
		leaving := prune.Prunable(c.w, s) && !s.Deleting
		return leaving && object.IsWorkload(s.Kind) && rollback.Restorable(s.Object) && !hasLiveReplacement(s) && c.leftovers.Has(ledger.ShortUID(s.Object))
	})
}

// nextLeftovers lists workloads first, in case there is no room for all.
func (c change) nextLeftovers() []string {
	if !c.complete {
		return c.last.Past().Leftovers
	}
	var workloads, earlier, others []string
	for _, s := range c.stale {
		switch uid := ledger.ShortUID(s.Object); {
		case c.leftovers.Has(uid):
			earlier = append(earlier, uid)
		case object.IsWorkload(s.Kind):
			workloads = append(workloads, uid)
		default:
			others = append(others, uid)
		}
	}
	all := slices.Concat(workloads, earlier, others)
	return all[:max(0, min(len(all), c.room.leftovers))]
}

// runningVersion returns the version that is in the cluster, and how many of its objects the files no longer have.
func (o *Observed) runningVersion(w *model.World) (running rollback.Running, dropped int) {
	belongs := func(live *object.Object) bool {
		return rollback.MayBelong(live) && (len(o.leftovers) == 0 || !o.leftovers.Has(ledger.ShortUID(live)))
	}
	for _, it := range o.Items {
		if it.Live != nil && (it.Managed || it.Live.Set() == w.Set) && belongs(it.Live) {
			// A Service that is held back for the old version counts against the new one only.
			healthy := o.healths.Of(it).Healthy || !object.IsWorkload(it.Kind) && it.Live.Health.Healthy
			running = append(running, rollback.Member{Live: it.Live, Next: it.Manifest, Healthy: healthy})
		}
	}
	if o.Restored != nil {
		// What holds data has no manifest in a rollback, and is still part of what runs.
		for _, e := range o.AsWritten().Entries {
			if live := w.Live[e.Key]; live != nil && object.HoldsData(e.Kind) && w.Desired.ByKey[e.Key] == nil && live.Set() == w.Set && belongs(live) {
				running = append(running, rollback.Member{Live: live, Healthy: live.Health.Healthy})
			}
		}
	}
	for _, s := range o.stale {
		if belongs(s.Object) && s.ControllerUID == "" && (o.leftovers != nil || !hasLiveReplacement(s)) {
			running = append(running, rollback.Member{Live: s.Object, Healthy: s.Health.Healthy})
			dropped++
		}
	}
	return running, dropped
}

func hasLiveReplacement(s *prune.Stale) bool {
	return slices.ContainsFunc(s.Replacements, func(it *model.Item) bool { return it.Live != nil })
}
