package prune

import (
	"fmt"

	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// massFloor is the number of deletions that is never a mass deletion.
const massFloor = 3

// noMassDeletion is rule 8.
func noMassDeletion(in *input, earlier []Verdict) check {
	unreplaced := func(v Verdict) bool { return v.Candidate() && len(v.Successors) == 0 }
	lost := 0
	for _, v := range earlier {
		if unreplaced(v) {
			lost++
		}
	}
	h := massHold(in.World, lost)
	return func(v Verdict) Hold {
		if unreplaced(v) {
			return h
		}
		return Hold{}
	}
}

func massHold(w *model.World, lost int) Hold {
	if lost == 0 || w.LimitPercent >= 100 {
		return Hold{}
	}
	owns, total := ownership(w), 0
	for _, o := range w.Live {
		if w.Whitelisted.Has(o.Kind) && !o.Deleting && o.ControllerUID == "" && owns(o) {
			total++
		}
	}
	if lost > massFloor && lost*100 > w.LimitPercent*total {
		return hold(report.CauseMassDeletion, fmt.Sprintf("%d of %d objects would go with no successor, more than --prune-limit (%d%%)", lost, total, w.LimitPercent))
	}
	for kind := range w.UnreadKinds {
		if w.Whitelisted.Has(kind) {
			return hold(report.CauseReadFailed, "a list failed, so a mass deletion cannot be ruled out")
		}
	}
	return Hold{}
}
