package hold

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Approval says which of the holds that the ledger now shows are lifted.
type Approval struct {
	// Addon is "" for all.
	Addon string
	// Holds is empty for those of the rollout and of prune rules 6 to 8.
	Holds []report.HoldKind
	// Objects, if there are any, limits it to those.
	Objects []object.Name
}

// Effect is what an approval did about one hold.
type Effect struct {
	Hold
	// Action is approve, warning, keep or note.
	Action, Message string
}

// Covers reports whether the approval is for a hold's addon and object, whatever its kind.
func (a Approval) Covers(l *ledger.Ledger, h Hold) bool {
	return (a.Addon == "" || l.NameOf(a.Addon) == l.NameOf(h.Addon)) && (len(a.Objects) == 0 || slices.Contains(a.Objects, h.Object.AsName()))
}

// Apply edits a ledger that shares its maps with no other.
func (a Approval) Apply(l *ledger.Ledger) (effects []Effect) {
	for _, h := range In(l) {
		switch {
		case !a.Covers(l, h):
		case h.staleUID != "":
			effects = append(effects, a.applyToStale(l, h)...)
		case slices.Contains(a.Holds, h.Kind) || len(a.Holds) == 0 && h.Kind == report.HoldOrder:
			effects = append(effects, Effect{h, "approve", h.lift(l, nil)})
		default:
			effects = append(effects, h.stillHeld())
		}
	}
	return effects
}

func (h Hold) stillHeld() Effect {
	return Effect{h, "note", "still held; to lift that, pass " + Flag(h.kinds())}
}

func (a Approval) applyToStale(l *ledger.Ledger, h Hold) []Effect {
	record := l.Stale[h.staleUID]
	named := slices.DeleteFunc(h.kinds(), func(kind report.HoldKind) bool { return !slices.Contains(a.Holds, kind) })
	var lifted []report.HoldKind
	switch {
	case len(a.Holds) == 0 && record.Rule >= report.RuleGrace:
		named, lifted = routine, routine
	case len(named) == 0:
		// Leftovers are many, and seldom what was meant.
		if h.Kind == "" || len(a.Objects) == 0 && slices.Contains(record.Holds, report.HoldLeftBehind) {
			return nil
		}
		return []Effect{h.stillHeld()}
	case len(a.Objects) == 0 && MustBeNamed(named[0], h.Object.Kind):
		if slices.Contains(record.Lifted, named[0]) {
			return nil
		}
		return []Effect{{h, "keep", "it may hold data, so it is deleted only when --object names it"}}
	default:
		// The kinds that are named with a present one may be those that follow it.
		lifted = sets.List(sets.New(a.Holds...).Intersection(sets.New(routine...)).Insert(named...))
	}
	effects := []Effect{{h, "approve", h.lift(l, lifted)}}
	if record.Serving && slices.Contains(named, report.HoldSuccessor) {
		effects = append(effects, Effect{h, "warning", "this removes a working version, and nothing healthy has taken its place"})
	}
	return effects
}
