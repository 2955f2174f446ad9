package plan

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/rollback"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// This file puts trials and rollbacks into the report.

// addRollback takes the addon's line as its objects have made it.
func (o outcome) addRollback(d *draft, line *addonLine, a model.AddonItems) {
	h := o.versions.Histories[a.Name]
	if deadline, found := o.versions.Deadlines[a.Name]; found {
		wait := report.Wait{Addon: a.Name, Until: deadline.At}
		switch {
		case deadline.Fault == "":
			wait.For = a.Name + " to stay healthy for the grace period"
		case a.Restored != nil || h.Trial.Fallback == 0:
			wait.For = deadline.Fault
		default:
			wait.For, line.RollbackAt = fmt.Sprintf("%s to become healthy, or it is rolled back: %s", a.Name, deadline.Fault), deadline.At.UTC().Truncate(time.Second)
		}
		d.Waiting = slices.Insert(d.Waiting, 0, wait)
	}
	if a.Restored == nil {
		return
	}
	if warning, pending := PendingRollback(a.Name, h); pending && a.Restored.Err == nil {
		d.warn(warning)
		return
	}
	reason := model.RolledBackTo(a.Restored.Number) + ": " + h.Rollback.Cause
	command := approveCommand(o.w, a.Name, []report.HoldKind{report.HoldRollback}, nil)
	message := reason
	switch {
	case a.Restored.Err != nil:
		message = fmt.Sprintf("%s is left as it is: version %d, to which it is rolled back, cannot be read: %v", a.Name, a.Restored.Number, a.Restored.Err)
		d.fail(report.Problem{Addon: a.Name, Message: message}, false)
	case line.Ready == line.Objects || line.State == report.Paused:
	case !h.Rollback.Failed:
		message += "; not healthy now: " + line.Message
	default:
		message += "; the restored version is not healthy either: " + line.Message
		d.fail(report.Problem{Addon: a.Name, Message: fmt.Sprintf("%s is not healthy after its rollback to version %d either, and nothing more is tried", a.Name, a.Restored.Number)}, false)
	}
	line.noteAbout(line.Object, report.RolledBack, message)
	d.Holds = append(d.Holds, report.Hold{Kind: report.HoldRollback, Addon: a.Name, Reason: reason, Command: command})
}

// PendingRollback tells of one that is ordered, and waits for a pass or for the end of a pause.
func PendingRollback(addon string, h ledger.History) (warning report.Problem, pending bool) {
	if h.Rollback == nil || h.Rollback.To == h.Restored {
		return warning, false
	}
	return report.Problem{Addon: addon, Message: fmt.Sprintf("the rollback of %s to version %d has not been carried out yet", addon, h.Rollback.To)}, true
}

// addHistoryWarning warns once, however many addons it concerns.
func (o outcome) addHistoryWarning(d *draft) {
	histories := o.versions.Histories
	if len(histories) >= rollback.MaxHistories && len(o.items.Addons) > len(histories) {
		d.warn(report.Problem{Message: fmt.Sprintf("%d addons have a history, which is the limit, so the others cannot be rolled back", len(histories))})
	}
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		if cause := histories[name].Error; cause != "" {
			d.warn(report.Problem{Message: "the history is not recorded, so a change cannot be rolled back: " + cause})
			return
		}
	}
}
