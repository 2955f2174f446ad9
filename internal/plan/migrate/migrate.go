// Package migrate turns what earlier releases stored into today's form, before the planner or a command sees it.
// No rule knows of an older form. A master that runs an earlier release may write at any time, so each
// step finds out by itself whether it is needed.
package migrate

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Ledger returns the ledger in today's form. A command that has no directory passes no files.
func Ledger(l ledger.Ledger, files *manifest.Desired) ledger.Ledger {
	records := make(map[string]ledger.Record, len(l.Addons))
	for name, record := range l.Addons {
		records[name] = withInForce(withChart(record))
	}
	if files != nil {
		for _, a := range files.Addons {
			record, found := records[a.Name]
			if !found {
				// There was room for its digest only.
				record = l.ShortRecord(a.Name)
			}
			if found || !record.Target.IsZero() {
				records[a.Name] = resealed(record, a)
			}
		}
		l.Keyed = l.Keyed || files.Keyed && files.NeedsKey()
	}
	l = l.WithAddons(records)
	l.Stale = staleEntries(l, files)
	return l
}

// withChart finds the release and whether it is installed, which the second release does not record.
func withChart(r ledger.Record) ledger.Record {
	hooksDone := r.Hooks.Phase == ledger.HooksDone
	if namespace, release, found := strings.Cut(r.Removal.Release, "/"); found && r.Chart == nil && !r.Target.IsZero() {
		replaced := r.Hooks.Upgrade || r.Hooks.Phase == "" && r.History != nil
		r.Chart = &ledger.Chart{Release: release, Namespace: namespace, Installed: replaced || !r.Partial}
	}
	if r.Chart != nil && !r.Chart.Installed && hooksDone && r.Absence == "" {
		r.Chart = new(*r.Chart)
		r.Chart.Installed = true
	}
	return r
}

// withInForce gives a digest of its own to the version that is live during pre-hooks which the second release began.
func withInForce(r ledger.Record) ledger.Record {
	if r.Hooks.Phase == ledger.PreHooks && r.InForce == r.Hooks.Version.Objects {
		r.InForce = object.Digest("before", r.InForce)
	}
	return r
}

// resealed replaces the digests that the first release made of a Secret's plain values.
func resealed(r ledger.Record, a *manifest.Addon) ledger.Record {
	if a.UnsealedDigest == "" {
		return r
	}
	for _, version := range []*manifest.Version{&r.Files, &r.Target} {
		if version.Objects == a.UnsealedDigest {
			*version = a.Version
		}
	}
	if r.InForce == a.UnsealedDigest {
		r.InForce = a.Version.Objects
	}
	return r
}

func staleEntries(l ledger.Ledger, files *manifest.Desired) map[string]ledger.Stale {
	entries := maps.Clone(l.Stale)
	unchanged := sync.OnceValue(func() bool {
		return !slices.ContainsFunc(files.Addons, func(a *manifest.Addon) bool { return !l.Addons[a.Name].Files.Same(a.Version) })
	})
	for uid, entry := range entries {
		if entry.Approved {
			entry.Approved, entry.Lifted = false, sets.List(sets.New(hold.Routine()...).Insert(entry.Lifted...))
		}
		if firstRelease := entry.StaleSince.IsZero() && !entry.Since.IsZero(); firstRelease {
			entry.Holds = holdsByRule[entry.Rule]
			if files != nil {
				entry = withTodaysGrace(entry, unchanged())
			}
		}
		entries[uid] = entry
	}
	return entries
}

// holdsByRule is for the first release, which recorded only the rule.
var holdsByRule = map[int][]report.HoldKind{
	report.RuleGrace: {report.HoldGrace}, report.RuleSuccessors: {report.HoldSuccessor}, report.RuleMassDeletion: {report.HoldMass},
}

// withTodaysGrace takes an entry of the first release, which counted other objects as successors, and let the clock run on behind a hold.
func withTodaysGrace(entry ledger.Stale, filesUnchanged bool) ledger.Stale {
	entry.StaleSince = entry.Since
	if entry.Rule != 0 && entry.Rule != report.RuleGrace {
		entry.Since = time.Time{}
	}
	if filesUnchanged {
		entry.Successors = ledger.AnySuccessors
	}
	return entry
}

// Namespace finds the default namespace of a ledger of the first release, which did not record it, by the
// addons' digests. bind returns the desired objects for a namespace.
func Namespace(l ledger.Ledger, suggested string, bind func(namespace string) *manifest.Desired) string {
	if l.Namespace != "" || len(l.Addons) == 0 || bind(suggested).DefaultNamespace == "" {
		return l.Namespace
	}
	best, most := suggested, -1
	for _, namespace := range slices.Concat([]string{suggested}, l.Namespaces) {
		unchanged := 0
		for _, a := range bind(namespace).Addons {
			if record := resealed(l.Addons[a.Name], a); record.Target.Same(a.Version) || record.Files.Same(a.Version) {
				unchanged++
			}
		}
		if unchanged > most {
			best, most = namespace, unchanged
		}
		if unchanged == len(l.Addons) {
			break
		}
	}
	return best
}
