package prune

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Uninstall says what "delete --set" does with a set's objects. A container's contents may keep it too.
type Uninstall struct {
	// Kept gives by UID the reason for each object that stays.
	Kept map[string]string
	// WaitsFor gives by UID the custom resources that must be gone before an object goes.
	WaitsFor map[string][]*object.Object
}

// ProtectedFromDelete says what about an object itself keeps it from "delete --set", or "".
func ProtectedFromDelete(l ledger.Ledger, o *object.Object) string {
	if o.Is(object.AdoptedMark) {
		return "it was adopted"
	}
	w := &model.World{Ledger: ledger.State{Ledger: l}}
	for _, p := range protections {
		if why := p.why(w, &Stale{Object: o, Addon: o.Addon()}); p.againstDelete && why != "" {
			return why
		}
	}
	return ""
}

// PlanUninstall keeps what is protected or kept already and, judging by the templates, all that it
// or someone else's webhook needs. facts answers CallerNeeds.
func PlanUninstall(set string, l ledger.Ledger, objects []*object.Object, kept map[string]string, facts model.Facts) Uninstall {
	facts.Offline = true
	w := &model.World{Options: model.Options{Set: set}, Desired: &manifest.Desired{}, Facts: facts}
	w.Live = make(map[object.Key]*object.Object, len(objects))
	verdicts := make([]Verdict, len(objects))
	for i, o := range objects {
		w.Live[o.Key] = o
		verdicts[i].Stale = &Stale{Object: o, Addon: o.Addon()}
		if why := cmp.Or(kept[o.UID], ProtectedFromDelete(l, o)); why != "" {
			verdicts[i].Obstacles = []Obstacle{{Rule: report.RuleUnprotected, Reason: why}}
		}
	}
	u := findUsage(&input{World: w, reader: &model.Reader{Facts: w.Facts}, workloads: indexWorkloads(w.Live)}, verdicts)
	// What is on its way out keeps nothing.
	for i, v := range verdicts {
		if v.Deleting {
			u.needs[i] = nil
		} else if v.free() {
			verdicts[i] = v.with(report.RuleUnprotected, u.kept[v.Key])
		}
	}
	verdicts = u.spreadKept(verdicts)

	result := Uninstall{Kept: map[string]string{}, WaitsFor: map[string][]*object.Object{}}
	for i, v := range verdicts {
		if len(v.Obstacles) > 0 {
			result.Kept[v.UID] = strings.TrimPrefix(v.First().Reason, "kept: ")
			continue
		}
		reached := sets.New[int]()
		for queue := u.operators[i]; len(queue) > 0; queue = queue[1:] {
			if !reached.Has(queue[0]) && len(verdicts[queue[0]].Obstacles) == 0 {
				reached.Insert(queue[0])
				uid := verdicts[queue[0]].UID
				result.WaitsFor[uid], queue = append(result.WaitsFor[uid], v.Object), append(slices.Clip(queue), u.needs[queue[0]]...)
			}
		}
	}
	return result
}
