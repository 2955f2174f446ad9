package addon

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file is the part of identity.go that finds a release which is named after its file.

// byChart matches a chart that leaves with the same one that arrives. Where there are several, or the old file has been
// gone for long, it goes by their values, and otherwise does not guess.
func (id *identifier) byChart() {
	leaving := id.leavingNow()
	candidates := func(c claimant) []string {
		if c.chart.Path == "" || c.chart.NamedInFile || id.moves[c.name] != "" || !c.fresh && !id.hasOtherChart(c) {
			return nil
		}
		return slices.DeleteFunc(slices.Clone(id.vacant), func(name string) bool {
			chart := id.record(name).Chart
			return name == c.name || chart == nil || !leaving.Has(name) && !chart.Installed || chart.Namespace != c.chart.Release.Namespace ||
				!isSameChart(chart, c.chart) && (chart.Name != "" || !id.namedAfter(c, name))
		})
	}
	id.match(func(c claimant) string {
		same := slices.DeleteFunc(candidates(c), func(name string) bool {
			return c.files == nil || !id.record(name).Files.SameButForRelease(c.files.Version)
		})
		return only(same)
	})
	wanted, choices := map[string]int{}, map[string][]string{}
	for _, c := range id.claimants {
		choices[c.name] = candidates(c)
		for _, name := range choices[c.name] {
			wanted[name]++
		}
	}
	isClear := func(names []string) bool { return wanted[only(names)] == 1 && leaving.Has(names[0]) }
	for _, c := range id.claimants {
		if names := choices[c.name]; len(names) > 0 && !isClear(names) && c.files != nil {
			id.refusals[c.name] = id.whichRelease(c, names)
		}
	}
	id.match(func(c claimant) string {
		if isClear(choices[c.name]) {
			return choices[c.name][0]
		}
		return ""
	})
	id.refuseReusedNames()
}

func only(names []string) string {
	if len(names) != 1 {
		return ""
	}
	return names[0]
}

func (id *identifier) hasOtherChart(c claimant) bool {
	chart := id.record(c.name).Chart
	return chart != nil && isOtherChart(chart, c.chart)
}

func (id *identifier) whichRelease(c claimant, candidates []string) string {
	var lines []string
	for _, name := range candidates {
		lines = append(lines, fmt.Sprintf("\"release: %s\" if it was %s", id.record(name).Chart.Release, name))
	}
	return fmt.Sprintf("it is not clear which release of this chart was renamed, so nothing is installed or pruned; add %s, or \"release: %s\" if it is new",
		strings.Join(lines, ", "), c.name)
}

// leavingNow holds the addons whose files left in this change. A copy may remove a file before it adds the
// other, so the change lasts as long as their objects are in their first grace.
func (id *identifier) leavingNow() sets.Set[string] {
	leaving := sets.New[string]()
	for _, name := range id.vacant {
		if id.record(name).Absence != ledger.Removed {
			leaving.Insert(name)
		}
	}
	for _, stale := range id.w.Ledger.Stale {
		if id.w.Now.Before(stale.StaleSince.Add(id.w.Grace)) {
			leaving.Insert(id.w.Ledger.NameOf(stale.Addon))
		}
	}
	return leaving
}

// namedAfter is for a record that does not know its chart. It reports whether most of a claimant's objects
// would be that addon's live ones, if they were named after its release.
func (id *identifier) namedAfter(c claimant, addon string) bool {
	if c.files == nil {
		return false
	}
	balance := 0
	for _, e := range c.files.Entries {
		if e.Part != manifest.Template {
			continue
		}
		key := e.Key
		key.Name = strings.Replace(key.Name, c.chart.Release.Name, id.record(addon).Chart.Release, 1)
		if live := id.w.Live[key]; live != nil && live.Addon() == addon && live.Labels[appLabel] == e.Labels[appLabel] {
			balance++
		} else {
			balance--
		}
	}
	return balance > 0
}

// appLabel holds the chart's name, by Helm's convention.
const appLabel = "app.kubernetes.io/name"

// edited returns the addons that keep their name, chart and default release, but not their values.
func (id *identifier) edited() (addons []*manifest.Addon) {
	for _, a := range id.w.Desired.Addons {
		files, record := a.AsWritten(), id.record(a.Name)
		if record.Chart.Is(files.Release) && !files.Chart.NamedInFile && !record.Files.SameButForRelease(files.Version) && !record.Files.Same(files.Version) {
			addons = append(addons, files)
		}
	}
	return addons
}

// vacateContested lets a new file that names a release take it from an edited one that only has it by default.
func (id *identifier) vacateContested() {
	for _, c := range id.claimants {
		if !c.fresh || !c.chart.NamedInFile {
			continue
		}
		for _, a := range id.edited() {
			if *a.Release == c.chart.Release {
				id.vacant = append(id.vacant, a.Name)
			}
		}
	}
}

// lostItsRelease is true for an addon that was rendered for a release whose record has gone to another.
func (id *identifier) lostItsRelease(a *manifest.Addon) bool {
	return a.Release != nil && id.moves[a.Name] == "" && id.record(a.Name).Chart.Is(a.Release) && slices.Contains(slices.Collect(maps.Values(id.moves)), a.Name)
}

// refuseReusedNames is for a new file with the very values that another has just lost. That may be a rename
// with a new file under the old name, or a copy and an edit.
func (id *identifier) refuseReusedNames() {
	edited := sync.OnceValue(id.edited)
	for _, c := range id.claimants {
		if !c.fresh || c.files == nil || c.files.Release == nil || c.chart.NamedInFile || id.moves[c.name] != "" {
			continue
		}
		for _, a := range edited() {
			if a.Release.Namespace == c.chart.Release.Namespace && id.record(a.Name).Files.SameButForRelease(c.files.Version) {
				id.refusals[a.Name] = fmt.Sprintf("%s has the values that %s had, so it is not clear which of them is the release %s, and neither is applied; give each a release line",
					c.name, a.Name, a.Release.Name)
				id.refusals[c.name] = id.refusals[a.Name]
			}
		}
	}
}
