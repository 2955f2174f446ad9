package hooks

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// samples is how many of a chart's objects are looked for, to tell whether someone else has installed it.
const samples = 4

// begin starts the run of a new version. It reports false, and leaves the record empty, if that must wait.
func (r *runner) begin() bool {
	last, a := r.Record, r.addon
	r.Record = ledger.HookRun{Existing: last.Existing}
	if last.Phase != ledger.PreHooks {
		r.Record.Existing = r.existing()
	}
	if a.Unreadable {
		r.Reason = "its hooks wait until all of its files can be read"
		return false
	}
	next := ledger.HookRun{Version: a.Digest, Number: last.Number + 1, Phase: ledger.PreHooks, Existing: r.Record.Existing}
	if last.Version == "" && r.isApplied() {
		next.Phase, next.Existing = ledger.HooksDone, nil
	} else if next.Upgrade = r.isInstalled(); r.Reason != "" {
		return false
	}
	r.Record = next
	return true
}

// counts is false for what is made before the pre-hooks, or outlives an addon.
func counts(key object.Key) bool { return !object.HoldsData(key.Kind) }

func (r *runner) existing() (ids []string) {
	for _, it := range r.addon.Items {
		if it.Live != nil {
			ids = append(ids, shortID(it))
		}
	}
	return ids
}

// isApplied is true for a version that is in the cluster though no run is recorded: its file was
// renamed, or the record is lost.
func (r *runner) isApplied() bool {
	items := r.addon.Items
	switch r.w.Ledger.Addons[r.addon.Name].Digest {
	case r.addon.Digest, "":
		return slices.ContainsFunc(items, func(it *model.Item) bool { return it.Managed }) &&
			!slices.ContainsFunc(items, func(it *model.Item) bool { return it.NewVersion || it.Blocked != nil })
	}
	return false
}

// isInstalled reports whether some version of the chart is in the cluster, whoever put it there. It
// sets Reason if that is not known, or if the set may not take that version over.
func (r *runner) isInstalled() bool {
	w := r.w
	var unlabelled []*model.Item
	for _, it := range r.addon.Items {
		switch {
		case it.Part != manifest.Template || !counts(it.Key) || !it.Usable():
		case w.Unread[it.Key] != nil:
			r.Reason = fmt.Sprintf("its hooks wait until %s can be read", it.Key)
			return false
		case it.Live != nil:
			return r.mayTakeOver(it, it.Live)
		default:
			unlabelled = append(unlabelled, it)
		}
	}
	for key, o := range w.Live {
		if o.Set() == w.Set && o.Addon() == r.addon.Name && object.IsWorkload(key.Kind) && !o.Deleting && !w.Desired.Names(key) && o.Annotations[object.HookRunMark] == "" {
			return true
		}
	}
	// Workloads are the least likely to be shared, or to be left over.
	slices.SortStableFunc(unlabelled, func(a, b *model.Item) int { return cmp.Compare(rank(a), rank(b)) })
	unlabelled = unlabelled[:min(len(unlabelled), samples)]
	answers := make([]model.Answer, len(unlabelled))
	for i, it := range unlabelled {
		answers[i] = r.reader.Find(it.Key)
	}
	for i, it := range unlabelled {
		answer := answers[i]
		if err := answer.Lacking(); err != nil {
			r.Reason = fmt.Sprintf("its hooks wait until it is known whether %s exists: %v", it.Key, err)
		} else if len(answer.Objects) > 0 && !answer.Objects[0].Deleting {
			return r.mayTakeOver(it, answer.Objects[0])
		}
	}
	return false
}

func rank(it *model.Item) int {
	if object.IsWorkload(it.Kind) {
		return 0
	}
	return 1
}

// mayTakeOver keeps upgrade hooks away from a release that is someone else's.
func (r *runner) mayTakeOver(it *model.Item, live *object.Object) bool {
	switch owner, other := live.Set(), r.w.OtherRelease(it.Entry, live); {
	case other != "":
		r.Reason = fmt.Sprintf("its hooks do not run, since %s %s", live.Key, other)
	case !r.w.Foreign(live):
		return true
	case owner != "":
		r.Reason = fmt.Sprintf("its hooks do not run, since %s belongs to the set %q", live.Key, owner)
	default:
		r.Reason = fmt.Sprintf("its hooks do not run, since %s exists and the set %q did not create it; pass --adopt to take it over", live.Key, r.w.Set)
	}
	r.Failed, r.Stuck = true, true
	return false
}
