package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/handover"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// repairToInForce compares the manifests in force with the cluster, where the files cannot be applied. Their
// objects stay stale or out of date for every other step: a repair changes no verdict.
func repairToInForce(w *model.World, in Input, inForce []*manifest.Entry, items model.Items, steps addon.Steps) (writes, []model.Need) {
	if len(inForce) == 0 {
		return writes{}, nil
	}
	followsFiles := sets.New[object.Key]()
	for _, it := range items.All {
		if it.Invalid == nil && steps.Turns[it.From.Addon].Allows(it) {
			followsFiles.Insert(it.Key)
		}
	}
	var kept []*model.Item
	reader, scaled := &model.Reader{Facts: w.Facts}, autoscaleTargets(w)
	for _, entry := range inForce {
		if followsFiles.Has(entry.Key) || !mayRepair(w, entry) || madeWayForChange(w, entry, steps.ByName[entry.From.Addon]) {
			continue
		}
		kept = append(kept, &model.Item{Entry: entry, Index: len(kept)})
		if entry.Workload != nil && entry.Workload.HasReplicas && isAutoscaled(reader, entry.Key) {
			scaled.Insert(entry.Key)
		}
	}
	compare(w, in.Failures, &in.InForce.Diffs, kept, scaled)
	result := writes{statuses: make(model.Statuses, len(kept))}
	for _, it := range kept {
		status := model.Status{Item: it}
		if it.Live != nil {
			status.Health = it.Live.Health
		}
		// The marks are those of the files, and are put right once the files can be applied.
		if it.Change != nil && (it.NewVersion || it.Change.Verb == report.Repair) {
			if it.NewVersion {
				it.Change.Verb, it.Change.Reason = report.Repair, repairReason(it)
			}
			result.decide(w, &status, in.Failures, nil)
		}
		result.statuses[it.Index] = status
	}
	return result, reader.Needs
}

func repairReason(it *model.Item) string {
	if it.Live == nil {
		return "it is missing; back to the version in force"
	}
	return "it differs from the version in force"
}

// mayRepair leaves out what cannot be compared now, and what another step keeps apart from its manifest on purpose.
func mayRepair(w *model.World, entry *manifest.Entry) bool {
	if named := w.Desired.ByKey[entry.Key]; named != nil && named.From.Addon != entry.From.Addon {
		return false
	}
	live := w.Live[entry.Key]
	switch {
	case !entry.Usable() || w.UnreadKinds[entry.Kind] != nil:
		return false
	case live != nil && entry.Kind == object.CRD && live.AppliedDigest != entry.Digest:
		// A chart's newer CRD goes before its pre-hooks.
		return false
	case live != nil:
		return live.Set() == w.Set && live.Version == entry.Version && !diff.InHandover(live) && w.Ledger.Changes[entry.ID()].Hold != report.HoldTraffic
	case entry.Kind == object.DaemonSet:
		for _, other := range w.Live {
			if other.Kind != object.DaemonSet || !diff.InHandover(other) {
				continue
			}
			if _, shared := handover.SharedPort(other, entry); shared {
				return false
			}
		}
	}
	return !slices.Contains(w.Ledger.Unmarked, entry.ID())
}

// madeWayForChange is true for a missing object that a pre-hook may have deleted, since the change could not be made in place.
func madeWayForChange(w *model.World, entry *manifest.Entry, step *addon.Step) bool {
	next := w.Desired.ByKey[entry.Key]
	return w.Live[entry.Key] == nil && next != nil && step.Turn == model.BeforeHooks && step.Hooks.Hook != nil && !step.Hooks.Failed &&
		len(diff.ImmutableChanges(entry.Kind, entry.Tree(), next.Tree())) > 0
}

// isAutoscaled asks for the autoscalers, which are not followed for files that set no replicas.
func isAutoscaled(reader *model.Reader, workload object.Key) bool {
	answer := reader.Ask(model.Need{Topic: model.Objects, Selection: model.Selection{Kind: object.Autoscaler, Namespace: workload.Namespace}, Optional: true})
	return answer.Lacking() != nil || slices.ContainsFunc(answer.Objects, func(a *object.Object) bool { return a.Target == workload })
}
