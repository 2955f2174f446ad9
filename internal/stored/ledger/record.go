package ledger

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
)

// Record is all that a set remembers of one addon. It moves as a whole when the addon's file is renamed.
// Copies share what it points to, so replace a part instead of changing it.
type Record struct {
	// Former lists the addon's earlier names, while objects bear them or a pause may be ended under them.
	Former []string
	// Chart is nil until the addon has had one, and it is known whether that is installed.
	Chart *Chart
	// Absence is "" while the addon has files.
	Absence Absence

	// Files is the version that its files last had. Approved, Rollback and Released end when that changes.
	Files manifest.Version
	// Target is the last version whose change was let through.
	Target manifest.Version
	// InForce names the copy of the manifests to which drift is repaired. It is Target's digest while the files are being applied.
	InForce string

	// Waiting is true while Files waits for another addon, and Approved once a person has let it through.
	Waiting, Approved bool
	// Partial is true until Target has been applied whole, and has had its hooks.
	Partial bool
	// StopsRollout is true when a serial rollout changed the addon, and it has not been healthy since.
	StopsRollout bool
	// Hooks is the last run of its chart's hooks, or zero.
	Hooks HookRun
	Trial *Trial

	// History is nil until a version has been replaced.
	History *Past
	// FirstRevision is the directory's revision at the first install, until the addon changes.
	FirstRevision manifest.Revision
	// Memories holds the IDs of its chart's memories, in order.
	Memories []string
	Removal  Removal

	Rollback *Rollback
	Pause    *Pause
	Released *Release
}

// Absence says why an addon has no files.
type Absence string

// The absences.
const (
	Removed  Absence = "removed"
	Disabled Absence = "disabled"
)

// Chart is the Helm release that an addon has, or last had.
type Chart struct {
	Release   string `json:"release"`
	Namespace string `json:"namespace"`
	// Default is the release to go back to if the Addon document stops naming one that was never installed. It is "" otherwise.
	Default string `json:"default,omitempty"`
	// Name and Path recognise the chart in a renamed file. Name is the chart's own.
	Name string `json:"name,omitempty"`
	Path string `json:"path,omitempty"`
	// Installed is true from the end of an install until the addon has been removed.
	Installed bool `json:"installed,omitempty"`
}

// DefaultRelease returns the name that applies if the Addon document gives none.
func (c *Chart) DefaultRelease() string { return cmp.Or(c.Default, c.Release) }

// Is reports whether the chart has this release. Both may be nil.
func (c *Chart) Is(release *manifest.Release) bool {
	return c != nil && release != nil && *release == manifest.Release{Name: c.Release, Namespace: c.Namespace}
}

// Past is about an addon whose earlier versions are stored in Secrets.
type Past struct {
	// ID names those Secrets. It stays when the addon is renamed.
	ID string `json:"id"`
	// Since and Revision tell when the present version was let through.
	Since    time.Time         `json:"since,omitzero"`
	Revision manifest.Revision `json:"revision,omitempty"`
	// Restored is the number of the version that it was restored from, or 0.
	Restored int `json:"restored,omitempty"`
	// Leftovers holds the ShortUID of each live object that is of an earlier version only.
	Leftovers []string `json:"leftovers,omitempty"`
	// Error says why the version before it is not recorded.
	Error string `json:"error,omitempty"`
}

// Unapplied is true while a change has touched none of the addon's objects: it waits for its turn, or for its pre-hooks.
func (r Record) Unapplied() bool {
	return r.Past().Restored == 0 && (!r.Files.Same(r.Target) || r.Hooks.Phase == PreHooks && r.Hooks.Version.Same(r.Target))
}

// Past returns a copy of the History, which is zero if there is none.
func (r Record) Past() Past { return ptr.Deref(r.History, Past{}) }

// ForgetHistory drops the history, and what rests on it.
func (r *Record) ForgetHistory() {
	r.History = nil
	r.Trial, r.Rollback = nil, nil
}

// HistoryID returns the ID of an addon's history, whether it has one yet or not.
func HistoryID(records map[string]Record, addon string) string {
	if h := records[addon].History; h != nil {
		return h.ID
	}
	id := shortName(addon)
	// A renamed addon has kept the ID of this name.
	for taken := true; taken; {
		taken = false
		for name := range records {
			if h := records[name].History; h != nil && h.ID == id {
				id, taken = shortName(id), true
			}
		}
	}
	return id
}

// ShortUID tells apart the objects of one addon.
func ShortUID(o *object.Object) string { return object.Digest(o.UID)[:8] }

// Removal is what an addon's files say of its removal. It outlives them, until its objects are gone.
type Removal struct {
	// Prune holds the whitelist entries of its Addon document.
	Prune []string `json:"prune,omitempty"`
	// Release is its chart's, as namespace/name. Helm's claim to that release keeps nothing.
	Release string `json:"release,omitempty"`
	// DeleteHook names one that Helm would have run.
	DeleteHook string `json:"deleteHook,omitempty"`
	// Since is when an addon with a delete hook was removed.
	Since time.Time `json:"since,omitzero"`
}

// IsZero is true when the files say nothing.
func (r Removal) IsZero() bool { return r.Release == "" && r.DeleteHook == "" && len(r.Prune) == 0 }

// Rollback puts an earlier version in the place of the files'.
type Rollback struct {
	To    int    `json:"to"`
	Cause string `json:"cause"`
	// Failed is true once the restored version has had its time, until it is healthy.
	Failed bool `json:"failed,omitempty"`
}

// Pause is a person's order to change nothing.
type Pause struct {
	By     string    `json:"by"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
}

// Release is a person's order to give an addon up.
type Release struct {
	// UIDs are its objects, which must not be inherited.
	UIDs []string `json:"uids,omitempty"`
}

// WithAddons returns the ledger with other records.
func (l Ledger) WithAddons(records map[string]Record) Ledger {
	l.Addons, l.renamed = records, nil
	for name := range records {
		for _, former := range records[name].Former {
			if _, taken := records[former]; !taken && (l.renamed[former] == "" || name < l.renamed[former]) {
				l.renamed = with(l.renamed, former, name)
			}
		}
	}
	return l
}

// NameOf returns today's name of an addon, for the name that an object bears or a person typed.
func (l *Ledger) NameOf(addon string) string { return cmp.Or(l.renamed[addon], addon) }

// Record returns that of an addon, under any of its names. It is zero for one that is not known.
func (l *Ledger) Record(addon string) Record {
	record, found := l.Addons[l.NameOf(addon)]
	if !found && len(l.AddonDigests) > 0 {
		return l.ShortRecord(addon)
	}
	return record
}

// Edit changes one record, in a ledger that shares its map with no other.
func (l *Ledger) Edit(addon string, edit func(*Record)) {
	record := l.Record(addon)
	edit(&record)
	l.Addons = with(l.Addons, l.NameOf(addon), record)
}

// Paused reports whether a pause covers an addon.
func (l *Ledger) Paused(addon string) bool {
	return l.Pause != nil || l.Addons[l.NameOf(addon)].Pause != nil
}

// Released reports whether the set has given an addon up.
func (l *Ledger) Released(addon string) bool { return l.Addons[l.NameOf(addon)].Released != nil }

// HasOrders reports whether it holds a pause, a release or a rollback.
func (l *Ledger) HasOrders() bool {
	for _, r := range l.Addons {
		if r.Pause != nil || r.Released != nil || r.Rollback != nil {
			return true
		}
	}
	return l.Pause != nil || l.Inherited != nil
}

func with[V string | Record | addonEntry | versionEntry | historyEntry | hookEntry | releaseEntry | Removal | Pause](entries map[string]V, key string, value V) map[string]V {
	if entries == nil {
		entries = map[string]V{}
	}
	entries[key] = value
	return entries
}
