package model

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/text"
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

// Turn says which of an addon's changes may be made now.
type Turn int

// The turns.
const (
	// Open allows every change.
	Open Turn = iota
	// BeforeHooks allows repairs, and what the pre-hooks may need: the Namespace and the chart's crds/.
	BeforeHooks
	OnlyRepairs
	Frozen
)

// Allows reports whether an item's change may be made now.
func (t Turn) Allows(it *Item) bool {
	switch t {
	case BeforeHooks:
		return !it.NewVersion || it.Part == manifest.Definition || it.Live == nil && it.Kind == object.Namespace
	case OnlyRepairs:
		return !it.NewVersion
	default:
		return t == Open
	}
}

// Begun is true for a change that has been let through, even if it waits for its pre-hooks.
func (t Turn) Begun() bool { return t == Open || t == BeforeHooks }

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

// InProgress is true for an item that does not work yet, and may come to with nobody's help.
func (s *Status) InProgress(w *World) bool {
	if s.Skipped != "" || s.Failure != nil || s.Works() || s.PausedObject || w.Paused(s.From.Addon) || w.Released(s.From.Addon) {
		return false
	}
	return s.Write != nil || s.Live != nil && !s.Health.Healthy
}

// BeingDeleted describes an object that is.
func BeingDeleted(o *object.Object) string {
	if len(o.Finalizers) > 0 {
		return "being deleted; it waits for the finalizer " + text.ListSome(o.Finalizers)
	}
	return "being deleted"
}
