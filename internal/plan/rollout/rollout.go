// Package rollout decides which addons may change now.
package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hooks"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Order is the rollout at one moment.
type Order struct {
	Turns map[string]Turn
	// Postponed is true when a change waits for another addon.
	Postponed bool
	// Stopped is true when that is because a serial rollout has stopped.
	Stopped bool
}

// Turn is one addon's place in the rollout.
type Turn struct {
	// Record is the addon's entry in the next ledger.
	Record ledger.Addon
	// WaitsFor says why its change is held back, if approve could let it through.
	WaitsFor string

	allowed allowance
}

type allowance int

const (
	everything allowance = iota
	onlyRepairs
	nothing
)

// Allows reports whether the change of one of the addon's items may be made now.
func (t Turn) Allows(it *model.Item) bool {
	return t.allowed == everything || t.allowed == onlyRepairs && !it.NewVersion
}

// Open reports whether the addon may change.
func (t Turn) Open() bool { return t.allowed == everything }

// progress is what tells whether an addon works.
type progress struct {
	model.Healths
	runs hooks.Runs
}

// Decide gives each addon its turn. predecessors holds the stale workloads that each addon succeeds.
func Decide(w *model.World, items model.Items, itemHealths model.Healths, runs hooks.Runs, predecessors map[string][]*object.Object) Order {
	healths := progress{itemHealths, runs}
	order := Order{Turns: make(map[string]Turn, len(items.Addons))}
	byName := make(map[string]model.AddonItems, len(items.Addons))
	// stoppedAt is the addon that a serial rollout has changed, and that has not been healthy since.
	stoppedAt := ""
	for _, a := range items.Addons {
		byName[a.Name] = a
		if stoppedAt == "" && unproven(w, a, healths) {
			stoppedAt = a.Name
		}
	}
	for _, a := range items.Addons {
		record := w.Ledger.Addons[a.Name]
		record.Unproven, record.Pending, record.Held = unproven(w, a, healths), "", false
		if record.Approved != a.Digest {
			record.Approved = ""
		}
		changes := record.Digest != a.Digest && (!runs[a.Name].Over() || slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.NewVersion }))

		var turn Turn
		switch {
		case w.Paused(a.Name) || w.Released(a.Name):
			turn.allowed = nothing
		case a.Restored != nil:
			// The way back waits for nobody.
		case changes && a.Fault != nil:
			turn.allowed = onlyRepairs
		case changes && record.Approved == "" && !record.Unproven:
			if turn.WaitsFor = waitsForDependency(w, a, byName, healths); turn.WaitsFor == "" {
				turn.WaitsFor = waitsForSerial(w, stoppedAt)
				order.Stopped = order.Stopped || turn.WaitsFor != ""
			}
			if turn.WaitsFor != "" {
				turn.allowed, record.Held, order.Postponed = onlyRepairs, true, true
			}
		}

		if turn.allowed == everything {
			if changes && w.Serial && wasHealthy(a, healths, predecessors[a.Name]) {
				record.Unproven, stoppedAt = true, cmp.Or(stoppedAt, a.Name)
			}
			if record.Digest == "" {
				record.Installed = w.Desired.Directory.Revision
			} else if changes {
				record.Installed = ""
			}
			record.Digest, record.Approved = a.Digest, ""
		} else if record.Digest != a.Digest {
			record.Pending = a.Digest
		}
		turn.Record = record
		order.Turns[a.Name] = turn
	}
	return order
}

func unproven(w *model.World, a model.AddonItems, healths progress) bool {
	recorded := a.Restored != nil || w.Ledger.Addons[a.Name].Unproven || w.Ledger.Addons[w.FormerNames[a.Name]].Unproven
	return w.Serial && recorded && !w.Released(a.Name) && (len(a.Items) == 0 || !works(a, healths))
}

func waitsForDependency(w *model.World, a model.AddonItems, byName map[string]model.AddonItems, healths progress) string {
	for _, name := range a.After {
		switch {
		case w.Released(name):
		case byName[name].Restored != nil:
			return fmt.Sprintf("it comes after %s, which is rolled back", name)
		case !works(byName[name], healths):
			return fmt.Sprintf("it comes after %s, which is not healthy", name)
		}
	}
	return ""
}

func waitsForSerial(w *model.World, stoppedAt string) string {
	switch {
	case w.Ledger.Histories[stoppedAt].Rollback != nil:
		return fmt.Sprintf("the rollout is stopped at %s, which is rolled back", stoppedAt)
	case stoppedAt != "":
		return fmt.Sprintf("the rollout is stopped at %s, which has not been healthy since it changed", stoppedAt)
	case w.Serial && w.Ledger.Unreadable != nil:
		return fmt.Sprintf("the rollout is stopped while %v", w.Ledger.Unreadable)
	}
	return ""
}

// works ignores skipped manifests, unless the addon has no others.
func works(a model.AddonItems, healths progress) bool {
	applied := 0
	for _, it := range a.Items {
		if it.Skipped != "" {
			continue
		}
		if !it.Current || !healths.Of(it).Healthy {
			return false
		}
		applied++
	}
	return !a.Unreadable && a.Restored == nil && healths.runs[a.Name].Over() && (applied > 0 || len(a.Items) == 0)
}

// wasHealthy is false for a first install, and for an addon that is unhealthy before we change it.
// Neither may stop a rollout: it may be waiting for an addon that comes later.
func wasHealthy(a model.AddonItems, healths progress, predecessors []*object.Object) bool {
	existed := len(predecessors) > 0
	for _, it := range a.Items {
		if it.Live == nil || it.Skipped != "" {
			continue
		}
		if !healths.Of(it).Healthy {
			return false
		}
		existed = existed || it.Kind != object.Namespace
	}
	return existed && !slices.ContainsFunc(predecessors, func(o *object.Object) bool { return !o.Health.Healthy })
}
