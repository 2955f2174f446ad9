package addon

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file is the only code that knows of renames. An addon is named after its file, but it is its record:
// when a file leaves and another arrives with the same release, objects or chart, the record moves to the new name.

// claimant is an addon whose files have no record, or do not fit the record of their name.
type claimant struct {
	name string
	// files is nil for a disabled addon.
	files *manifest.Addon
	chart manifest.ChartSource
	// fresh is true if it has no record worth keeping.
	fresh bool
}

type identifier struct {
	w         *model.World
	claimants []claimant
	// vacant lists in order the records whose files have left or do not fit, and that no claimant has taken yet.
	vacant []string
	// moves gives for each new name the former one.
	moves map[string]string
	// refusals says why a chart is not rendered, since it is not known whose place it takes.
	refusals map[string]string
	// lost holds the charts that only the copies of the versions in force still know, since the ledger was lost.
	lost map[string]*ledger.Chart
	// heirs gives for an addon another one whose pause covers it.
	heirs map[string]string
}

// identify returns the records under today's names.
func identify(w *model.World) (map[string]ledger.Record, *identifier) {
	id := &identifier{w: w, moves: map[string]string{}, refusals: map[string]string{}, heirs: map[string]string{}, lost: map[string]*ledger.Chart{}}
	if id.survey(); len(id.claimants) > 0 {
		id.byRelease()
		id.bySameObjects()
		id.byMarks()
		id.byChart()
		id.bySuccessors()
	}
	return id.moved(), id
}

func (id *identifier) record(name string) ledger.Record {
	if chart := id.lost[name]; chart != nil {
		return ledger.Record{Chart: chart}
	}
	return id.w.Ledger.Addons[name]
}

func (id *identifier) hasFiles(name string) bool {
	return id.w.Desired.AddonByName[name] != nil || id.w.Desired.Directory.Disabled[name]
}

func (id *identifier) survey() {
	for _, a := range id.w.Desired.Addons {
		files := a.AsWritten()
		record, known := id.w.Ledger.Addons[a.Name]
		c := claimant{name: a.Name, files: files, chart: files.Chart, fresh: !known || isSpent(record)}
		// Its plain manifests may have been applied while its chart was being rendered.
		c.fresh = c.fresh || files.Release != nil && record.Chart == nil && record.Absence == ""
		if c.fresh || !fits(record, files) {
			id.claimants = append(id.claimants, c)
		}
		if !c.fresh && !fits(record, files) {
			id.vacant = append(id.vacant, a.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(id.w.Desired.Directory.Disabled)) {
		if record, known := id.w.Ledger.Addons[name]; !known || isSpent(record) {
			id.claimants = append(id.claimants, claimant{name: name, chart: id.w.Desired.Directory.ChartSources[name], fresh: true})
		}
	}
	for name := range id.w.Ledger.Addons {
		if !id.hasFiles(name) {
			id.vacant = append(id.vacant, name)
		}
	}
	for name, copies := range id.w.Copies {
		if _, known := id.w.Ledger.Addons[id.w.Ledger.NameOf(name)]; !known && copies[0].Chart.Release != "" {
			id.lost[name] = new(copies[0].Chart)
			if !id.hasFiles(name) {
				id.vacant = append(id.vacant, name)
			}
		}
	}
	id.vacateContested()
	slices.Sort(id.vacant)
	id.vacant = slices.Compact(id.vacant)
}

// isSpent is true for the record of an addon that has been removed.
func isSpent(r ledger.Record) bool {
	return r.Absence == ledger.Removed && r.Target.IsZero() && r.Pause == nil && r.Released == nil
}

// fits is false for files that may be another addon's, as they are after two files have swapped names.
func fits(r ledger.Record, files *manifest.Addon) bool {
	if files.Release != nil && r.Chart != nil {
		return r.Chart.Is(files.Release) && !isOtherChart(r.Chart, files.Chart)
	}
	return !files.Whole() || r.Files.Same(files.Version)
}

func isOtherChart(known *ledger.Chart, now manifest.ChartSource) bool {
	return known.Name != "" && now.Name != "" && known.Name != now.Name
}

// isSameChart goes by the path while the chart's own name is not known.
func isSameChart(known *ledger.Chart, now manifest.ChartSource) bool {
	if known.Name != "" && now.Name != "" {
		return known.Name == now.Name
	}
	return known.Path != "" && known.Path == now.Path
}

// match gives each claimant that has none yet the vacant record that choose names, if any.
func (id *identifier) match(choose func(claimant) string) {
	for _, c := range id.claimants {
		if len(id.vacant) == 0 || id.moves[c.name] != "" || id.refusals[c.name] != "" {
			continue
		}
		if at, isVacant := slices.BinarySearch(id.vacant, choose(c)); isVacant && id.vacant[at] != c.name {
			id.moves[c.name] = id.vacant[at]
			id.vacant = slices.Delete(id.vacant, at, at+1)
		}
	}
}

func (id *identifier) byRelease() {
	owners := map[manifest.Release]string{}
	for _, name := range id.vacant {
		if chart := id.record(name).Chart; chart != nil {
			owners[manifest.Release{Name: chart.Release, Namespace: chart.Namespace}] = name
		}
	}
	id.match(func(c claimant) string { return owners[c.chart.Release] })
}

// bySameObjects also finds a released addon, whose objects have no marks.
func (id *identifier) bySameObjects() {
	owners := map[string]string{}
	for _, name := range id.vacant {
		owners[id.record(name).Files.Objects] = name
	}
	id.match(func(c claimant) string {
		if c.files == nil || len(c.files.Entries) == 0 {
			return ""
		}
		return owners[c.files.Version.Objects]
	})
}

// byMarks picks the addon from which most of a claimant's live objects were applied.
func (id *identifier) byMarks() {
	for _, c := range id.claimants {
		if c.fresh && c.files != nil {
			id.inherit(c, id.marksOn(c))
		}
	}
	id.match(func(c claimant) (best string) {
		if !c.fresh || c.files == nil {
			return ""
		}
		counts := id.marksOn(c)
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			chart := id.record(name).Chart
			// Two charts that share an object are still two releases.
			sameRelease := chart == nil || c.files.Release == nil || isSameChart(chart, c.chart) || chart.Name == "" && c.chart.Name != ""
			if sameRelease && counts[name] > counts[best] {
				best = name
			}
		}
		return best
	})
}

// marksOn counts a claimant's live objects by the addon that they came from, if that has no files any more.
func (id *identifier) marksOn(c claimant) map[string]int {
	counts := map[string]int{}
	for _, e := range c.files.Entries {
		if live := id.w.Live[e.Key]; live != nil && live.Set() == id.w.Set && !object.IsContainer(e.Kind) {
			if name := id.w.Ledger.NameOf(live.Addon()); !id.hasFiles(name) {
				counts[name]++
			}
		}
	}
	return counts
}

// inherit makes a pause cover every file that an addon's objects have gone to, though its record goes to only one.
func (id *identifier) inherit(c claimant, from map[string]int) {
	for _, name := range slices.Sorted(maps.Keys(from)) {
		if id.record(name).Pause != nil {
			id.heirs[c.name] = name
		}
	}
}

// bySuccessors is for a file that is renamed together with its workload.
func (id *identifier) bySuccessors() {
	var orphans []*object.Object
	for key, o := range id.w.Live {
		if object.IsWorkload(key.Kind) && o.Set() == id.w.Set && !id.hasFiles(id.w.Ledger.NameOf(o.Addon())) {
			orphans = append(orphans, o)
		}
	}
	// Comparing each with each is too slow when a large set is replaced as a whole.
	const mostPairs = 250_000
	if len(orphans)*len(id.claimants) > mostPairs {
		orphans = slices.DeleteFunc(orphans, func(o *object.Object) bool { return id.w.Ledger.Record(o.Addon()).Pause == nil })
	}
	slices.SortFunc(orphans, func(a, b *object.Object) int { return a.Compare(b.Key) })
	tied := map[string]string{}
	for _, c := range id.claimants {
		if !c.fresh || c.files == nil || id.moves[c.name] != "" {
			continue
		}
		for _, old := range orphans {
			if slices.ContainsFunc(c.files.Entries, func(e *manifest.Entry) bool { return id.w.Live[e.Key] == nil && prune.Tied(old, e.Object) }) {
				name := id.w.Ledger.NameOf(old.Addon())
				id.inherit(c, map[string]int{name: 1})
				// Another chart in a chart's place is a new release.
				if id.record(name).Chart == nil {
					tied[c.name] = cmp.Or(tied[c.name], name)
				}
			}
		}
	}
	id.match(func(c claimant) string { return tied[c.name] })
}

// moved returns the records with the moves made.
func (id *identifier) moved() map[string]ledger.Record {
	records := make(map[string]ledger.Record, len(id.w.Ledger.Addons))
	maps.Copy(records, id.w.Ledger.Addons)
	for _, former := range id.moves {
		delete(records, former)
	}
	for name, former := range id.moves {
		record, displaced := id.w.Ledger.Addons[former], records[name]
		record.Former = withName(record.Former, former, name)
		record.Pause = cmp.Or(record.Pause, displaced.Pause)
		record.Memories = sets.List(sets.New(record.Memories...).Insert(displaced.Memories...))
		records[name] = record
	}
	for name, former := range id.heirs {
		record := records[name]
		record.Former = withName(record.Former, former, name)
		record.Pause = cmp.Or(record.Pause, id.record(former).Pause)
		records[name] = record
	}
	return records
}

func withName(names []string, former, present string) []string {
	return sets.List(sets.New(names...).Insert(former).Delete(present))
}
