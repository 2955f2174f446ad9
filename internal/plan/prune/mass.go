package prune

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// massFloor is the number of deletions that is never a mass deletion.
const massFloor = 3

// noMassDeletion is rule 8. It counts the net loss.
func noMassDeletion(in *input, earlier []Verdict) check {
	lost, kinds := 0, in.Whitelisted.Clone()
	for _, v := range earlier {
		if v.Candidate && len(v.Replacements) == 0 {
			lost++
			// Its kind may count as whitelisted by an approval.
			kinds.Insert(v.Kind)
		}
	}
	h := massHold(in.World, lost, kinds)
	return func(v Verdict) Obstacle {
		if len(v.Replacements) == 0 {
			return h
		}
		return Obstacle{}
	}
}

func massHold(w *model.World, lost int, kinds sets.Set[object.Kind]) Obstacle {
	if lost == 0 || w.LimitPercent >= 100 {
		return Obstacle{}
	}
	// Otherwise an approval of some would bring the others under the limit.
	owns, total := ownership(w), approvedAndGone(w)
	lost += total
	for _, o := range w.Live {
		if (kinds.Has(o.Kind) || w.Whitelists(o.Addon(), o.Kind)) && !o.Deleting && o.ControllerUID == "" && owns(o) {
			total++
		}
	}
	if lost > massFloor && lost*100 > w.LimitPercent*total {
		return liftable(report.HoldMass, report.CauseMassDeletion,
			fmt.Sprintf("%d of %d objects would go with nothing in their place, more than --prune-limit (%d%%)", lost, total, w.LimitPercent))
	}
	for kind := range w.UnreadKinds {
		if kinds.Has(kind) {
			return liftable(report.HoldMass, report.CauseReadFailed, "a list failed, so a mass deletion cannot be ruled out")
		}
	}
	return Obstacle{}
}

func approvedAndGone(w *model.World) int {
	count := w.Ledger.MassPruned
	for uid, record := range w.Ledger.Stale {
		if len(record.ReplacedBy) > 0 || !slices.Contains(record.Lifted, report.HoldMass) {
			continue
		}
		key, _ := object.ParseID(record.Object)
		if live := w.Live[key]; w.UnreadKinds[key.Kind] == nil && (live == nil || live.UID != uid || live.Deleting) {
			count++
		}
	}
	return count
}

// MassPruned returns the next ledger's count of that name.
func MassPruned(w *model.World, verdicts []Verdict) int {
	held := func(v Verdict) bool {
		return v.Undecided() || slices.ContainsFunc(v.Obstacles, func(h Obstacle) bool { return h.Rule == report.RuleMassDeletion })
	}
	if len(w.UnreadKinds) == 0 && !slices.ContainsFunc(verdicts, held) {
		return 0
	}
	return approvedAndGone(w)
}
