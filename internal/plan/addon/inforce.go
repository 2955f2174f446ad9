package addon

import (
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

// reading is the manifests of a copy, bound to the same server as some files.
type reading struct {
	files   *manifest.Directory
	content history.Content
	entries []*manifest.Entry
	// rotated is the content with today's secrets.
	rotated rollback.Rotated
}

// storedCopy returns the copy of an addon's version in force, or nil.
func storedCopy(w *model.World, name string, record ledger.Record) (found *applied.Copy) {
	for _, name := range slices.Concat(record.Former, []string{name}) {
		for _, c := range w.Copies[name] {
			if c.Digest == record.InForce {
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
	r := &reading{files: w.Desired.Directory}
	// A damaged copy repairs nothing.
	r.content, _ = c.Content()
	r.rotated = rollback.Rotate(r.content, w.Desired, a, c.Chart.Release != "")
	for _, o := range r.content.Objects {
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
	// Revoked lists by addon the objects that are left out of those, since they may hold an earlier value of a secret variable.
	Revoked map[string][]object.Key
	// Secrets are the values of the secret variables in them, which must stay hidden.
	Secrets []string
}

// Keep finds each addon's version in force: in its files, else in the stored copy, else in the cluster. pruned holds the objects
// that this plan deletes.
//
// A copy is stored only after the writes, so a crash may leave one that is out of date. Each copy therefore has a digest of
// its own, which Keep enters in the next records: the ledger is stored before the writes, and disowns the old copy.
func (f *InForce) Keep(w *model.World, steps Steps, records map[string]ledger.Record, pruned sets.Set[object.Key]) (kept Kept) {
	inUse := sets.New[*applied.Copy]()
	kept.Revoked = map[string][]object.Key{}
	keep := func(a *manifest.Addon, c *applied.Copy, repairs bool) {
		if repairs {
			c = f.updated(w, a, c, pruned)
			r := f.reading(w, a, c)
			inUse.Insert(c)
			kept.Entries, kept.Revoked[a.Name] = append(kept.Entries, r.entries...), rollback.Revoked(r.content)
			kept.Secrets = slices.AppendSeq(kept.Secrets, maps.Values(r.content.Variables))
		}
		kept.Copies = append(kept.Copies, c)
		if record := records[a.Name]; c.Digest != record.InForce {
			record.InForce = c.Digest
			records[a.Name] = record
		}
	}
	for _, step := range steps.All {
		if c := copyFor(w, step); c != nil {
			keep(step.Addon, c, step.needsRepairs())
		}
	}
	// A new file that cannot be read may be one that is missing, under another name.
	mayBeRenamed := slices.ContainsFunc(steps.All, func(s *Step) bool { return s.Unreadable && s.Record.Files.IsZero() })
	for _, name := range slices.Sorted(maps.Keys(w.Copies)) {
		if c := storedCopy(w, name, records[name]); c != nil && steps.ByName[name] == nil && records[name].Absence == "" {
			keep(&manifest.Addon{Name: name, Unreadable: true}, c, mayBeRenamed && !w.Paused(name) && records[name].Released == nil)
		}
	}
	maps.DeleteFunc(f.read, func(c *applied.Copy, _ *reading) bool { return !inUse.Has(c) })
	return kept
}

// updated returns the copy with today's secrets, since a rotation does not wait for files or for a change that is held.
// It leaves out an object that a person has had pruned.
func (f *InForce) updated(w *model.World, a *manifest.Addon, c *applied.Copy, pruned sets.Set[object.Key]) *applied.Copy {
	r := f.reading(w, a, c)
	isPruned := func(o history.Object) bool { return len(pruned) > 0 && pruned.Has(o.Key()) }
	content := r.content
	if r.rotated.NewValues {
		content = r.rotated.Content
	} else if !slices.ContainsFunc(content.Objects, isPruned) {
		return c
	}
	content.Objects = slices.DeleteFunc(slices.Clone(content.Objects), isPruned)
	header := c.Header
	header.Digest = object.Digest(c.Digest, w.Now.String())
	return applied.New(header, func() history.Content { return content })
}

// needsRepairs is true when some of the addon's objects are not kept equal to its files.
func (s *Step) needsRepairs() bool {
	return s.Turn != model.Frozen && s.Restored == nil &&
		(s.Turn != model.Open || !s.complete || slices.ContainsFunc(s.Entries, func(e *manifest.Entry) bool { return e.Invalid != nil }))
}

// copyFor returns nil for an addon whose version in force is not known, or not needed.
func copyFor(w *model.World, s *Step) *applied.Copy {
	if s.Record.InForce == "" || s.Record.Released != nil {
		return nil
	}
	header := applied.Header{Addon: s.Name, Digest: s.Record.InForce}
	if s.Record.Chart != nil {
		header.Chart = *s.Record.Chart
		header.Chart.Installed = false
	}
	switch stored := storedCopy(w, s.Name, s.Record); {
	case stored != nil && stored.Header == header:
		return stored
	case s.complete && s.Version.Objects == header.Digest:
		return applied.New(header, func() history.Content { return contentOf(w, s.Addon) })
	case stored != nil:
		return applied.New(header, func() history.Content {
			content, _ := stored.Content()
			return content
		})
	case !s.needsRepairs() || w.CopiesUnread || len(w.UnreadKinds) > 0:
		return nil
	}
	running, _ := s.runningVersion(w)
	var versions []string
	for _, m := range running {
		versions = append(versions, m.Live.UID, m.Live.ResourceVersion)
	}
	header.Digest = object.Digest(versions...)
	return applied.New(header, running.Content)
}

// contentOf leaves out Jobs, which would run again. With no key, a digest does not tell whether the copy of a Secret is current.
func contentOf(w *model.World, a *manifest.Addon) history.Content {
	content := history.Content{Variables: a.Secrets}
	if chart := w.Desired.Directory.Charts[a.Name]; a.Restored != nil {
		content.Derived = a.Restored.Derived
	} else if chart != nil {
		content.Derived = chart.Derived.Lines
	}
	// The variables of a restored version may not be known.
	if a.Secrets == nil && a.Restored == nil {
		content.Variables = map[string]string{}
	}
	for _, e := range a.Entries {
		switch live := w.Live[e.Key]; {
		case e.Kind == object.Job || e.IsSecret() && !w.Desired.Keyed:
		case e.Usable():
			content.Objects = append(content.Objects, rollback.ContentOf([]*manifest.Entry{e}).Objects...)
		case e.Invalid != nil && live != nil && live.Set() == w.Set:
			content.Objects = append(content.Objects, rollback.Running{{Live: live}}.Content().Objects...)
		}
	}
	return content
}
