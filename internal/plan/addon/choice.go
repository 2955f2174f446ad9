package addon

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file chooses the version of each addon: its files, or an earlier version in their place.

// Choice is what the desired objects depend on besides the files. A plan is good only if it was made with the choice that it returns.
type Choice struct {
	// Installations and Rollbacks are by addon.
	Installations map[string]manifest.Installation
	Rollbacks     map[string]rollback.Target
}

// Equal reports whether both give the same objects.
func (c Choice) Equal(other Choice) bool {
	return maps.Equal(c.Installations, other.Installations) && maps.Equal(c.Rollbacks, other.Rollbacks)
}

// ChoiceOf returns the choice of some records.
func ChoiceOf(records map[string]ledger.Record) Choice {
	c := Choice{Installations: map[string]manifest.Installation{}, Rollbacks: map[string]rollback.Target{}}
	for name, r := range records {
		if r.Chart != nil {
			c.Installations[name] = installationOf(r.Chart)
		}
		if r.Rollback != nil && r.Released == nil {
			c.Rollbacks[name] = rollback.Target{Addon: name, ID: r.History.ID, Number: r.Rollback.To, HasChart: r.Chart != nil}
		}
	}
	return c
}

func installationOf(chart *ledger.Chart) manifest.Installation {
	return manifest.Installation{
		Default: chart.DefaultRelease(), Release: manifest.Release{Name: chart.Release, Namespace: chart.Namespace}, Installed: chart.Installed,
	}
}

// RecordsOf returns what identifies the addons of a directory that has been installed.
func RecordsOf(installed *manifest.Desired) map[string]ledger.Record {
	records := make(map[string]ledger.Record, len(installed.Addons))
	for _, a := range installed.Addons {
		record := ledger.Record{Files: a.Version, Removal: RemovalOf(installed, a, ledger.Removal{})}
		if a.Release != nil {
			record.Chart = chartOf(a)
		}
		records[a.Name] = record
	}
	return records
}

func chartOf(a *manifest.Addon) *ledger.Chart {
	return &ledger.Chart{Release: a.Release.Name, Namespace: a.Release.Namespace, Name: a.Chart.Name, Path: a.Chart.Path}
}

// WithKnownAddons stands in for the set's addons when the directory as a whole cannot be used, so that
// they are still repaired and rolled back.
func WithKnownAddons(files *manifest.Desired, l ledger.Ledger, copies map[string][]*applied.Copy) *manifest.Desired {
	hasAddons := slices.ContainsFunc(files.Addons, func(a *manifest.Addon) bool { return a.Name != object.AdmissionAddon })
	if hasAddons || !files.Outdated && len(files.Directory.Problems) == 0 {
		return files
	}
	// The copies have the names of addons that the ledger knows only by a digest.
	names := sets.List(sets.KeySet(l.Addons).Union(sets.KeySet(copies)))
	return files.WithUnreadable(slices.DeleteFunc(names, func(name string) bool {
		record, known := l.Addons[name]
		if !known {
			record = l.ShortRecord(name)
		}
		return record.Files.IsZero() || record.Absence != "" || files.AddonByName[name] != nil || files.Directory.Disabled[name]
	}))
}

// Identified is the records as today's files find them.
type Identified struct {
	Records map[string]ledger.Record
	Choice  Choice
	// Fits is false if the desired objects were made with another release or version than the Choice has.
	Fits bool
}

// Identify moves the records of renamed addons, enters the rollbacks that are due, and ends the orders for files that have changed.
func Identify(w *model.World, due map[string]ledger.Rollback) Identified {
	records, id := identify(w)
	for name, rollback := range due {
		if record := records[name]; record.History != nil {
			record.Rollback = &rollback
			records[name] = record
		}
	}
	for _, a := range w.Desired.Addons {
		if record, read := withFiles(records[a.Name], a.AsWritten()); read {
			records[a.Name] = record
		}
	}
	result := Identified{Records: records, Choice: ChoiceOf(records), Fits: true}
	for _, a := range w.Desired.Addons {
		known := result.Choice.Installations[a.Name]
		if lost := id.lost[cmp.Or(id.moves[a.Name], a.Name)]; a.Release != nil && known.Default == "" && lost != nil {
			known.Default = lost.DefaultRelease()
		}
		if known.Refusal = id.refusals[a.Name]; known != (manifest.Installation{}) {
			result.Choice.Installations[a.Name] = known
		}
		result.Fits = result.Fits && isMadeWith(a, known, result.Choice.Rollbacks[a.Name]) && (a.Unreadable || !id.lostItsRelease(a))
	}
	return result
}

func isMadeWith(a *manifest.Addon, known manifest.Installation, target rollback.Target) bool {
	restored := 0
	if a.Restored != nil {
		restored = a.Restored.Number
	}
	named := a.Release == nil || a.Chart.NamedInFile || a.Release.Name == cmp.Or(known.Default, a.Name)
	return named && restored == target.Number && (known.Refusal == "" || a.Unreadable)
}

// withFiles notes the version that an addon's files have. It reports false if that is not known.
func withFiles(r ledger.Record, files *manifest.Addon) (ledger.Record, bool) {
	// A file that was emptied, or is being written, is no wish to end an order.
	hasOrder := r.Rollback != nil || r.Released != nil
	if files.Unreadable || hasOrder && files.HasBlankFile || r.Released != nil && len(files.Entries) == 0 {
		return r, false
	}
	now := files.Version
	if !r.Files.Same(now) {
		r.Approved = false
		r.Rollback, r.Released = nil, nil
	}
	r.Files = now
	if r.Chart.Is(files.Release) && !isOtherChart(r.Chart, files.Chart) {
		r.Chart = new(*r.Chart)
		r.Chart.Name, r.Chart.Path = files.Chart.Name, files.Chart.Path
	}
	// The set's key may be a new one.
	if r.Target.Same(now) {
		r.Target.Sealed, r.Target.Open = now.Sealed, now.Open
	}
	if r.Hooks.Version.Same(now) && r.Hooks.Phase == ledger.HooksDone {
		r.Hooks.Version = now
	} else if r.Hooks.Version.Same(now) {
		r.Hooks.Version.Sealed, r.Hooks.Version.Open = now.Sealed, now.Open
	}
	return r, true
}
