// Package ledger is what a set must remember beyond its objects, and where it is stored.
package ledger

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Version is the format that this release writes.
const Version = 1

// WholeSet is the key of a pause or a release that is no single addon's.
const WholeSet = "*"

// Ledger is a stored format: fields may be added, but none renamed or given a new meaning.
// Its maps are shared between copies, so replace a map instead of changing it.
//
// Fields that a later release added survive Decode and Encode, at the top level and in every
// entry whose key remains. So make the next ledger from a copy of the last one.
type Ledger struct {
	Version int `json:"version"`
	// Path is the directory that was last applied.
	Path string `json:"path,omitempty"`
	// Namespace is given to manifests that name none.
	Namespace string `json:"namespace,omitempty"`
	// Guarded is true while only a directory argument with no --set has used the default set.
	Guarded bool `json:"guarded,omitempty"`
	// Revision is the highest that was applied.
	Revision manifest.Revision `json:"revision,omitempty"`
	// Offer is a standby's higher revision, for which the leader gives way.
	Offer manifest.Revision `json:"offer,omitempty"`

	// Kinds and Namespaces tell where the set's objects may be.
	Kinds      []string `json:"kinds,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
	// Unmarked lists the IDs of objects that manifests name and that no label finds.
	Unmarked []string `json:"unmarked,omitempty"`
	// Accepted lists the fingerprints of differences that the server itself made.
	Accepted []string `json:"accepted,omitempty"`

	Addons map[string]Addon `json:"addons,omitempty"`
	// AddonDigests stands in for Addons when those are too many. It is keyed by a digest of the name.
	AddonDigests map[string]string `json:"addonDigests,omitempty"`
	// Stale is keyed by UID, so that an object made anew starts a new grace.
	Stale map[string]Stale `json:"stale,omitempty"`
	// MassPruned counts the objects of a mass deletion that were approved and are gone, while the rest are held.
	MassPruned int `json:"massPruned,omitempty"`
	// Arrivals, Changes and Jobs are keyed by object ID.
	Arrivals map[string]Arrival `json:"arrivals,omitempty"`
	Changes  map[string]Change  `json:"changes,omitempty"`
	Jobs     map[string]Job     `json:"jobs,omitempty"`
	// NodeRollouts is keyed by the ID of a DaemonSet that is in a handover or a roll.
	NodeRollouts map[string]NodeRollout `json:"nodeRollouts,omitempty"`
	// Hooks and Removals are keyed by addon.
	Hooks    map[string]HookRun `json:"hooks,omitempty"`
	Removals map[string]Removal `json:"removals,omitempty"`
	// Memories gives by ID the addon of each chart that has a memory.
	Memories map[string]string `json:"memories,omitempty"`
	// Keyed is true once a digest in it has been made with the set's key.
	Keyed bool `json:"keyed,omitempty"`
	// Histories is keyed by addon, and Restarts by the ID of a workload.
	Histories map[string]History `json:"histories,omitempty"`
	Restarts  map[string]Restart `json:"restarts,omitempty"`

	Pauses   map[string]Pause   `json:"pauses,omitempty"`
	Released map[string]Release `json:"released,omitempty"`

	unknown *unknownFields
}

// Addon is an addon's place in the rollout.
type Addon struct {
	// Digest is the version that was last let through.
	Digest string `json:"digest,omitempty"`
	// Unproven is true when a serial rollout changed it and it has not been healthy since.
	Unproven bool `json:"unproven,omitempty"`
	// Pending is a newer version in the directory. Held is true when approve can let it through.
	Pending string `json:"pending,omitempty"`
	Held    bool   `json:"held,omitempty"`
	// Approved is the version that a person let through.
	Approved string `json:"approved,omitempty"`
	// Partial is true while some of the version that was let through could not be applied.
	Partial bool `json:"partial,omitempty"`
	// Installed is the directory's revision at the addon's first install, until it changes.
	Installed manifest.Revision `json:"installed,omitempty"`
}

// Stale is what is remembered of one stale object.
type Stale struct {
	// Since is the start of its grace. It is zero while another rule holds the object.
	Since  time.Time `json:"since,omitzero"`
	Object string    `json:"object"`
	Addon  string    `json:"addon,omitempty"`
	// Rule is the prune rule that holds it, or 0.
	Rule int `json:"rule,omitempty"`
	// Successors is a digest of their manifests. The grace and an approval end when it changes.
	Successors string `json:"successors,omitempty"`
	// Approved lifts rules 6 to 8.
	Approved bool `json:"approved,omitempty"`

	// StaleSince is when it began to pass rules 1 to 5. The first release wrote only Since.
	StaleSince time.Time `json:"staleSince,omitzero"`
	// ReplacedBy holds the IDs of the last manifests that came in its place.
	ReplacedBy []string `json:"replacedBy,omitempty"`
	// ReplacedIn is their addon, if that is not its own.
	ReplacedIn string `json:"replacedIn,omitempty"`
	// ReplacedUntil is when they left the directory with no other in their place, or zero.
	ReplacedUntil time.Time `json:"replacedUntil,omitzero"`
	// FollowedBy holds the IDs of the last newer successors of one that has no replacement.
	FollowedBy []string `json:"followedBy,omitempty"`
	// Holds are those that approve can lift now, and Lifted those that it has.
	Holds  []report.HoldKind `json:"holds,omitempty"`
	Lifted []report.HoldKind `json:"lifted,omitempty"`
	// Serving is true for a held workload that has Ready pods.
	Serving bool `json:"serving,omitempty"`
}

// Arrival dates a manifest that joined a set which already had others.
type Arrival struct {
	// At is in Unix milliseconds. Manifests that came together have the same.
	At int64 `json:"at"`
	// Replaced is the UID of the first object that it came in place of.
	Replaced string `json:"replaced,omitempty"`
}

// Change is a change of one object that may cut off what the old version served.
type Change struct {
	Addon string `json:"addon"`
	// Digest is the manifest's. An approval ends when it changes.
	Digest string `json:"digest"`
	// Hold is what approve can lift now, or "".
	Hold     report.HoldKind `json:"hold,omitempty"`
	Approved bool            `json:"approved,omitempty"`
	// Nodes is how many a DaemonSet wanted before.
	Nodes int `json:"nodes,omitempty"`
	// Routes are a Service's earlier ways to pods that still exist, newest first.
	Routes []Route `json:"routes,omitempty"`
	// KeptFor holds the IDs of the workloads whose pods a traffic hold is for.
	KeptFor []string `json:"keptFor,omitempty"`
}

// Route is a Service's selector with its ports.
type Route struct {
	Selector map[string]string `json:"selector"`
	Ports    json.RawMessage   `json:"ports,omitempty"`
}

// ChangeOf returns what is remembered of a change to this version of a manifest.
func (l *Ledger) ChangeOf(entry *manifest.Entry) Change {
	last := l.Changes[entry.ID()]
	return Change{
		Addon: entry.From.Addon, Digest: entry.Digest, Approved: last.Approved && last.Digest == entry.Digest,
		Nodes: last.Nodes, Routes: last.Routes,
	}
}

// NodeRollout tells on which nodes a new pod may fail without stopping a handover or a roll.
type NodeRollout struct {
	// Unserved lists, in order, nodes that had no Ready pod before and have none yet.
	Unserved []string `json:"unserved,omitempty"`
	// NewestNode is the creation time of the newest node that may have been served.
	NewestNode time.Time `json:"newestNode,omitzero"`
}

// Job is the last run of a Job that deletes itself.
type Job struct {
	Digest  string     `json:"digest"`
	Outcome JobOutcome `json:"outcome"`
}

// JobOutcome is how far a Job was seen to get.
type JobOutcome string

// The outcomes.
const (
	JobStarted  JobOutcome = "started"
	JobComplete JobOutcome = "complete"
	JobFailed   JobOutcome = "failed"
)

// Pause is a person's order to change nothing.
type Pause struct {
	By     string    `json:"by"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
}

// Release is an addon that the set has given up.
type Release struct {
	// Digest is the addon's version then. Another version ends the release.
	Digest string `json:"digest,omitempty"`
	// UIDs are its objects, which must not be inherited.
	UIDs []string `json:"uids,omitempty"`
}

// PauseOf returns the pause that covers an addon.
func (l *Ledger) PauseOf(addon string) (Pause, bool) {
	if pause, paused := l.Pauses[WholeSet]; paused {
		return pause, true
	}
	pause, paused := l.Pauses[addon]
	return pause, paused
}

// Encode is deterministic, so that equal ledgers need no write.
func (l *Ledger) Encode() string {
	stamped := *l
	stamped.Version = Version
	data, _ := json.Marshal(stamped)
	return string(l.unknown.addTo(data))
}

// Decode returns what it could read even with an error, so that pauses still hold.
func Decode(text string) (Ledger, error) {
	var l Ledger
	err := json.Unmarshal([]byte(text), &l)
	// What this release would write as it stands has nothing unknown, and needs no second parse.
	if l.Encode() != text {
		l.unknown = findUnknown(reflect.TypeFor[Ledger](), []byte(text))
	}
	switch {
	case l.Version > Version:
		return l, fmt.Errorf("it has format %d, and this release reads up to %d", l.Version, Version)
	case err != nil:
		return l, fmt.Errorf("it is corrupt: %w", err)
	case l.Version < 1:
		return l, errors.New("it is corrupt: it has no version")
	}
	return l, nil
}
