package addon

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file answers "install or upgrade?", for the renderer and for the hooks.

// samples is how many of a chart's objects are looked for, to tell whether someone else has installed it.
const samples = 4

// installation is what is known of a chart's release before its change begins.
type installation struct {
	// chart is the record's next one. It is nil for an addon with no chart that can be used.
	chart *ledger.Chart
	// obstacle says why no hook may run, or is "". stuck is true if only a person can end that.
	obstacle string
	stuck    bool
}

// findInstallation believes the record. Only for a release that it does not know, a set's marks prove an install.
// Helm's always do. With probe, it also looks for objects that no label of the set finds.
func findInstallation(w *model.World, r ledger.Record, a model.AddonItems, stale []*prune.Stale, probe bool, reader *model.Reader) (found installation) {
	rendered := w.Desired.Directory.Charts[a.Name]
	if rendered == nil || a.Restored != nil {
		return found
	}
	known := r.Chart.Is(a.Release)
	found.chart = chartOf(a.Addon)
	if found.chart.Installed = known && r.Chart.Installed || !known && rendered.Installed; found.chart.Installed && !probe {
		return found
	}
	it, live, unknown := firstLiveObject(w, a, probe, reader)
	switch {
	case unknown != "":
		found.obstacle = unknown
	case live != nil:
		found.obstacle = whyNotOurs(w, it, live)
		found.stuck = found.obstacle != ""
		byHelm := live.Set() == "" && live.HelmRelease() == a.Release.String()
		// A release in another namespace may share the objects that have none.
		bySet := !known && live.Set() != "" && (r.Chart == nil || live.Namespace != "")
		found.chart.Installed = found.chart.Installed || byHelm || bySet
	case r.Target.IsZero() && !known:
		found.chart.Installed = found.chart.Installed || slices.ContainsFunc(stale, func(s *prune.Stale) bool {
			return s.Set() == w.Set && s.Object.Addon() == a.Name && object.IsWorkload(s.Kind) && rollback.MayBelong(s.Object)
		})
	}
	return found
}

// withDefault keeps a release line that is a slip from becoming the default: only an install fixes the name.
func withDefault(chart *ledger.Chart, a *manifest.Addon, last *ledger.Chart) *ledger.Chart {
	if chart == nil || chart.Installed || !a.Chart.NamedInFile {
		return chart
	}
	name := a.Name
	if last != nil {
		name = last.DefaultRelease()
	}
	if name != chart.Release {
		chart.Default = name
	}
	return chart
}

// firstLiveObject returns one of the chart's objects that exists, whoever made it, or why that is not known.
// It leaves out what is made before the pre-hooks, or outlives an addon.
func firstLiveObject(w *model.World, a model.AddonItems, probe bool, reader *model.Reader) (_ *model.Item, _ *object.Object, unknown string) {
	var unlabelled []*model.Item
	for _, it := range a.Items {
		switch {
		case it.Part != manifest.Template || object.HoldsData(it.Kind) || !it.Usable():
		case w.Unread[it.Key] != nil:
			return nil, nil, fmt.Sprintf("its hooks wait until %s can be read", it.Key)
		case it.Live != nil:
			return it, it.Live, ""
		case probe:
			unlabelled = append(unlabelled, it)
		}
	}
	// Workloads are the least likely to be shared, or to be left over.
	slices.SortStableFunc(unlabelled, func(a, b *model.Item) int { return cmp.Compare(rank(a), rank(b)) })
	unlabelled = unlabelled[:min(len(unlabelled), samples)]
	answers := make([]model.Answer, len(unlabelled))
	for i, it := range unlabelled {
		answers[i] = reader.Find(it.Key)
	}
	for i, it := range unlabelled {
		answer := answers[i]
		if err := answer.Lacking(); err != nil {
			unknown = fmt.Sprintf("its hooks wait until it is known whether %s exists: %v", it.Key, err)
		} else if len(answer.Objects) > 0 && !answer.Objects[0].Deleting {
			return it, answer.Objects[0], unknown
		}
	}
	return nil, nil, unknown
}

func rank(it *model.Item) int {
	if object.IsWorkload(it.Kind) {
		return 0
	}
	return 1
}

// whyNotOurs keeps hooks away from a release that is someone else's.
func whyNotOurs(w *model.World, it *model.Item, live *object.Object) string {
	switch owner, other := live.Set(), w.OtherRelease(it.Entry, live); {
	case other != "":
		return fmt.Sprintf("its hooks do not run, since %s %s", live.Key, other)
	case !w.Foreign(live):
		return ""
	case owner != "":
		return fmt.Sprintf("its hooks do not run, since %s belongs to the set %q", live.Key, owner)
	}
	return fmt.Sprintf("its hooks do not run, since %s exists and the set %q did not create it; pass --adopt to take it over", live.Key, w.Set)
}

// isApplied is true for a version that is in the cluster though no run of its hooks is recorded: the
// record is lost, or the chart has hooks only since the cluster changed.
func isApplied(r ledger.Record, a model.AddonItems) bool {
	if !r.Target.IsZero() {
		return r.Target.Same(a.Version) && !r.Partial
	}
	return slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.Managed }) &&
		!slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.NewVersion || it.Blocked != nil })
}
