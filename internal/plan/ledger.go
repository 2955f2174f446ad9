package plan

import (
	"maps"
	"slices"

	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
)

// maxAccepted keeps the ledger within a ConfigMap's size. Beyond it, a new process makes one
// needless write for each object.
const maxAccepted = 15_000

// endReleases takes back the released addons whose files have changed.
func (p *planner) endReleases() {
	kept := map[string]ledger.Release{}
	p.released = map[string]bool{}
	for name, release := range p.Ledger.Released {
		a := p.Desired.AddonByName[name]
		if a != nil && len(a.Entries) > 0 && !a.Unreadable && !a.HasBlankFile && a.Digest != release.Digest {
			continue
		}
		kept[name] = release
		for _, uid := range release.UIDs {
			p.released[uid] = true
		}
	}
	p.plan.Ledger.Released = kept
}

// Selectors returns the label selectors that together find every object that a set may own.
func Selectors(set string) []string {
	if set != object.DefaultSet {
		return []string{object.SetLabel + "=" + set}
	}
	return []string{
		object.SetLabel + "=" + set,
		"!" + object.SetLabel + "," + object.ModeLabel,
		"!" + object.SetLabel + ",!" + object.ModeLabel + "," + object.ClusterServiceLabel + "=true",
	}
}

// Selected reports whether one of the set's Selectors finds the object.
func Selected(set string, o *object.Object) bool {
	if label := o.LabelledSet(); label != "" {
		return label == set
	}
	return set == object.DefaultSet && o.Mode() != object.NoMode
}

func (p *planner) updateLedger() {
	next := &p.plan.Ledger
	namespaces, unmarked, accepted := map[string]bool{}, map[string]bool{}, map[string]bool{}
	next.Addons, next.Jobs, next.Stale = map[string]ledger.Addon{}, map[string]ledger.Job{}, map[string]ledger.Stale{}
	// What could not be seen this time is not forgotten.
	if len(p.Desired.Directory.Problems) > 0 || len(p.Desired.Directory.Blank) > 0 || len(p.Unread) > 0 || len(p.UnreadKinds) > 0 || p.isEmpty() {
		namespaces, unmarked, accepted = setOf(p.Ledger.Namespaces), setOf(p.Ledger.Unmarked), setOf(p.Ledger.Accepted)
		maps.Copy(next.Addons, p.Ledger.Addons)
		maps.Copy(next.Jobs, p.Ledger.Jobs)
	}
	for _, a := range p.addons {
		next.Addons[a.Name] = a.record
	}
	for _, it := range p.items {
		if it.Kind == object.Job {
			p.recordJob(it)
		}
		if !it.Usable() || it.addon.released {
			continue
		}
		if it.live != nil && it.action == nil && !Selected(p.Set, it.live) {
			unmarked[it.ID()] = true
		}
		if it.fingerprint != "" && len(accepted) < maxAccepted {
			accepted[it.fingerprint] = true
		}
	}
	for _, s := range p.stale {
		namespaces[s.Namespace] = true
		if s.clock.Rule = s.rule; !s.clock.Since.IsZero() {
			next.Stale[s.UID] = s.clock
		}
	}
	maps.Copy(namespaces, p.Desired.Namespaces)
	kindNames := setOf(p.Ledger.Kinds)
	for _, kind := range p.Desired.Kinds {
		kindNames[kind.String()] = true
	}
	next.Kinds, next.Namespaces, next.Unmarked, next.Accepted = sorted(kindNames), sorted(namespaces), sorted(unmarked), sorted(accepted)
}

func sorted(set map[string]bool) []string {
	delete(set, "")
	return slices.Sorted(maps.Keys(set))
}
