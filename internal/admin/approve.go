package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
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

func (a Approval) covers(addon string, key object.Key) bool {
	return (a.Addon == "" || a.Addon == addon) && (len(a.Objects) == 0 || slices.Contains(a.Objects, key.AsName()))
}

// Approve lifts some holds, for the very objects and manifests of this moment.
func (s *Set) Approve(ctx context.Context, a Approval) (Result, error) {
	result := s.newResult()
	if err := cmp.Or(s.checkAddon(ctx, a.Addon), s.checkObjects(a)); err != nil {
		return result, err
	}
	renewals, err := s.renewCertificates(ctx, a)
	if err != nil {
		return result, err
	}
	lifted := 0
	err = s.update(ctx, func(l *ledger.Ledger) {
		result.Steps = append(result.Steps[:0], slices.Concat(renewals, a.endRollbacks(l), a.liftOrder(l), a.skipHooks(l), a.liftChanges(l), a.liftStale(l))...)
		lifted = 0
		for _, step := range result.Steps {
			if step.Action == "approve" {
				lifted++
			}
		}
	})
	if err != nil {
		return s.newResult(), err
	}
	if lifted == 0 {
		result.Summary = "nothing was approved"
		if len(result.Steps) == 0 {
			result.Summary = subject(a.Addon) + " has nothing to approve; status shows what the last run or sync held, and why"
		}
		return result, nil
	}
	return s.finish(ctx, result, "Approved", fmt.Sprintf("approved %s of %s", text.Count(lifted, "hold"), subject(a.Addon)))
}

// checkObjects refuses a name that is most likely misspelt.
func (s *Set) checkObjects(a Approval) error {
	held := sets.New[object.Name]()
	note := func(addon, id string) {
		if key, _ := object.ParseID(id); a.covers(addon, key) {
			held.Insert(key.AsName())
		}
	}
	for _, record := range s.ledger.Stale {
		note(record.Addon, record.Object)
	}
	for id, change := range s.ledger.Changes {
		note(change.Addon, id)
	}
	for addon, run := range s.ledger.Hooks {
		note(addon, run.WaitingFor().ID())
	}
	for _, name := range a.Objects {
		if !held.Has(name) {
			return fmt.Errorf("%s has no held object %s; status lists those that are held, as kind/namespace/name or kind/name", subject(a.Addon), path.Join(name.Kind, name.Namespace, name.Name))
		}
	}
	return nil
}

func (a Approval) liftOrder(l *ledger.Ledger) (steps []Step) {
	if len(a.Objects) > 0 || len(a.Holds) > 0 && !slices.Contains(a.Holds, report.HoldOrder) {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(l.Addons)) {
		if record := l.Addons[name]; record.Held && a.covers(name, object.Key{}) {
			record.Approved = record.Pending
			l.Addons[name] = record
			steps = append(steps, Step{Action: "approve", Addon: name, Message: "its waiting change goes ahead"})
		}
	}
	return steps
}

func (a Approval) liftChanges(l *ledger.Ledger) (steps []Step) {
	for _, id := range slices.Sorted(maps.Keys(l.Changes)) {
		change := l.Changes[id]
		key, _ := object.ParseID(id)
		if change.Hold == "" || !a.covers(change.Addon, key) {
			continue
		}
		step := Step{Action: "note", Addon: change.Addon, Object: key.Ref(), Message: stillHeld(change.Hold)}
		if slices.Contains(a.Holds, change.Hold) {
			change.Approved = true
			l.Changes[id] = change
			step.Action, step.Message = "approve", "its manifest takes full effect"
		}
		steps = append(steps, step)
	}
	return steps
}

// skipHooks skips the hook that each addon waits for, in this run.
func (a Approval) skipHooks(l *ledger.Ledger) (steps []Step) {
	for _, addon := range slices.Sorted(maps.Keys(l.Hooks)) {
		run := l.Hooks[addon]
		key := run.WaitingFor()
		if run.Waiting == "" || !a.covers(addon, key) {
			continue
		}
		step := Step{Action: "note", Addon: addon, Object: key.Ref(), Message: stillHeld(report.HoldHook)}
		if slices.Contains(a.Holds, report.HoldHook) {
			run.Skipped, run.Waiting = append(run.Skipped, run.Waiting), ""
			l.Hooks[addon] = run
			step.Action, step.Message = "approve", "this hook is skipped, and the change goes on"
		}
		steps = append(steps, step)
	}
	return steps
}

func stillHeld(holds ...report.HoldKind) string {
	return "still held; to lift that, pass " + prune.HoldFlag(holds)
}

func (a Approval) liftStale(l *ledger.Ledger) (steps []Step) {
	for _, uid := range slices.SortedFunc(maps.Keys(l.Stale), func(a, b string) int { return strings.Compare(l.Stale[a].Object, l.Stale[b].Object) }) {
		record := l.Stale[uid]
		key, _ := object.ParseID(record.Object)
		if !a.covers(record.Addon, key) {
			continue
		}
		say := func(action, message string) {
			steps = append(steps, Step{Action: action, Addon: record.Addon, Object: key.Ref(), Message: message})
		}
		warn := func() {
			if record.Serving {
				say("warning", "this removes a working version, and nothing healthy has taken its place")
			}
		}
		holds := prune.HoldsOf(record)
		named := slices.DeleteFunc(slices.Clone(holds), func(hold report.HoldKind) bool { return !slices.Contains(a.Holds, hold) })
		switch {
		case len(a.Holds) == 0 && prune.Approvable(record.Rule):
			record.Approved = true
			say("approve", "will be pruned (was held by: "+output.RuleName(record.Rule)+")")
			warn()
		case len(named) == 0:
			// Leftovers are many, and seldom what was meant.
			if len(holds) > 0 && (len(a.Objects) > 0 || !slices.Contains(holds, report.HoldLeftBehind)) {
				say("note", stillHeld(holds...))
			}
		case len(a.Objects) == 0 && prune.MustBeNamed(named[0], key.Kind):
			if !slices.Contains(record.Lifted, named[0]) {
				say("keep", "it may hold data, so it is deleted only when --object names it")
			}
		default:
			// The holds that are named with a present one may be those that follow it.
			record.Lifted = sets.List(sets.New(a.Holds...).Delete(report.HoldOrder, report.HoldTraffic, report.HoldLeftBehind, report.HoldHook, report.HoldCertificate, report.HoldRollback).Insert(named...).Insert(record.Lifted...))
			say("approve", "will be pruned once the other rules allow ("+prune.HoldFlag(record.Lifted)+")")
			if slices.Contains(named, report.HoldSuccessor) {
				warn()
			}
		}
		l.Stale[uid] = record
	}
	return steps
}
