package rollback

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file tells which live objects are an addon's present version.

// Member is one of them.
type Member struct {
	Live *object.Object
	// next is the manifest that is about to be applied, or nil.
	next    *manifest.Manifest
	healthy bool
}

// Version is all of them.
type Version []Member

// Present picks it out of the objects that bear an addon's mark.
func Present(objects []*object.Object, h ledger.History) (v Version) {
	leftovers := sets.New(h.Leftovers...)
	for _, o := range objects {
		if mayBelong(o) && !leftovers.Has(ledger.ShortUID(o)) {
			v = append(v, Member{Live: o, healthy: o.Health.Healthy})
		}
	}
	return v
}

func mayBelong(o *object.Object) bool { return !o.Deleting && o.Annotations[object.HookRunMark] == "" }

// neverRan is true for an OnDelete workload whose pods are all of an earlier template.
func neverRan(o *object.Object) bool {
	return o.Workload != nil && o.Workload.OnDelete && !diff.InHandover(o) && o.Health.Wanted > 0 && o.Health.Updated == 0
}

// Healthy reports whether every object is.
func (v Version) Healthy() bool {
	return !slices.ContainsFunc(v, func(m Member) bool { return !m.healthy })
}

// Created is the time of a first install, or zero.
func (v Version) Created() (first time.Time) {
	for _, m := range v {
		if !object.IsContainer(m.Live.Kind) {
			first = model.Earliest(first, m.Live.Created)
		}
	}
	return first
}

// Content returns the manifests that its objects were made from.
func (v Version) Content() (content history.Content) {
	for _, m := range v {
		live := m.Live
		o := history.Object{ID: live.ID(), File: live.Source(), Digest: live.AppliedDigest}
		if Restorable(live) {
			applied := diff.Applied(live, m.next)
			// It may have been given that mode by its label alone.
			if live.Mode() == object.EnsureExists {
				tree.Set(applied, string(object.EnsureExists), "metadata", "labels", object.ModeLabel)
			}
			o.Manifest = tree.Encode(applied)
		}
		if o.File == "" && m.next != nil {
			o.File = m.next.From.File
		}
		if live.Workload != nil {
			o.Restart = live.Workload.Restart
		}
		content.Objects = append(content.Objects, o)
	}
	slices.SortFunc(content.Objects, func(a, b history.Object) int { return a.Key().Compare(b.Key()) })
	return content
}

func (v Version) has(matches func(*object.Object) bool) bool {
	return slices.ContainsFunc(v, func(m Member) bool { return matches(m.Live) })
}

// staleIndex holds the stale objects by their own addon, and by the addon that is about to create their heir.
type staleIndex struct {
	of, succeededIn map[string][]*prune.Verdict
	uids            sets.Set[string]
}

func (d *decider) staleObjects() *staleIndex {
	if d.stale != nil {
		return d.stale
	}
	d.stale = &staleIndex{map[string][]*prune.Verdict{}, map[string][]*prune.Verdict{}, sets.New[string]()}
	for i := range d.Verdicts {
		v := &d.Verdicts[i]
		d.stale.of[v.Addon] = append(d.stale.of[v.Addon], v)
		d.stale.uids.Insert(ledger.ShortUID(v.Object))
		// Replacements come first, and the other heirs may be very many.
		if len(v.Heirs) > 0 && v.Heirs[0].Live == nil && v.Heirs[0].From.Addon != v.Addon {
			addon := v.Heirs[0].From.Addon
			d.stale.succeededIn[addon] = append(d.stale.succeededIn[addon], v)
		}
	}
	return d.stale
}

// origins returns the addons whose files have gone into this one, and the stale objects of them all.
func (d *decider) origins(a model.AddonItems) (former []string, stale []*prune.Verdict) {
	index, names := d.staleObjects(), map[string]bool{}
	stale = slices.Clone(index.of[a.Name])
	hasNoFiles := func(addon string) bool { return addon != "" && d.w.Desired.AddonByName[addon] == nil }
	for _, it := range a.Items {
		if it.Live != nil && it.Live.Set() == d.w.Set && !object.IsContainer(it.Kind) && hasNoFiles(it.Live.Addon()) {
			names[it.Live.Addon()] = true
		}
	}
	for _, v := range index.succeededIn[a.Name] {
		if hasNoFiles(v.Addon) {
			names[v.Addon] = true
		} else {
			stale = append(stale, v)
		}
	}
	former = slices.Sorted(maps.Keys(names))
	for _, name := range former {
		stale = append(stale, index.of[name]...)
	}
	return former, stale
}

// present returns the version that is there, and how many of its objects the change drops.
// leftovers is nil for an addon that is not known to have changed before.
func (d *decider) present(a model.AddonItems, stale []*prune.Verdict, leftovers sets.Set[string]) (v Version, dropped int) {
	belongs := func(o *object.Object) bool {
		return mayBelong(o) && (len(leftovers) == 0 || !leftovers.Has(ledger.ShortUID(o)))
	}
	for _, it := range a.Items {
		if it.Live != nil && (it.Managed || it.Live.Set() == d.w.Set) && belongs(it.Live) {
			// A Service that is held back for the old version counts against the new one only.
			healthy := d.Statuses.Of(it).Health.Healthy || !object.IsWorkload(it.Kind) && it.Live.Health.Healthy
			v = append(v, Member{Live: it.Live, next: it.Manifest, healthy: healthy})
		}
	}
	for _, s := range stale {
		if belongs(s.Object) && s.ControllerUID == "" && (leftovers != nil || !hasLiveReplacement(s)) {
			v, dropped = append(v, Member{Live: s.Object, healthy: s.Health.Healthy}), dropped+1
		}
	}
	return v, dropped
}

func hasLiveReplacement(v *prune.Verdict) bool {
	return slices.ContainsFunc(v.Replacements, func(it *model.Item) bool { return it.Live != nil })
}

// beforeTakeover leaves out what we created before we came upon another installer's objects.
func (v Version) beforeTakeover() Version {
	var theirNewest time.Time
	for _, m := range v {
		if m.Live.Set() == "" && m.Live.Created.After(theirNewest) {
			theirNewest = m.Live.Created
		}
	}
	return slices.DeleteFunc(v, func(m Member) bool { return m.Live.Set() != "" && m.Live.Created.After(theirNewest) })
}
