package explain

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Twin is an old version that runs beside the new one.
type Twin struct {
	old   *object.Object
	newer *model.Item
	// why says what keeps it, and verdict is set if it is stale.
	why     string
	verdict *prune.Verdict
	// passing is true when it will be pruned.
	passing bool
}

// FindTwins looks at the workloads that are replaced, and at those that a replaces
// annotation names and the set does not own.
func FindTwins(w *model.World, items model.Items, verdicts []prune.Verdict) ([]Twin, []model.Need) {
	var twins []Twin
	stale, newerVersion := sets.New[object.Key](), prune.NewerVersions()
	for i, v := range verdicts {
		stale.Insert(v.Key)
		if !runs(v.Object) {
			continue
		}
		if newer := newerVersion(v.Stale); newer != nil {
			twins = append(twins, Twin{old: v.Object, newer: newer, why: cmp.Or(v.First().Reason, prune.Disabled), verdict: &verdicts[i],
				passing: v.Undecided() || v.Candidate && w.Prune})
		}
	}
	reader := model.Reader{Facts: w.Facts}
	for _, it := range items.All {
		if it.Live == nil || it.Annotations[object.ReplacesAnnotation] == "" || w.Released(it.From.Addon) {
			continue
		}
		for _, key := range replacedWorkloads(it) {
			old := w.Live[key]
			if old == nil {
				answer := reader.Find(key)
				// The set's own lists know better whether one of its objects is gone.
				if len(answer.Objects) > 0 && answer.Objects[0].Set() != w.Set {
					old = answer.Objects[0]
				}
			}
			if old == nil || !runs(old) || stale.Has(key) || key == it.Key {
				continue
			}
			why := "the set does not own it"
			if entry := w.Desired.ByKey[key]; entry != nil {
				why = entry.From.File + " still names it"
			}
			twins = append(twins, Twin{old: old, newer: it, why: why})
		}
	}
	return twins, reader.Needs
}

func runs(o *object.Object) bool {
	return object.IsWorkload(o.Kind) && !o.Deleting && !o.Health.Finished && (o.Health.Wanted > 0 || o.Kind == object.CronJob)
}

func replacedWorkloads(it *model.Item) []object.Key {
	var keys []object.Key
	for _, name := range it.Replaces() {
		for _, kind := range object.WorkloadKinds {
			if key := (object.Key{Kind: kind, Namespace: name.Namespace, Name: name.Name}); key.Namespace != "" && key.AsName() == name {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// warning takes the command that lifts a stale twin's hold, or "".
func (t Twin) warning(w *model.World, wayOut string) report.Problem {
	switch {
	case wayOut != "":
	case t.verdict != nil && t.verdict.First().Cause == report.CausePaused && !t.old.Paused():
		wayOut = resumeCommand(w, t.verdict.Addon)
	case w.Desired.ByKey[t.old.Key] != nil:
		wayOut = "remove its manifest"
	default:
		wayOut = kubectlDelete(t.old.Key)
	}
	when := ""
	if !t.newer.Live.Health.Healthy {
		when = ", once the new one is healthy"
	}
	return report.Problem{
		Addon: t.newer.From.Addon, Object: t.old.Ref(),
		Message: fmt.Sprintf("two versions are running: %s replaces it (%s). To end that%s: %s", t.newer.Key, t.why, when, wayOut),
	}
}
