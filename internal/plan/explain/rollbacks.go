package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// This file puts trials and rollbacks into the report.

// addRollback takes the addon's line as its objects have made it.
func addRollback(d *draft, line *addonLine, a *addon.Step) {
	record := a.Record
	if deadline := a.Deadline; !deadline.At.IsZero() {
		wait := report.Wait{Addon: a.Name, Until: deadline.At}
		switch {
		case deadline.Fault == "":
			wait.For = a.Name + " to stay healthy for the grace period"
		case a.Restored != nil || record.Trial.Fallback == 0:
			wait.For = deadline.Fault
		default:
			wait.For, line.RollbackAt = fmt.Sprintf("%s to become healthy, or it is rolled back: %s", a.Name, deadline.Fault), deadline.At.UTC().Truncate(time.Second)
		}
		d.Waiting = slices.Insert(d.Waiting, 0, wait)
	}
	if a.Restored == nil {
		return
	}
	if warning, pending := PendingRollback(a.Name, record); pending && a.Restored.Err == nil {
		d.warn(warning)
		return
	}
	for _, key := range a.Restored.Revoked {
		d.warn(report.Problem{Addon: a.Name, Object: key.Ref(), Message: fmt.Sprintf(
			"it is left as it is, since in version %d it may hold an earlier value of a secret variable; fix the files to end the rollback", a.Restored.Number)})
	}
	message := model.RolledBackTo(a.Restored.Number) + ": " + record.Rollback.Cause
	switch {
	case a.Restored.Err != nil:
		message = fmt.Sprintf("%s is left as it is: version %d, to which it is rolled back, cannot be read: %v", a.Name, a.Restored.Number, a.Restored.Err)
		d.fail(report.Problem{Addon: a.Name, Message: message}, false)
	case line.Ready == line.Objects || line.State == report.Paused:
	case !record.Rollback.Failed:
		message += "; not healthy now: " + line.Message
	default:
		message += "; the restored version is not healthy either: " + line.Message
		d.fail(report.Problem{Addon: a.Name, Message: fmt.Sprintf("%s is not healthy after its rollback to version %d either, and nothing more is tried", a.Name, a.Restored.Number)}, false)
	}
	line.noteAbout(line.Object, report.RolledBack, message)
}

// PendingRollback tells of one that is ordered, and waits for a pass or for the end of a pause.
func PendingRollback(addon string, record ledger.Record) (warning report.Problem, pending bool) {
	if record.Rollback == nil || record.Rollback.To == record.Past().Restored {
		return warning, false
	}
	return report.Problem{Addon: addon, Message: fmt.Sprintf("the rollback of %s to version %d has not been carried out yet", addon, record.Rollback.To)}, true
}

// addHistoryWarning warns once, however many addons it concerns.
func (o Outcome) addHistoryWarning(d *draft) {
	histories, cause := 0, ""
	for _, step := range o.Steps.All {
		if past := step.Record.History; past != nil {
			histories, cause = histories+1, cmp.Or(cause, past.Error)
		}
	}
	if histories >= addon.MaxHistories && len(o.Items.Addons) > histories {
		d.warn(report.Problem{Message: fmt.Sprintf("%d addons have a history, which is the limit, so the others cannot be rolled back", histories)})
	}
	if cause != "" {
		d.warn(report.Problem{Message: "the history is not recorded, so a change cannot be rolled back: " + cause})
	}
}
