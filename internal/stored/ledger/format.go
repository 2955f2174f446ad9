package ledger

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
)

// This file lays the records out as format 1. That format keeps the parts of a record in several maps,
// each with the digest of the objects that it is about. A master that still runs an earlier release finds
// every pause, rollback and hook where it looks for it, and keeps the fields that it does not know.

// Format is the one that this release writes.
const Format = 1

// wholeSet is the key of a pause or a release that is no single addon's.
const wholeSet = "*"

type document struct {
	Ledger
	Entries   map[string]addonEntry   `json:"addons,omitempty"`
	Hooks     map[string]hookEntry    `json:"hooks,omitempty"`
	Removals  map[string]Removal      `json:"removals,omitempty"`
	Histories map[string]historyEntry `json:"histories,omitempty"`
	Pauses    map[string]Pause        `json:"pauses,omitempty"`
	Releases  map[string]releaseEntry `json:"released,omitempty"`
	// Memories gives the addon for each ID.
	Memories map[string]string `json:"memories,omitempty"`
}

type addonEntry struct {
	// Digest is the Target. Pending is the Files, unless those are the same, or an order names them.
	Digest    string            `json:"digest,omitempty"`
	Unproven  bool              `json:"unproven,omitempty"`
	Pending   string            `json:"pending,omitempty"`
	Held      bool              `json:"held,omitempty"`
	Approved  string            `json:"approved,omitempty"`
	Partial   bool              `json:"partial,omitempty"`
	Installed manifest.Revision `json:"installed,omitempty"`

	Former  []string `json:"former,omitempty"`
	Chart   *Chart   `json:"chart,omitempty"`
	Absence Absence  `json:"absence,omitempty"`
	// Versions is keyed by a digest of objects, and InForce by inForceKey, so that neither outlives a change by an earlier release.
	Versions map[string]versionEntry `json:"versions,omitempty"`
	InForce  map[string]string       `json:"inForce,omitempty"`
	// Memories holds those of a renamed release. An earlier release would name it after the file, and delete them.
	Memories []string `json:"memories,omitempty"`
}

type versionEntry struct {
	Sealed manifest.Sealed `json:"sealed,omitempty"`
	Open   string          `json:"open,omitempty"`
}

type hookEntry struct {
	Digest string `json:"version"`
	HookRun
}

type historyEntry struct {
	Past
	Digest   string         `json:"digest,omitempty"`
	Trial    *Trial         `json:"trial,omitempty"`
	Rollback *rollbackEntry `json:"rollback,omitempty"`
}

type rollbackEntry struct {
	Rollback
	From string `json:"from"`
}

type releaseEntry struct {
	Digest string `json:"digest,omitempty"`
	Release
}

// StoredType is the type whose JSON is stored.
func StoredType() reflect.Type { return reflect.TypeFor[document]() }

// Encode is deterministic, so that equal ledgers need no write.
func (l *Ledger) Encode() string {
	d := document{Ledger: *l, Entries: make(map[string]addonEntry, len(l.Addons))}
	d.Version = Format
	for name, record := range l.Addons {
		d.add(name, record)
	}
	if l.Pause != nil {
		d.Pauses = with(d.Pauses, wholeSet, *l.Pause)
	}
	if l.Inherited != nil {
		d.Releases = with(d.Releases, wholeSet, releaseEntry{Release: *l.Inherited})
	}
	data, _ := json.Marshal(d)
	return string(l.unknown.addTo(data))
}

func (d *document) add(name string, r Record) {
	entry := entryOf(r)
	if r.Chart != nil && r.Chart.Release != name {
		entry.Memories = r.Memories
	} else {
		for _, id := range r.Memories {
			d.Memories = with(d.Memories, id, name)
		}
	}
	// A record whose other parts imply as much needs no entry.
	if r.Absence != Removed || !reflect.DeepEqual(entry, addonEntry{Absence: Removed}) {
		d.Entries[name] = entry
	}
	if r.Hooks.Phase != "" {
		d.Hooks = with(d.Hooks, name, hookEntry{r.Hooks.Version.Objects, r.Hooks})
	}
	if !r.Removal.IsZero() {
		d.Removals = with(d.Removals, name, r.Removal)
	}
	if r.History != nil {
		past := historyEntry{Past: *r.History, Digest: r.Target.Objects, Trial: r.Trial}
		if r.Rollback != nil {
			past.Rollback = &rollbackEntry{*r.Rollback, r.Files.Objects}
		}
		d.Histories = with(d.Histories, name, past)
	}
	if r.Pause != nil {
		d.Pauses = with(d.Pauses, name, *r.Pause)
	}
	if r.Released != nil {
		d.Releases = with(d.Releases, name, releaseEntry{r.Files.Objects, *r.Released})
	}
}

func entryOf(r Record) addonEntry {
	entry := addonEntry{
		Digest: r.Target.Objects, Unproven: r.StopsRollout, Held: r.Waiting, Partial: r.Partial, Installed: r.FirstRevision,
		Former: r.Former, Chart: r.Chart, Absence: r.Absence,
	}
	if r.Files.Objects != entry.Digest && r.Rollback == nil && r.Released == nil {
		entry.Pending = r.Files.Objects
	}
	if r.Approved {
		entry.Approved = r.Files.Objects
	}
	if r.InForce != entry.Digest {
		entry.InForce = map[string]string{inForceKey(r): r.InForce}
	}
	for _, v := range []manifest.Version{r.Hooks.Version, r.Target, r.Files} {
		if v.Sealed != "" || v.Open != "" {
			entry.Versions = with(entry.Versions, v.Objects, versionEntry{v.Sealed, v.Open})
		}
	}
	return entry
}

// inForceKey changes when an earlier release lets another version through, or ends the pre-hooks.
func inForceKey(r Record) string {
	if r.Hooks.Phase == PreHooks {
		return r.Target.Objects + "/" + string(PreHooks)
	}
	return r.Target.Objects
}

// Decode returns what it could read even with an error, so that pauses still hold.
func Decode(text string) (Ledger, error) {
	var d document
	err := json.Unmarshal([]byte(text), &d)
	l := d.Ledger.WithAddons(d.records())
	if pause, found := d.Pauses[wholeSet]; found {
		l.Pause = &pause
	}
	if release, found := d.Releases[wholeSet]; found {
		l.Inherited = &release.Release
	}
	// What this release would write as it stands has nothing unknown, and needs no second parse.
	if l.Encode() != text {
		l.unknown = findUnknown(StoredType(), []byte(text))
	}
	switch {
	case l.Version > Format:
		return l, fmt.Errorf("it has format %d, and this release reads up to %d", l.Version, Format)
	case err != nil:
		return l, fmt.Errorf("it is corrupt: %w", err)
	case l.Version < 1:
		return l, errors.New("it is corrupt: it has no version")
	}
	return l, nil
}

func (d *document) records() map[string]Record {
	names := sets.KeySet(d.Entries)
	for _, keys := range []iter.Seq[string]{
		maps.Keys(d.Hooks), maps.Keys(d.Removals), maps.Keys(d.Histories), maps.Keys(d.Pauses), maps.Keys(d.Releases), maps.Values(d.Memories),
	} {
		names.Insert(slices.Collect(keys)...)
	}
	memories := map[string][]string{}
	for id, name := range d.Memories {
		memories[name] = append(memories[name], id)
	}
	records := make(map[string]Record, len(names))
	for name := range names.Delete(wholeSet) {
		record := d.record(name)
		record.Memories = slices.Compact(slices.Sorted(slices.Values(slices.Concat(memories[name], d.Entries[name].Memories))))
		records[name] = record
	}
	return records
}

func (d *document) record(name string) Record {
	entry, listed := d.Entries[name]
	past, hasHistory := d.Histories[name]
	if !listed {
		entry.Digest = d.ShortRecord(name).Target.Objects
		if entry.Digest == "" {
			entry.Digest, entry.Absence = past.Digest, Removed
		}
	}
	version := func(objects string) manifest.Version {
		return manifest.Version{Objects: objects, Sealed: entry.Versions[objects].Sealed, Open: entry.Versions[objects].Open}
	}
	r := Record{
		Former: entry.Former, Chart: entry.Chart, Absence: entry.Absence, Removal: d.Removals[name],
		Files: version(cmp.Or(entry.Pending, entry.Digest)), Target: version(entry.Digest), InForce: entry.Digest,
		Waiting: entry.Held, Partial: entry.Partial, StopsRollout: entry.Unproven, FirstRevision: entry.Installed,
	}
	if run, found := d.Hooks[name]; found {
		r.Hooks = run.HookRun
		r.Hooks.Version = version(run.Digest)
	}
	if inForce, found := entry.InForce[inForceKey(r)]; found {
		r.InForce = inForce
	}
	if pause, found := d.Pauses[name]; found {
		r.Pause = &pause
	}
	if release, found := d.Releases[name]; found {
		r.Released, r.Files = &release.Release, version(release.Digest)
	}
	if hasHistory {
		r.History, r.Trial = &past.Past, past.Trial
	}
	if past.Rollback != nil {
		r.Rollback, r.Files = &past.Rollback.Rollback, version(past.Rollback.From)
	}
	r.Approved = entry.Approved != "" && entry.Approved == r.Files.Objects
	return r
}
