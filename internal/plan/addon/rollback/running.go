// Package rollback handles an addon's earlier versions: what is recorded of one, which one to go back to, and
// how it is restored. Package addon decides when.
//
// A restored version is desired in the place of the files, and every other step treats that as any other change.
package rollback

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Member is one object of a running version.
type Member struct {
	Live *object.Object
	// Next is the manifest that is about to be applied, or nil.
	Next    *manifest.Manifest
	Healthy bool
}

// Running is the live objects that are an addon's present version.
type Running []Member

// Present picks the running version out of the objects that bear an addon's mark.
func Present(objects []*object.Object, h ledger.Past) (v Running) {
	leftovers := sets.New(h.Leftovers...)
	for _, o := range objects {
		if MayBelong(o) && !leftovers.Has(ledger.ShortUID(o)) {
			v = append(v, Member{Live: o, Healthy: o.Health.Healthy})
		}
	}
	return v
}

// MayBelong is false for an object that is part of no version.
func MayBelong(o *object.Object) bool { return !o.Deleting && o.Annotations[object.HookRunMark] == "" }

// NeverRan is true for an OnDelete workload whose pods are all of an earlier template.
func NeverRan(o *object.Object) bool {
	return o.Workload != nil && o.Workload.OnDelete && !diff.InHandover(o) && o.Health.Wanted > 0 && o.Health.Updated == 0
}

// Healthy reports whether every object is.
func (v Running) Healthy() bool {
	return !slices.ContainsFunc(v, func(m Member) bool { return !m.Healthy })
}

// Created is the time of a first install, or zero.
func (v Running) Created() (first time.Time) {
	for _, m := range v {
		if !object.IsContainer(m.Live.Kind) {
			first = model.Earliest(first, m.Live.Created)
		}
	}
	return first
}

// Content returns the manifests that its objects were made from.
func (v Running) Content() (content history.Content) {
	for _, m := range v {
		live := m.Live
		o := history.Object{ID: live.ID(), File: live.Source(), Digest: live.AppliedDigest}
		if Restorable(live) {
			applied := diff.Applied(live, m.Next)
			// It may have been given that mode by its label alone.
			if live.Mode() == object.EnsureExists {
				tree.Set(applied, string(object.EnsureExists), "metadata", "labels", object.ModeLabel)
			}
			o.Manifest = tree.Encode(applied)
		}
		if o.File == "" && m.Next != nil {
			o.File = m.Next.From.File
		}
		if live.Workload != nil {
			o.Restart = live.Workload.Restart
		}
		content.Objects = append(content.Objects, o)
	}
	slices.SortFunc(content.Objects, func(a, b history.Object) int { return a.Key().Compare(b.Key()) })
	return content
}

// Has reports whether any object matches.
func (v Running) Has(matches func(*object.Object) bool) bool {
	return slices.ContainsFunc(v, func(m Member) bool { return matches(m.Live) })
}

// BeforeTakeover leaves out what we created before we came upon another installer's objects.
func (v Running) BeforeTakeover() Running {
	var theirNewest time.Time
	for _, m := range v {
		if m.Live.Set() == "" && m.Live.Created.After(theirNewest) {
			theirNewest = m.Live.Created
		}
	}
	return slices.DeleteFunc(v, func(m Member) bool { return m.Live.Set() != "" && m.Live.Created.After(theirNewest) })
}
