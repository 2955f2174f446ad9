package plan

import (
	"fmt"
	"strings"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// heedSetbacks holds back the actions that failed a moment ago, and turns a refused change of an
// immutable field into a recreate where that is allowed.
func (p *planner) heedSetbacks() {
	for _, it := range p.items {
		setback, found := p.Setbacks[it.Key]
		if it.action == nil || !found || setback.Digest != it.Digest || setback.UID != uidOf(it.live) {
			continue
		}
		message, passing := setback.Message, setback.Passing
		if len(setback.Immutable) > 0 {
			fields := strings.Join(setback.Immutable, ", ")
			obstacle := p.recreateObstacle(it)
			if obstacle == "" {
				it.do(Recreate, report.Recreate, it.action.Intent, fields+" cannot change in place")
				continue
			}
			message = fields + " is immutable; " + obstacle
			passing = it.Kind == object.Job && !it.live.Health.Finished
		}
		if p.Now.Before(setback.RetryAt) {
			p.requeueAt(setback.RetryAt)
			it.action, it.passing, it.retried = nil, passing, true
			it.fail("%s", message)
			if it.UnknownField != nil && strings.Contains(message, "unknown field") {
				it.failure = it.UnknownField
			}
		}
	}
}

func uidOf(o *object.Object) string {
	if o == nil {
		return ""
	}
	return o.UID
}

func (p *planner) recreateObstacle(it *item) string {
	switch {
	case object.HoldsData(it.Kind):
		return fmt.Sprintf("a %s is never recreated, even with %s", it.Kind.Kind, object.RecreateAnnotation)
	case !it.Is(object.RecreateAnnotation) && (it.Kind != object.Job || !it.live.Health.Finished):
		return fmt.Sprintf(`add the annotation %s: "true" to have the object deleted and created`, object.RecreateAnnotation)
	case !it.Is(object.RecreateAnnotation) && it.live.KeptBy() != "":
		return fmt.Sprintf(`%s keeps the Job; add the annotation %s: "true" to replace it`, it.live.KeptBy(), object.RecreateAnnotation)
	case !p.Prune:
		return "--prune=false keeps " + object.RecreateAnnotation + " from deleting it"
	case p.LedgerFault != "":
		return "nothing is deleted while " + p.LedgerFault
	case diff.InHandover(it.live):
		return "it is recreated once its handover has ended"
	}
	return ""
}
