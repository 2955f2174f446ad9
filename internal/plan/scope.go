package plan

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Selectors returns the label selectors that together find every object that a set may own.
// The first finds those that it has marked.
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

// selected reports whether one of the set's Selectors finds the object.
func selected(set string, o *object.Object) bool {
	if label := o.LabelledSet(); label != "" {
		return label == set
	}
	return set == object.DefaultSet && o.Mode() != object.NoMode
}

// Target is what a set concerns itself with on one server.
type Target struct {
	model.Scope
	Whitelisted sets.Set[object.Kind]
	// WhitelistedFor is by addon.
	WhitelistedFor map[string]sets.Set[object.Kind]
	Warnings       []string
}

// FindTarget decides what to read before a plan, and which kinds may be pruned.
func FindTarget(options model.Options, desired *manifest.Desired, l ledger.Ledger, served *catalog.Catalog) Target {
	applied := object.ParseKinds(l.Kinds)
	for _, kind := range desired.Kinds {
		if !slices.Contains(applied, kind) {
			applied = append(applied, kind)
		}
	}
	whitelisted, warnings := prune.ResolveWhitelist(options.Whitelist, served, applied)
	for _, kind := range applied {
		if _, found := served.Preferred(kind); !found && served.GroupFailed(kind.Group) {
			warnings = append(warnings, fmt.Sprintf("discovery of %s failed, so no %s is looked at", kind.Group, kind.Kind))
		}
	}
	kinds := slices.Concat(applied, whitelisted.UnsortedList())
	whitelistedFor, own := map[string]sets.Set[object.Kind]{}, ownWhitelists(desired, l)
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if manifest.CheckWhitelist(own[name]) == nil {
			added, unknown := prune.ResolveWhitelist(own[name], served, applied)
			whitelistedFor[name] = added
			for _, warning := range unknown {
				warnings = append(warnings, name+": "+warning)
			}
		}
	}
	if options.Set == object.DefaultSet {
		kinds = append(kinds, prune.DefaultKinds...)
	}
	return Target{
		Scope:       model.Scope{Desired: desired, Selectors: Selectors(options.Set), Kinds: kinds, Namespaces: l.Namespaces, Unmarked: l.Unmarked},
		Whitelisted: whitelisted, WhitelistedFor: whitelistedFor, Warnings: warnings,
	}
}

// ownWhitelists returns by addon the entries that its Addon document adds, or added.
func ownWhitelists(desired *manifest.Desired, l ledger.Ledger) map[string][]string {
	own := map[string][]string{}
	for name := range l.Addons {
		if entries := l.Addons[name].Removal.Prune; len(entries) > 0 && desired.AddonByName[name] == nil {
			own[name] = entries
		}
	}
	for _, a := range desired.Addons {
		if entries := addon.RemovalOf(desired, a, l.Addons[a.Name].Removal).Prune; len(entries) > 0 {
			own[a.Name] = entries
		}
	}
	return own
}

// NeedsDiscovery is true while a kind that the set uses is not known to be served.
func NeedsDiscovery(desired *manifest.Desired, l ledger.Ledger, served *catalog.Catalog) bool {
	return slices.ContainsFunc(desired.WithHooks(), func(entry *manifest.Entry) bool { return entry.Unserved }) ||
		slices.ContainsFunc(object.ParseKinds(l.Kinds), func(kind object.Kind) bool { return served.GroupFailed(kind.Group) })
}
