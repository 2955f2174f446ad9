package prune

import (
	"fmt"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// RecreateObstacle says why an object may not be deleted and created for a change of an
// immutable field, or "".
func RecreateObstacle(w *model.World, wanted *manifest.Entry, live *object.Object) string {
	// What was recreated on the way there must be on the way back.
	asked := wanted.Is(object.RecreateAnnotation) || w.Ledger.Addons[wanted.From.Addon].Rollback != nil && live.Is(object.RecreateAnnotation)
	switch {
	case object.HoldsData(wanted.Kind):
		return fmt.Sprintf("a %s is never recreated, even with %s", wanted.Kind.Kind, object.RecreateAnnotation)
	case live.Paused():
		return "it is paused"
	case !asked && (wanted.Kind != object.Job || !live.Health.Finished):
		return fmt.Sprintf(`add the annotation %s: "true" to have the object deleted and created`, object.RecreateAnnotation)
	case !asked && live.KeptBy() != "":
		return fmt.Sprintf(`%s keeps the Job; add the annotation %s: "true" to replace it`, live.KeptBy(), object.RecreateAnnotation)
	case !w.Prune:
		return "--prune=false keeps " + object.RecreateAnnotation + " from deleting it"
	case w.Ledger.Fault() != nil:
		return fmt.Sprintf("nothing is deleted while %v", w.Ledger.Fault())
	case diff.InHandover(live):
		return "it is recreated once its handover has ended"
	}
	return ""
}
