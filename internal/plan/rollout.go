package plan

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
)

// addon is one addon's items and its place in the rollout.
type addon struct {
	*manifest.Addon
	items []*item
	// predecessors are the stale objects that were its own or that its workloads succeed.
	predecessors     []*stale
	paused, released bool

	record ledger.Addon
	// waiting says why its change is held back.
	waiting string
}

// works ignores skipped manifests, unless the addon has no others.
func (a *addon) works() bool {
	applied := 0
	for _, it := range a.items {
		if it.Skipped == "" {
			if applied++; !it.works() {
				return false
			}
		}
	}
	return !a.Unreadable && (applied > 0 || len(a.items) == 0)
}

// workedBefore is false for a first install and for an addon that is sick before we change it.
// Neither may stop a rollout: it may be waiting for an addon that comes later.
func (a *addon) workedBefore() bool {
	existed := false
	for _, it := range a.items {
		if it.live != nil && it.Skipped == "" {
			if existed = existed || it.Kind != object.Namespace; !it.health.Healthy {
				return false
			}
		}
	}
	for _, s := range a.predecessors {
		if existed = true; !s.Health.Healthy {
			return false
		}
	}
	return existed
}

// gateRollout decides which addons may change now, and takes the others' actions away.
func (p *planner) gateRollout() {
	var unproven *addon
	for _, a := range p.addons {
		a.record = p.Ledger.Addons[a.Name]
		a.record.Unproven = a.record.Unproven && p.Serial && !a.released && (!a.works() || len(a.items) == 0)
		if a.record.Unproven && unproven == nil {
			unproven = a
		}
	}
	for _, a := range p.addons {
		isNew := a.record.Digest != a.Digest
		changes := isNew && slices.ContainsFunc(a.items, func(it *item) bool { return it.changes })
		approved := a.record.Approved == a.Digest
		a.record.Pending, a.record.Held = "", false
		if !approved {
			a.record.Approved = ""
		}
		switch {
		case a.paused || a.released:
			a.withhold(func(*item) bool { return true })
			continue
		case !changes:
		case a.Fault != nil:
			a.withhold(func(it *item) bool { return it.changes })
			continue
		case approved || a.record.Unproven:
		default:
			if a.waiting = p.gate(a, unproven); a.waiting != "" {
				a.withhold(func(it *item) bool { return it.changes })
				a.record.Held, p.plan.Postponed = true, true
				continue
			}
		}
		if changes && p.Serial && a.workedBefore() {
			if a.record.Unproven = true; unproven == nil {
				unproven = a
			}
		}
		a.record.Digest, a.record.Approved = a.Digest, ""
	}
}

func (a *addon) withhold(held func(*item) bool) {
	if a.record.Digest != a.Digest {
		a.record.Pending = a.Digest
	}
	for _, it := range a.items {
		if held(it) {
			it.action = nil
		}
	}
}

// gate says what an addon's change must wait for, or "".
func (p *planner) gate(a, unproven *addon) string {
	for _, name := range a.After {
		if other := p.addonOf[name]; !other.released && !other.works() {
			return fmt.Sprintf("it comes after %s, which is not healthy", name)
		}
	}
	switch {
	case unproven != nil:
		p.plan.Held = true
		return fmt.Sprintf("the rollout is stopped at %s, which has not been healthy since it changed", unproven.Name)
	case p.Serial && p.LedgerFault != "":
		p.plan.Held = true
		return "the rollout is stopped while " + p.LedgerFault
	}
	return ""
}
