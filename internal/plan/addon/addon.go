// Package addon follows each addon through its life, from one record in the ledger.
//
// Identify finds each addon's record, whatever its file is called now. Decide assesses every addon, and
// then advances each: a new version waits for its turn, has the version before it recorded, runs its
// pre-hooks, is applied, runs its post-hooks and is put on trial. Retire ends the records of addons whose
// files are gone. What is pruned, and how traffic and host ports move, follows from the objects, and is
// decided elsewhere.
package addon

import (
	"cmp"
	"maps"

	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
)

// Input is what the earlier steps of a plan have found.
type Input struct {
	Items    model.Items
	Healths  model.Healths
	Stale    []*prune.Stale
	Failures backoff.Failures
	InForce  *InForce
}

// Steps holds the step of each addon that has files.
type Steps struct {
	// All is in the order of the addons.
	All    []*Step
	ByName map[string]*Step
	Turns  map[string]model.Turn
	Needs  []model.Need
	// Postponed is true when a change waits for another addon, and Stopped when that is because a serial rollout has stopped.
	Postponed, Stopped bool
}

// Decide assesses and advances every addon.
func Decide(w *model.World, in Input) Steps {
	s := &assessor{Input: in, w: w, reader: &model.Reader{Facts: w.Facts}, stale: indexStale(in.Stale), blockersOf: prune.Blockers(in.Stale)}
	observed := make([]*Observed, len(in.Items.Addons))
	for i, a := range in.Items.Addons {
		observed[i] = s.assess(a)
	}
	steps := Steps{ByName: make(map[string]*Step, len(observed)), Turns: make(map[string]model.Turn, len(observed)), Needs: s.reader.Needs}
	order, room := newRollout(w, observed), roomIn(w.Ledger.Addons)
	for _, o := range observed {
		record := w.Ledger.Addons[o.Name]
		waitsFor, stopped := order.waitsFor(o)
		o.waitsFor, o.room = waitsFor, room.without(record)
		step := Advance(w, record, o)
		room = o.room.with(step.Record)
		if step.Record.StopsRollout {
			order.stoppedAt = cmp.Or(order.stoppedAt, o.Name)
		}
		steps.All = append(steps.All, step)
		steps.ByName[o.Name], steps.Turns[o.Name] = step, step.Turn
		steps.Postponed = steps.Postponed || step.Record.Waiting
		steps.Stopped = steps.Stopped || step.Record.Waiting && stopped
	}
	return steps
}

// Unfinished says for each addon whose change is held or whose hooks are not over, why. Its version in force needs all of its objects meanwhile.
func (s Steps) Unfinished() map[string]string {
	reasons := map[string]string{}
	for _, step := range s.All {
		if step.Turn == model.OnlyRepairs {
			reasons[step.Name] = "it waits for another addon"
		} else if step.run != nil && step.run.Reason != "" {
			reasons[step.Name] = step.run.Reason
		}
	}
	return reasons
}

// Choice returns the identified one, with what has been found out since about each chart's release.
func (s Steps) Choice(identified Choice) Choice {
	choice := Choice{Installations: maps.Clone(identified.Installations), Rollbacks: identified.Rollbacks}
	for _, step := range s.All {
		if step.chart != nil {
			choice.Installations[step.Name] = installationOf(step.chart)
		}
	}
	return choice
}
