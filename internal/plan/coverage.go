package plan

import (
	"fmt"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// watchCoverage finds the DaemonSets that an update in place has taken off every node. Their
// controller calls them done, but most likely a node selector is misspelt. It also returns the
// ledger's entries for the updates whose outcome is not known or not approved yet.
func watchCoverage(w *model.World, items model.Items) ([]hold.Hold, map[string]ledger.Change) {
	var holds []hold.Hold
	changes := map[string]ledger.Change{}
	for _, it := range items.All {
		if it.Kind != object.DaemonSet || w.Released(it.From.Addon) {
			continue
		}
		change, live := w.Ledger.ChangeOf(it.Entry), it.Live
		if it.NewVersion && live != nil && live.Health.Wanted > 0 {
			change.Nodes = live.Health.Wanted
		}
		settled := it.Current && live != nil && live.Health.Observed
		if change.Nodes == 0 || settled && (live.Health.Wanted > 0 || change.Approved) {
			continue
		}
		if settled {
			change.Hold = report.HoldCoverage
			holds = append(holds, hold.Hold{
				Kind: report.HoldCoverage, Addon: it.From.Addon, Object: it.Key,
				Reason: fmt.Sprintf("it runs on no node, and ran on %d before its manifest changed", change.Nodes),
			})
		}
		changes[it.ID()] = change
	}
	return holds, changes
}
