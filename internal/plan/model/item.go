package model

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Item is a manifest compared with its live object.
type Item struct {
	*manifest.Entry
	// Index is its place in Items.All, and in every list that has an element for each item.
	Index int
	// Live is nil when the object does not exist.
	Live *object.Object

	// Current is true when the cluster has what the manifest asks, as far as that is our business.
	Current bool
	// Managed is true when we may write to the live object.
	Managed bool
	// PausedObject is true for a live object with the paused annotation, or that still belongs to another, paused addon.
	PausedObject bool
	// Autoscaled is true when its replicas are left to an autoscaler.
	Autoscaled bool
	// JobDone is true for a Job that completed and then deleted itself.
	JobDone bool

	// Change would bring the object up to date. Order or backoff may yet put it off.
	Change *Action
	// NewVersion is true when Change does more than repair the object.
	NewVersion bool
	// Blocked says why no Change can.
	Blocked *Failure

	// Dropped lists the fields that the server did not keep.
	Dropped []string
	// ProbeAt is when to ask the server about them again.
	ProbeAt time.Time
	// Fingerprint stands for the differences that the server made, which are accepted.
	Fingerprint string
}

// Failure says why a manifest is not applied.
type Failure struct {
	manifest.Problem
	// Transient is true when it may end with nobody's help.
	Transient bool
	// Retried is true when we will try again.
	Retried bool
}

// AddonItems is an addon with its items.
type AddonItems struct {
	*manifest.Addon
	Items []*Item
}

// Items is every manifest of the directory, in the order of a serial rollout.
type Items struct {
	All    []*Item
	Addons []AddonItems
}

// With returns the items with some replaced, by their index.
func (items Items) With(replaced map[int]*Item) Items {
	if len(replaced) == 0 {
		return items
	}
	next := Items{All: slices.Clone(items.All), Addons: slices.Clone(items.Addons)}
	for index, it := range replaced {
		next.All[index] = it
	}
	start := 0
	for i, addon := range next.Addons {
		next.Addons[i].Items = next.All[start : start+len(addon.Items)]
		start += len(addon.Items)
	}
	return next
}

// Healths holds the health of each item.
type Healths []object.Health

// Of returns one item's health.
func (h Healths) Of(it *Item) object.Health { return h[it.Index] }

// Hold is a change that waits for a person, or for the new version to serve.
type Hold struct {
	*Item
	Kind   report.HoldKind
	Reason string
	// Unhealthy is true when the object does not do its job meanwhile.
	Unhealthy bool
}

// Status is an item once its health is known and its write decided.
type Status struct {
	*Item
	Health object.Health
	// Write is the item's Change, unless that is put off.
	Write *Action
	// Failure is Blocked, or the last error of a write that is backing off.
	Failure *Failure
	// Waiting is true when its addon's change waits for another addon.
	Waiting bool
	// Blockers are stale Services that hold its address or node port, if nothing else is known to be wrong with it.
	Blockers []*object.Object
}

// Works reports whether the manifest is in force and its object healthy.
func (s *Status) Works() bool { return s.Current && s.Failure == nil && s.Health.Healthy }

// Statuses holds the status of each item.
type Statuses []Status

// Of returns one item's status.
func (s Statuses) Of(it *Item) *Status { return &s[it.Index] }
