// Package model holds the values that the planner's steps take and return.
package model

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Options are the user's options.
type Options struct {
	Set string
	// Namespace is for manifests that name none. With KeepNamespace, it is only for a set that has none yet.
	Namespace     string
	KeepNamespace bool

	Adopt  bool
	Serial bool

	Prune          bool
	PruneInherited bool
	AllowEmpty     bool
	Whitelist      []string
	Grace          time.Duration
	LimitPercent   int

	// Rollback undoes a change that goes HealthTimeout with neither health nor progress.
	Rollback      bool
	HealthTimeout time.Duration

	// Explain asks for the pods of every unhealthy workload, not only of those that a decision needs.
	Explain bool
	// CommandFlags follow each command that the report suggests.
	CommandFlags string
}

// World is the settings, the files and the cluster at one moment. No step changes it.
type World struct {
	Options
	Snapshot
	Now     time.Time
	Desired *manifest.Desired
	// Whitelisted holds the kinds that Options.Whitelist stands for on this server.
	Whitelisted sets.Set[object.Kind]
	// WhitelistedFor holds those that an Addon document adds for its addon.
	WhitelistedFor map[string]sets.Set[object.Kind]
	Ledger         ledger.State
	// Facts answers the needs of the previous plan.
	Facts Facts
	// Copies holds by addon what is stored of the version in force.
	Copies map[string][]*applied.Copy
	// CopiesUnread is true while those could not be read, but may yet be.
	CopiesUnread bool
	// Outage is the last time for which the server did not answer.
	Outage Outage
	// Hide masks the secrets in a text that is to be stored. It may be nil.
	Hide func(string) string
}

// Outage is a span of time. From is zero if its start is not known.
type Outage struct{ From, Until time.Time }

// Scope says where to look for a set's objects.
type Scope struct {
	Desired *manifest.Desired
	// Selectors together find every object that the set may own.
	Selectors []string
	// Kinds and Namespaces add to those of the manifests.
	Kinds      []object.Kind
	Namespaces []string
	// Unmarked lists the IDs of objects that no label finds.
	Unmarked []string
	// LookUpMissing asks for each object that no list found. A writer learns the same by trying to create it.
	LookUpMissing bool
}

// Snapshot is what was found in a Scope.
type Snapshot struct {
	Live map[object.Key]*object.Object
	// Unread says why a manifest's object could not be looked for. It is never taken for absent.
	Unread map[object.Key]error
	// UnreadKinds holds the kinds whose list failed, so that Live may be out of date.
	UnreadKinds map[object.Kind]error
	// DeletedJobs holds Jobs as they were when they went.
	DeletedJobs map[object.Key]object.Deletion
	// Warnings say what could not be looked at.
	Warnings []string
}

// UnreadWorkloads returns the error of a failed list of any kind of workload, or nil.
func (s Snapshot) UnreadWorkloads() (err error) {
	for _, kind := range object.WorkloadKinds {
		err = cmp.Or(err, s.UnreadKinds[kind])
	}
	return err
}

// Whitelists reports whether an addon's objects of a kind may be pruned.
func (w *World) Whitelists(addon string, kind object.Kind) bool {
	return w.Whitelisted.Has(kind) || w.WhitelistedFor[addon].Has(kind) || w.WhitelistedFor[w.Ledger.NameOf(addon)].Has(kind)
}

// Foreign reports whether a live object is another set's, or nobody's and not to be adopted.
func (w *World) Foreign(live *object.Object) bool {
	owner := live.Set()
	return owner != w.Set && (owner != "" || w.Set != object.DefaultSet && !w.Adopt)
}

// OtherRelease says why a chart may not take a live object over, or is "". It would give another
// release's objects new names or passwords.
func (w *World) OtherRelease(entry *manifest.Entry, live *object.Object) string {
	if entry.Part != manifest.Template || live.Set() != "" {
		return ""
	}
	theirs, ours := live.HelmRelease(), w.Desired.AddonByName[entry.From.Addon].Release.String()
	if theirs == "" || theirs == ours {
		return ""
	}
	return fmt.Sprintf("belongs to the Helm release %s, and the Addon document names %s; correct its release and namespace, or remove the object's %s annotations",
		theirs, ours, object.HelmPrefix+"*")
}

// RollsBack reports whether a failed change of an addon is undone.
func (w *World) RollsBack(a *manifest.Addon) bool { return ptr.Deref(a.Rollback, w.Rollback) }

// LacksVersion is true for an addon that is rolled back to a version that cannot be read.
func (w *World) LacksVersion(addon string) bool {
	if w.Desired == nil || w.Ledger.Addons[w.Ledger.NameOf(addon)].Rollback == nil {
		return false
	}
	a := w.Desired.AddonByName[w.Ledger.NameOf(addon)]
	return a != nil && a.Restored != nil && a.Restored.Err != nil
}

// Paused reports whether an addon is left alone.
func (w *World) Paused(addon string) bool { return w.Ledger.Paused(addon) || w.LacksVersion(addon) }

// Released reports whether the set has given an addon up.
func (w *World) Released(addon string) bool { return w.Ledger.Released(addon) }

// Changed reports whether an addon has other objects than were last let through.
func (w *World) Changed(a *manifest.Addon) bool {
	return w.Ledger.Addons[a.Name].Target.Objects != a.Version.Objects || w.Ledger.Addons[a.Name].Absence != ""
}

// steadyAfter outlasts the moment for which a crash-looping pod is Ready. A shorter grace shortens it.
const steadyAfter = 5 * time.Second

// SteadyAt is when a pod that has only just become Ready can be trusted, or else zero.
func (w *World) SteadyAt(pod *object.Object) time.Time {
	since := pod.Placement.ReadySince
	at := since.Add(min(steadyAfter, w.Grace))
	// A time far in the future was set by a node's wrong clock.
	if w.Grace == 0 || !at.After(w.Now) || since.After(w.Now.Add(steadyAfter)) {
		return time.Time{}
	}
	return at
}

// AvailableAt is when a Ready pod will have been so for its controller's minReadySeconds, or else zero.
func (w *World) AvailableAt(pod *object.Object, minReady time.Duration) time.Time {
	if minReady == 0 {
		return time.Time{}
	}
	since := pod.Placement.ReadySince
	// The creation time is the server's, and stands in for that of a node whose clock is wrong.
	if since.Before(pod.Created) || since.After(w.Now.Add(steadyAfter)) {
		since = pod.Created
	}
	if at := since.Add(minReady); at.After(w.Now) {
		return at
	}
	return time.Time{}
}

// Earliest returns the earliest of some times. A zero time stands for never.
func Earliest(times ...time.Time) time.Time {
	var earliest time.Time
	for _, at := range times {
		if !at.IsZero() && (earliest.IsZero() || at.Before(earliest)) {
			earliest = at
		}
	}
	return earliest
}
