package backoff

import (
	"fmt"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// Fight is a write that someone keeps undoing, and that is put off for a while.
type Fight struct {
	Failure
	action *model.Action
	pause  time.Duration
}

// FindFight returns the fight that an action would go on with, or nil.
func (f Failures) FindFight(action *model.Action, now time.Time) *Fight {
	r := f.find(action.Key, digestOf(action))
	applies := action.Operation == model.Create || action.Operation == model.Apply
	if !applies || len(r.repairs) < fightRepairs || now.Sub(r.repairs[0]) > fightWindow {
		return nil
	}
	pause := min(max(2*r.pause, fightWindow), longestPause)
	return &Fight{Failure: Failure{Message: describeFight(action), RetryAt: now.Add(pause)}, action: action, pause: pause}
}

func describeFight(action *model.Action) string {
	const prefix = "conflict with another writer: "
	switch {
	case action.Live == nil:
		return prefix + "something keeps deleting it; backing off"
	case len(action.Drift) == 0:
		return prefix + diff.ManagerOf(action.Live, object.LastAppliedAnnotation) + " keeps applying another manifest; backing off"
	}
	return fmt.Sprintf("%s%s keeps changing %s; backing off. To leave the field to it, name it in the annotation %s",
		prefix, diff.ManagerOf(action.Live, action.Drift[0]), action.Drift[0], object.IgnoreAnnotation)
}

// RecordFight starts a fight's pause.
func (f Failures) RecordFight(fight *Fight, now time.Time) {
	r := f.use(fight.action, now)
	r.failure, r.uid, r.pause = &fight.Failure, uidOf(fight.action), fight.pause
}
