package addon

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file keeps the version in force, to which an addon is repaired while its files cannot be applied.

// InForce reads the stored copies. It only saves work between plans, and its zero value is ready to use.
type InForce struct {
	read map[*applied.Copy]*reading
	// Diffs is for the comparisons with their manifests.
	Diffs diff.Cache
}

// reading is a copy as it stands to one reading of the files.
type reading struct {
	files   *manifest.Directory
	entries []*manifest.Entry
	secrets []string
	// next takes the copy's place, since a secret has been rotated. It may be nil.
	next *applied.Copy
}

// storedCopy returns the copy of an addon's version in force, or nil.
func storedCopy(w *model.World, name string, record ledger.Record) (found *applied.Copy) {
	for _, name := range slices.Concat(record.Former, []string{name}) {
		for _, c := range w.Copies[name] {
			if c.Digest == record.InForce && (found == nil || !c.FromCluster) {
				found = c
			}
		}
	}
	return found
}

func (f *InForce) has(w *model.World, a *manifest.Addon, key object.Key) bool {
	c := storedCopy(w, a.Name, w.Ledger.Addons[a.Name])
	return c != nil && slices.ContainsFunc(f.reading(w, a, c).entries, func(e *manifest.Entry) bool { return e.Key == key })
}

func (f *InForce) reading(w *model.World, a *manifest.Addon, c *applied.Copy) *reading {
	if known := f.read[c]; known != nil && known.files == w.Desired.Directory {
		return known
	}
	// A damaged copy repairs nothing.
	content, _ := c.Content()
	r := &reading{files: w.Desired.Directory, secrets: slices.Collect(maps.Values(content.Variables))}
	// A rotation does not wait for the change that is held.
	if rotated := rollback.Rotate(content, w.Desired, a); a.Whole() && rotated.Changed {
		content = rotated.Content
		r.next = applied.New(c.Header, func() history.Content { return rotated.Content })
		content.Objects = slices.DeleteFunc(slices.Clone(content.Objects), func(o history.Object) bool { return slices.Contains(rotated.Revoked, o.Key()) })
	}
	for _, o := range content.Objects {
		if m, err := manifest.Stored(o.Manifest, manifest.Origin{Addon: a.Name, File: o.File}); err == nil {
			r.entries = append(r.entries, w.Desired.BindStored(m))
		}
	}
	if f.read == nil {
		f.read = map[*applied.Copy]*reading{}
	}
	f.read[c] = r
	return r
}

// Kept is the versions in force.
type Kept struct {
	// Copies are all that should be stored once the actions are carried out.
	Copies []*applied.Copy
	// Entries holds the manifests in force of the addons whose files cannot be applied now.
	Entries []*manifest.Entry
	// Secrets are the values of the secret variables in those, which must stay hidden.
	Secrets []string
}

// Keep finds each addon's version in force: in its files, else in the stored copy, else in the cluster.
func (f *InForce) Keep(w *model.World, steps Steps, records map[string]ledger.Record) (kept Kept) {
	inUse := sets.New[*applied.Copy]()
	for _, step := range steps.All {
		c := copyFor(w, step)
		if c == nil {
			continue
		}
		if step.needsRepairs() {
			r := f.reading(w, step.Addon, c)
			inUse.Insert(c)
			kept.Entries, kept.Secrets = append(kept.Entries, r.entries...), append(kept.Secrets, r.secrets...)
			c = cmp.Or(r.next, c)
		}
		kept.Copies = append(kept.Copies, c)
	}
	for _, name := range slices.Sorted(maps.Keys(w.Copies)) {
		if record := records[name]; steps.ByName[name] == nil && record.Absence == "" && record.InForce != "" {
			kept.Copies = append(kept.Copies, w.Copies[name]...)
		}
	}
	maps.DeleteFunc(f.read, func(c *applied.Copy, _ *reading) bool { return !inUse.Has(c) })
	return kept
}

// needsRepairs is true when some of the addon's objects are not kept equal to its files.
func (s *Step) needsRepairs() bool {
	return s.Turn != model.Frozen && s.Restored == nil &&
		(s.Turn != model.Open || !s.complete || slices.ContainsFunc(s.Items, func(it *model.Item) bool { return it.Invalid != nil }))
}

// copyFor returns nil for an addon that has no version in force.
func copyFor(w *model.World, s *Step) *applied.Copy {
	if s.Record.InForce == "" || s.Record.Released != nil {
		return nil
	}
	header := applied.Header{Addon: s.Name, Digest: s.Record.InForce}
	if s.Record.Chart != nil {
		header.Release = s.Record.Chart.DefaultRelease()
	}
	stored := storedCopy(w, s.Name, s.Record)
	switch inFiles := s.complete && s.Version.Objects == header.Digest; {
	case stored != nil && stored.Header == header:
		return stored
	case inFiles:
		items, secrets := s.Items, s.Secrets
		return applied.New(header, func() history.Content { return contentOf(items, secrets, w.Desired.Keyed, w.Set) })
	case stored != nil || len(w.UnreadKinds) > 0:
		return stored
	}
	running, _ := s.runningVersion(w)
	header.FromCluster = true
	return applied.New(header, running.Content)
}

// contentOf leaves out Jobs, which would run again. With no key, a digest does not tell whether the copy of a Secret is current.
func contentOf(items []*model.Item, secrets map[string]string, keyed bool, set string) history.Content {
	content := history.Content{Variables: map[string]string{}}
	maps.Copy(content.Variables, secrets)
	for _, it := range items {
		switch {
		case it.Kind == object.Job || it.IsSecret() && !keyed:
		case it.Usable():
			content.Objects = append(content.Objects, rollback.ContentOf([]*manifest.Entry{it.Entry}).Objects...)
		case it.Invalid != nil && it.Live != nil && it.Live.Set() == set:
			content.Objects = append(content.Objects, rollback.Running{{Live: it.Live}}.Content().Objects...)
		}
	}
	return content
}
