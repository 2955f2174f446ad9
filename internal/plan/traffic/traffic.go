// Package traffic keeps an old version working while it is being replaced. Its Service goes on
// selecting it until the new version has a Ready pod, and its bindings go on naming its account.
//
// Both are done by editing the manifest that is applied, so that the three-way merge takes the old
// selector or subject out again once the edit ends.
package traffic

import (
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Result says which manifests are applied otherwise than they are written.
type Result struct {
	Edited map[*model.Item]*manifest.Entry
	Holds  []hold.Hold
	// Changes are entries of the next ledger.
	Changes map[string]ledger.Change
	Needs   []model.Need
	// RequeueAt is when time alone moves a Service, or zero.
	RequeueAt time.Time
}

// decision is what is done about one Service or binding.
type decision struct {
	// edit is nil when the manifest is applied as it is.
	edit   func(document tree.Map)
	reason string
	routes []ledger.Route
	until  time.Time
	// keptFor holds the IDs of the workloads that the edit is for.
	keptFor []string
}

// Decide looks at the Services whose selector changes, and the bindings that lose a subject.
func Decide(w *model.World, items model.Items, stale []*prune.Stale) Result {
	result := Result{Edited: map[*model.Item]*manifest.Entry{}, Changes: map[string]ledger.Change{}}
	old := &oldVersions{w: w, reader: model.Reader{Facts: w.Facts}, items: items, stale: stale}
	for _, it := range items.All {
		var d decision
		switch {
		case it.Live == nil:
			continue
		case it.Kind == object.Service && !it.Managed && len(w.Ledger.Changes) > 0:
			d.routes = w.Ledger.ChangeOf(it.Entry).Routes
		case it.Kind == object.Service && it.Managed:
			d = decideSelector(w, it, old)
		case len(it.Live.Subjects) > 0 && it.Managed:
			d = decideSubjects(it, old)
		}
		if d.edit == nil && len(d.routes) == 0 {
			continue
		}
		result.RequeueAt = model.Earliest(result.RequeueAt, d.until)
		change := w.Ledger.ChangeOf(it.Entry)
		change.Routes = d.routes
		if d.edit != nil && !change.Approved {
			change.Hold, change.KeptFor = report.HoldTraffic, d.keptFor
			result.Edited[it] = it.Edited(d.edit)
			result.Holds = append(result.Holds, hold.Hold{Kind: report.HoldTraffic, Addon: it.From.Addon, Object: it.Key, Reason: d.reason})
		}
		result.Changes[it.ID()] = change
	}
	result.Needs = old.reader.Needs
	return result
}

// applied returns what the last installer asked for, or the live object if that is not known.
func applied(live *object.Object) tree.Map {
	current := live.Tree()
	if last := object.LastApplied(current); last != nil {
		return last
	}
	return current
}
