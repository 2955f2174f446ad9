package addon

import (
	"reflect"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// This file ends the record of an addon whose files are gone. What they said of its removal must outlive them.

// deleteHookWarning is how long after an addon's removal its delete hook is warned of.
const deleteHookWarning = time.Hour

// RemovalOf returns what an addon's files say of its removal, or what is remembered while they cannot say.
func RemovalOf(desired *manifest.Desired, a *manifest.Addon, last ledger.Removal) ledger.Removal {
	// If its chart or its Addon document is gone, what they made may not be.
	lostChart := a.Release == nil && last.Release != ""
	if !a.Whole() || a.Restored != nil || lostChart || desired.Directory.Documents[a.Name] == nil && len(last.Prune) > 0 {
		return last
	}
	removal := ledger.Removal{Prune: a.Prune, Release: a.Release.String()}
	for _, h := range a.Hooks {
		// A Job says more than the account that it runs as.
		if h.Deletes() && (removal.DeleteHook == "" || h.Workload != nil) {
			removal.DeleteHook = h.Key.String()
		}
	}
	return removal
}

// Retirement is the next ledger's records, and what they no longer need.
type Retirement struct {
	Records map[string]ledger.Record
	// Memories gives by ID the addon of each one to delete. Histories gives the ID for each addon.
	Memories, Histories map[string]string
	// DeleteHooks lists the removed addons whose delete hook is warned of.
	DeleteHooks []string
}

// remains is what is left in the cluster of one addon.
type remains struct {
	// runs is true for a workload, or an object that will be pruned. prunable is true for any whose kind is on the whitelist.
	runs, prunable bool
	// objects is true for any stale one but a Namespace or a CRD, which often stay for good.
	objects bool
}

type retirer struct {
	Retirement
	w       *model.World
	remains map[string]remains
	// certain is true when all files and objects were seen. mayDelete adds that deletions are allowed.
	certain, mayDelete bool
	// memories holds the IDs of those that some chart has the release of.
	memories sets.Set[string]
	// marks returns the addon names that live objects bear.
	marks func() sets.Set[string]
}

// Retire takes the steps of the addons that have files, and adds the records of the others as long as they are needed.
func Retire(w *model.World, steps Steps, verdicts []prune.Verdict) Retirement {
	r := newRetirer(w, verdicts)
	for _, step := range steps.All {
		if record := r.withChart(step.Addon, step.Record); !reflect.DeepEqual(record, ledger.Record{}) {
			r.Records[step.Name] = record
		}
	}
	mayReturn := filesMayReturn(w)
	for name, record := range w.Ledger.Addons {
		if steps.ByName[name] == nil {
			r.Records[name] = withoutFiles(w, name, record, mayReturn)
		}
	}
	for name := range w.Desired.Directory.Disabled {
		if _, known := r.Records[name]; !known && w.Desired.Directory.ChartSources[name].Path != "" {
			r.Records[name] = ledger.Record{Absence: ledger.Disabled}
		}
	}
	for name, record := range r.Records {
		if record = r.tidy(name, record); r.isNeeded(name, record) {
			r.Records[name] = record
		} else {
			delete(r.Records, name)
		}
	}
	slices.Sort(r.DeleteHooks)
	return r.Retirement
}

func newRetirer(w *model.World, verdicts []prune.Verdict) *retirer {
	r := &retirer{w: w, remains: map[string]remains{}, certain: !prune.SawOnlyPart(w), memories: sets.New[string]()}
	r.Retirement = Retirement{Records: make(map[string]ledger.Record, len(w.Ledger.Addons)), Memories: map[string]string{}, Histories: map[string]string{}}
	r.mayDelete = r.certain && w.Prune && w.Ledger.Fault() == nil
	for _, v := range verdicts {
		name := v.Addon
		left := r.remains[name]
		left.runs = left.runs || v.Candidate || object.IsWorkload(v.Kind) && !v.Health.Finished
		left.prunable = left.prunable || w.Whitelists(v.Object.Addon(), v.Kind)
		left.objects = left.objects || !object.IsContainer(v.Kind)
		r.remains[name] = left
	}
	for _, a := range w.Desired.Addons {
		if a.Release != nil {
			r.memories.Insert(memory.ID(a.Release.Namespace, a.Release.Name))
		}
	}
	r.marks = sync.OnceValue(func() sets.Set[string] {
		names := sets.New[string]()
		for _, o := range w.Live {
			if o.Set() == w.Set {
				names.Insert(o.Addon())
			}
		}
		return names
	})
	return r
}

// withChart adds what must be known of an addon's chart and Addon document once they are gone.
func (r *retirer) withChart(a *manifest.Addon, record ledger.Record) ledger.Record {
	last := record.Removal
	if record.Removal = RemovalOf(r.w.Desired, a, last); !record.Chart.Is(a.Release) {
		// Nothing of that release has been applied yet.
		record.Removal.Release = last.Release
	}
	if chart := r.w.Desired.Directory.Charts[a.Name]; chart != nil && chart.Remembers {
		record.Memories = sets.List(sets.New(record.Memories...).Insert(memory.ID(a.Release.Namespace, a.Release.Name)))
	}
	return record
}

// filesMayReturn is true while the files that are missing may be among those that cannot be read, under any name.
func filesMayReturn(w *model.World) bool {
	unidentified := func(a *manifest.Addon) bool {
		record := w.Ledger.Addons[a.Name]
		return !a.Whole() && (record.Files.IsZero() || a.Release != nil && !record.Chart.Is(a.Release))
	}
	return w.Desired.Outdated || prune.EmptyDirectory(w) || slices.ContainsFunc(w.Desired.Addons, unidentified) ||
		slices.ContainsFunc(w.Desired.Directory.Problems, func(p manifest.Problem) bool { return p.Addon == "" })
}

func withoutFiles(w *model.World, name string, record ledger.Record, mayReturn bool) ledger.Record {
	switch {
	case w.Desired.Directory.Disabled[name]:
		record.Absence = ledger.Disabled
	case !mayReturn:
		record.Absence = ledger.Removed
	}
	if record.Trial != nil {
		record.Trial = new(stopped(*record.Trial, w.Now))
	}
	record.Waiting, record.Hooks.Waiting = false, ""
	return record
}

// tidy drops each part of a record once nothing in the cluster needs it.
func (r *retirer) tidy(name string, record ledger.Record) ledger.Record {
	a, left := r.w.Desired.AddonByName[name], r.remains[name]
	if record.Released != nil && record.History != nil {
		r.Histories[name] = record.History.ID
	}
	if !r.certain || record.Released != nil {
		return record
	}
	if record.Pause == nil && len(record.Former) > 0 {
		record.Former = slices.DeleteFunc(slices.Clone(record.Former), func(former string) bool { return !r.marks().Has(former) })
	}
	lostChart := a == nil || record.Removal.Release != "" && a.Release == nil
	if lostChart || r.w.Desired.Directory.Documents[name] == nil && len(record.Removal.Prune) > 0 {
		record.Removal = r.tidyRemoval(name, record.Removal, lostChart)
	}
	if r.w.Paused(name) {
		return record
	}
	if (a == nil || a.Release == nil) && !left.runs && record.Chart != nil && record.Chart.Installed {
		record.Chart = new(*record.Chart)
		record.Chart.Installed = false
	}
	if a == nil && !left.runs {
		record = r.removed(name, record)
	}
	for _, id := range record.Memories {
		if r.mayDelete && !left.objects && !r.memories.Has(id) {
			r.Memories[id] = name
		}
	}
	return record
}

func (r *retirer) tidyRemoval(name string, removal ledger.Removal, gone bool) ledger.Removal {
	waiting := r.remains[name].prunable
	if gone && removal.DeleteHook != "" {
		removal.Since = model.Earliest(removal.Since, r.w.Now.UTC().Truncate(time.Second))
		if waiting || r.w.Now.Before(removal.Since.Add(deleteHookWarning)) {
			r.DeleteHooks = append(r.DeleteHooks, name)
			return removal
		}
	}
	if waiting {
		return removal
	}
	return ledger.Removal{}
}

// removed is for an addon that has no files, and nothing left that runs. Its next files are a first install.
func (r *retirer) removed(name string, record ledger.Record) ledger.Record {
	if r.mayDelete && record.History != nil {
		r.Histories[name] = record.History.ID
	}
	return ledger.Record{
		Former: record.Former, Chart: record.Chart, Absence: record.Absence,
		History: record.History, Memories: record.Memories, Removal: record.Removal,
	}
}

// isNeeded keeps the release of a removed chart while an object is left, such as a claim, that the chart would use again.
func (r *retirer) isNeeded(name string, record ledger.Record) bool {
	hasChart := record.Chart != nil && (!r.certain || r.remains[name].objects) || r.w.Desired.Directory.ChartSources[name].Path != ""
	return record.Absence == "" || hasChart || record.History != nil || record.Pause != nil || record.Released != nil ||
		len(record.Memories) > 0 || !record.Removal.IsZero()
}
