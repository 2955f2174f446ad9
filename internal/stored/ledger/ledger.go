// Package ledger is what a set must remember beyond its objects, and where it is stored.
package ledger

import (
	"encoding/json"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/pkg/report"
)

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

	// Addons is by name. format.go says how the records are stored.
	Addons map[string]Record `json:"-"`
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
	// Restarts is keyed by the ID of a workload.
	Restarts map[string]Restart `json:"restarts,omitempty"`
	// Masters is keyed by host and directory.
	Masters map[string]Master `json:"masters,omitempty"`
	// Keyed is true once a digest in it has been made with the set's key.
	Keyed bool `json:"keyed,omitempty"`
	// Pause is that of the whole set.
	Pause *Pause `json:"-"`
	// Inherited holds the objects of no addon that release --all gave up.
	Inherited *Release `json:"-"`

	// renamed gives the present name for each former one.
	renamed map[string]string
	unknown *unknownFields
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
	// Approved is how earlier releases lifted rules 6 to 8. The migration turns it into Lifted.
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

// AnySuccessors stands for the digest of the present successors, in an entry that has just been migrated.
const AnySuccessors = "*"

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

// Restart is one that a workload is due for, since its configuration changed.
type Restart struct {
	// Mark goes on its pod template.
	Mark string `json:"mark"`
	// For names a ConfigMap or Secret that changed.
	For string `json:"for"`
}

// Master is what one daemon last recorded of its inputs.
type Master struct {
	// Inputs has the key "" for its files and variables, and the name of each secret variable.
	Inputs map[string]Input `json:"inputs"`
	// Since is when the last of them changed.
	Since time.Time `json:"since"`
	// Held is true while it leads with an outdated input, and so keeps the version in force.
	Held bool `json:"held,omitempty"`
}

// Input is the digest of a master's files, or of one of its secrets.
type Input struct {
	Digest manifest.Sealed `json:"digest"`
	State  InputState      `json:"state,omitempty"`
}

// InputState says how an input stands to the set. It is "" for one that the set has not had.
type InputState string

// The states.
const (
	// UpToDate is what the set has, and Outdated what it has moved on from.
	UpToDate InputState = "current"
	Outdated InputState = "outdated"
)
