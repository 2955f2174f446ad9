package ledger

import (
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
)

// History is about an addon that has changed at least once. Its earlier versions are in Secrets.
type History struct {
	// ID names those Secrets. It stays when the addon is renamed.
	ID string `json:"id"`
	// Digest is the addon's present version, which was let through at Since and Revision.
	Digest   string            `json:"digest,omitempty"`
	Since    time.Time         `json:"since,omitzero"`
	Revision manifest.Revision `json:"revision,omitempty"`
	// Restored is the number of the version that it was restored from, or 0.
	Restored int `json:"restored,omitempty"`
	// Leftovers holds the ShortUID of each live object that is of an earlier version only.
	Leftovers []string `json:"leftovers,omitempty"`
	// Error says why the version before it is not recorded.
	Error string `json:"error,omitempty"`

	Trial    *Trial    `json:"trial,omitempty"`
	Rollback *Rollback `json:"rollback,omitempty"`
}

// HistoryID returns the ID of an addon's history, whether it has one yet or not.
func HistoryID(histories map[string]History, addon string) string {
	if h, found := histories[addon]; found {
		return h.ID
	}
	id := shortName(addon)
	// A renamed addon has kept the ID of this name.
	for taken := true; taken; {
		taken = false
		for _, h := range histories {
			if h.ID == id {
				id, taken = shortName(id), true
			}
		}
	}
	return id
}

// ShortUID tells apart the objects of one addon.
func ShortUID(o *object.Object) string { return object.Digest(o.UID)[:8] }

// Trial is a version that has not been healthy for the grace yet.
type Trial struct {
	// Fallback is the number of the version to go back to. It is 0 until that is recorded.
	Fallback int `json:"fallback,omitempty"`
	// Unapplied counts the changed manifests, until one of them has been applied.
	Unapplied int `json:"unapplied,omitempty"`
	// The time without health or progress is Waited, and that from Since unless it is zero.
	Waited time.Duration `json:"waited,omitempty"`
	Since  time.Time     `json:"since,omitzero"`
	// HealthySince is zero while it is not healthy.
	HealthySince time.Time `json:"healthySince,omitzero"`
	// Best is the furthest that it has come. Rising is further still, and counts if it lasts.
	Best        Progress  `json:"best,omitzero"`
	Rising      Progress  `json:"rising,omitzero"`
	RisingSince time.Time `json:"risingSince,omitzero"`
}

// Progress counts how far a version has come.
type Progress struct {
	Applied int `json:"applied,omitempty"`
	Healthy int `json:"healthy,omitempty"`
	Pods    int `json:"pods,omitempty"`
	Hooks   int `json:"hooks,omitempty"`
}

// Rollback puts an earlier version in the place of the files'.
type Rollback struct {
	To int `json:"to"`
	// From is the digest of the addon's files. The rollback ends when that changes.
	From  string `json:"from"`
	Cause string `json:"cause"`
	// Failed is true once the restored version has had its time, until it is healthy.
	Failed bool `json:"failed,omitempty"`
}

// Restart is one that a workload is due for, since its configuration changed.
type Restart struct {
	// Mark goes on its pod template.
	Mark string `json:"mark"`
	// For names a ConfigMap or Secret that changed.
	For string `json:"for"`
}

// FilesDigest returns the version that an addon's files last had.
func (l *Ledger) FilesDigest(addon string) string {
	record, _ := l.AddonRecord(addon)
	switch h := l.Histories[addon]; {
	case h.Rollback != nil:
		return h.Rollback.From
	case record.Pending != "":
		return record.Pending
	}
	return record.Digest
}
