package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// What an addon's files say of its removal must outlive them.

// deleteHookWarning is how long after an addon's removal its delete hook is warned of.
const deleteHookWarning = time.Hour

// Removals returns what the directory says of each addon's removal, and what is remembered of the others.
func Removals(desired *manifest.Desired, remembered map[string]ledger.Removal) map[string]ledger.Removal {
	removals := make(map[string]ledger.Removal, len(remembered))
	maps.Copy(removals, remembered)
	for _, a := range desired.Addons {
		next, last := removalOf(a), remembered[a.Name]
		switch {
		case !a.Whole() || a.Restored != nil:
		case a.Release == nil && last.Release != "" || desired.Directory.Documents[a.Name] == nil && len(last.Prune) > 0:
			// Its chart or its Addon document is gone, and what they made may not be.
		case next.Release == "" && next.DeleteHook == "" && len(next.Prune) == 0:
			delete(removals, a.Name)
		default:
			removals[a.Name] = next
		}
	}
	return removals
}

func removalOf(a *manifest.Addon) ledger.Removal {
	removal := ledger.Removal{Prune: a.Prune}
	if a.Release != nil {
		removal.Release = a.Release.String()
	}
	for _, h := range a.Hooks {
		// A Job says more than the account that it runs as.
		if h.Deletes() && (removal.DeleteHook == "" || h.Workload != nil) {
			removal.DeleteHook = h.Key.String()
		}
	}
	return removal
}

// nextRemovals forgets each once nothing is left that it may prune, and warns of the delete hooks that do not run.
func nextRemovals(w *model.World, verdicts []prune.Verdict) (next map[string]ledger.Removal, warnings []report.Problem) {
	next = maps.Clone(w.Ledger.Removals)
	waiting := sets.New[string]()
	for _, v := range verdicts {
		if w.Whitelists(v.Object.Addon(), v.Kind) {
			waiting.Insert(v.Object.Addon())
		}
	}
	// A hook's object keeps the name of a renamed addon until the hook runs again.
	for key := range w.Desired.Hooks {
		if live := w.Live[key]; live != nil {
			waiting.Insert(live.Addon())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(next)) {
		removal, a := next[name], w.Desired.AddonByName[name]
		gone := a == nil || removal.Release != "" && a.Release == nil
		if !gone && (w.Desired.Directory.Documents[name] != nil || len(removal.Prune) == 0) || prune.SawOnlyPart(w) || w.Released(name) {
			continue
		}
		if gone && renamed(w, removal) {
			removal.DeleteHook = ""
			next[name] = removal
		}
		warns := false
		if gone && removal.DeleteHook != "" {
			removal.Since = model.Earliest(removal.Since, w.Now.UTC().Truncate(time.Second))
			next[name], warns = removal, waiting.Has(name) || w.Now.Before(removal.Since.Add(deleteHookWarning))
		}
		if warns {
			warnings = append(warnings, report.Problem{Addon: name, Message: fmt.Sprintf(
				"%s was removed, and its delete hook %s is never run; do by hand what of its work is needed", name, removal.DeleteHook)})
		} else if !waiting.Has(name) {
			delete(next, name)
		}
	}
	return next, warnings
}

// renamed reports whether an addon of the directory has the very same release and delete hook.
func renamed(w *model.World, removal ledger.Removal) bool {
	return slices.ContainsFunc(w.Desired.Addons, func(a *manifest.Addon) bool {
		now := removalOf(a)
		return now.Release == removal.Release && now.DeleteHook == removal.DeleteHook
	})
}
