package rollback

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file notices that an addon changes.

// maxLeftovers bounds those that the ledger remembers for a whole set.
const maxLeftovers = 5000

// change is an addon whose new version is let through in this plan.
type change struct {
	model.AddonItems
	// last is its history so far, if known is true. It may be that of a former name.
	last  ledger.History
	known bool
	// record is its place in the last rollout.
	record ledger.Addon
	// takeover is true when it has found another installer's objects.
	takeover bool

	former    []string
	stale     []*prune.Verdict
	leftovers sets.Set[string]
}

func (d *decider) findChange(a model.AddonItems) (c change, found bool) {
	w := d.w
	c = change{AddonItems: a, record: w.Ledger.Addons[a.Name]}
	c.last, c.known = d.Histories[a.Name]
	// An object without our labels is found only when our first try to create it fails.
	c.takeover = !c.known && slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.NewVersion && it.Live != nil && it.Live.Set() == "" })
	if cmp.Or(c.last.Digest, c.record.Digest) == a.Digest && !c.takeover {
		return c, false
	}
	c.former, c.stale = d.origins(a)
	for _, name := range slices.Concat([]string{a.Name}, c.former) {
		if h, found := w.Ledger.Histories[name]; found {
			c.leftovers = c.leftovers.Union(sets.New(h.Leftovers...))
		}
		c.record.Partial = c.record.Partial || w.Ledger.Addons[name].Partial
		c.record.Installed = cmp.Or(c.record.Installed, w.Ledger.Addons[name].Installed)
		if h, found := d.Histories[name]; found && !c.known {
			c.last, c.known = h, true
			d.Histories[a.Name] = h
			delete(d.Histories, name)
		}
	}
	return c, true
}

// record enters the version that a change replaces, and puts the new one on trial.
func (d *decider) record(a model.AddonItems) {
	c, changes := d.findChange(a)
	if !changes || !c.known && len(d.Histories) >= MaxHistories {
		return
	}
	present, dropped := d.present(a, c.stale, c.leftovers)
	if c.takeover {
		present = present.beforeTakeover()
	}
	differs := dropped > 0 && a.Whole() || slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.NewVersion })
	replaces := differs && c.replaces(present)
	if !replaces && (!c.known || !a.Whole()) {
		return
	}

	next := c.last
	next.ID, next.Digest, next.Leftovers, next.Restored = ledger.HistoryID(d.Histories, a.Name), a.Digest, d.nextLeftovers(c), 0
	if a.Restored != nil {
		next.Restored = a.Restored.Number
	}
	if differs {
		next.Since, next.Revision = d.w.Now.UTC().Truncate(time.Second), d.w.Desired.Directory.Revision
	}
	switch {
	case replaces:
		recording := c.recording(next, present)
		next.Error, next.Trial = "", d.begin(c, recording.works)
		if next.Trial != nil {
			recording.keep = next.Trial.Fallback
		}
		d.Recordings = append(d.Recordings, recording)
	case differs || c.last.Restored != 0 || c.last.Trial != nil && c.last.Trial.Unapplied > 0:
		// Nothing is left to go back from.
		next.Trial = nil
	}
	d.Histories[a.Name] = next
}

// replaces is false for a first install, even one that finds some objects left over.
func (c change) replaces(present Version) bool {
	isWorkload := func(o *object.Object) bool { return object.IsWorkload(o.Kind) && Restorable(o) }
	if (c.record.Digest == "" || c.takeover) && !present.has(isWorkload) {
		return present.has(Restorable) && !slices.ContainsFunc(c.Items, func(it *model.Item) bool { return isWorkload(it.Object) })
	}
	return present.has(Restorable)
}

func (c change) recording(next ledger.History, present Version) *Recording {
	r := &Recording{
		Addon: c.Name, ID: next.ID, Digest: next.Digest, Present: present, Next: c.Entries, partial: c.record.Partial && !c.takeover,
		header: history.Header{Since: c.last.Since, Revision: string(c.last.Revision), Restored: c.last.Restored},
	}
	if c.last.Since.IsZero() {
		r.header.Since = present.Created()
	}
	if !c.known && !c.takeover {
		r.header.Revision = string(c.record.Installed)
	}
	switch {
	case c.Restored != nil:
		r.header.Outcome, r.header.Cause = history.RolledBack, next.Rollback.Cause
	case r.partial || !present.Healthy():
		r.header.Outcome = history.Unhealthy
	case c.last.Trial != nil || c.isHalfway():
		r.header.Outcome = history.Unproven
	case present.has(neverRan):
		r.header.Outcome, r.works = history.Unproven, true
	default:
		r.header.Outcome, r.works = history.Healthy, true
	}
	return r
}

// isHalfway is true between two steps of one edit: the first took a workload out, which still runs.
func (c change) isHalfway() bool {
	return c.last.Restored == 0 && slices.ContainsFunc(c.stale, func(v *prune.Verdict) bool {
		return v.Candidate && object.IsWorkload(v.Kind) && Restorable(v.Object) && !hasLiveReplacement(v) && c.leftovers.Has(ledger.ShortUID(v.Object))
	})
}

// nextLeftovers lists workloads first, in case there is no room for all.
func (d *decider) nextLeftovers(c change) []string {
	room := maxLeftovers
	for name, h := range d.Histories {
		if name != c.Name {
			room -= len(h.Leftovers)
		}
	}
	if !c.Whole() {
		return c.last.Leftovers
	}
	var workloads, others []string
	for _, v := range c.stale {
		switch uid := ledger.ShortUID(v.Object); {
		case c.leftovers.Has(uid):
		case object.IsWorkload(v.Kind):
			workloads = append(workloads, uid)
		default:
			others = append(others, uid)
		}
	}
	all := slices.Concat(workloads, sets.List(c.leftovers.Intersection(d.staleObjects().uids)), others)
	return all[:max(0, min(len(all), room))]
}
