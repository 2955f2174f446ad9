package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/rollback"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Rollback orders that an addon goes back to a version or, with 0, to its last healthy one. The next pass does it.
func (s *Set) Rollback(ctx context.Context, addon string, to int) (Result, error) {
	result := s.newResult()
	if err := s.mayRollBack(ctx, addon); err != nil {
		return result, err
	}
	objects, err := s.objectsOf(ctx, addon)
	if err != nil {
		return result, err
	}
	mask := &secret.Mask{}
	timeline, err := s.timeline(ctx, addon, objects, mask)
	if err != nil {
		return result, err
	}
	standing := s.ledger.Histories[addon].Rollback
	if standing != nil {
		to = cmp.Or(to, standing.To)
	}
	to, content, err := timeline.Choose(to)
	if err != nil {
		return result, fmt.Errorf("cannot roll %s back: %w", addon, err)
	}
	if standing != nil && to == standing.To {
		result.Summary = fmt.Sprintf("%s is rolled back to version %d already; --to names another version", addon, to)
		return result, nil
	}
	steps, err := s.effects(ctx, rollback.Target{Addon: addon, Number: to}, content, objects, mask)
	if err != nil {
		return result, fmt.Errorf("cannot roll %s back to version %d: %s", addon, to, mask.Text(err.Error()))
	}
	for _, v := range timeline.Stored.Versions {
		if v.Number == to && v.Outcome != history.Healthy {
			steps = append(steps, Step{Action: "warning", Message: fmt.Sprintf("the outcome of version %d is: %s", to, v.Outcome)})
		}
	}
	cause := text.Shorten("ordered by "+s.who(ctx), 240)
	err = s.update(ctx, func(l *ledger.Ledger) {
		h := l.Histories[addon]
		h.ID, h.Rollback = ledger.HistoryID(l.Histories, addon), &ledger.Rollback{To: to, From: l.FilesDigest(addon), Cause: cause}
		l.Histories = with(l.Histories, addon, h)
	})
	if err != nil {
		return result, err
	}
	result.Steps = slices.Concat(steps, s.rollbackNotes(ctx, addon))
	return s.finish(ctx, result, "RollbackOrdered", fmt.Sprintf("ordered the rollback of %s to version %d", addon, to))
}

func (s *Set) mayRollBack(ctx context.Context, addon string) error {
	if err := s.checkAddon(ctx, addon); err != nil {
		return err
	}
	switch _, released := s.ledger.Released[addon]; {
	case released:
		return fmt.Errorf("%s is released, and has no history", addon)
	case s.ledger.FilesDigest(addon) == "":
		return fmt.Errorf("%s has no files; put them back to install it again", addon)
	}
	return nil
}

// effects gives a step for each object that changes, with its diff in a dry run.
func (s *Set) effects(ctx context.Context, target rollback.Target, content history.Content, objects []*object.Object, mask *secret.Mask) (steps []Step, _ error) {
	version := target.Restoration(content, nil)
	if version.Err != nil {
		return nil, version.Err
	}
	// Without them, the diff shows replicas that would be left alone.
	autoscalers, _ := s.list(ctx, []object.Kind{object.Autoscaler}, "")
	effects, err := rollback.Preview(s.home.Set, version, objects, autoscalers)
	for _, effect := range effects {
		step := Step{Action: string(report.Update), Addon: target.Addon, Object: effect.Ref()}
		switch {
		case effect.After == nil:
			step.Action, step.Message = "stale", "it is not in that version, so the prune rules decide"
		case effect.Before == nil:
			step.Action = string(report.Create)
		}
		if s.DryRun && effect.After != nil {
			step.Diff = diff.Diff(mask, effect.Before, effect.After)
		}
		steps = append(steps, step)
	}
	return steps, err
}

func (s *Set) rollbackNotes(ctx context.Context, addon string) (steps []Step) {
	note := func(message string) { steps = append(steps, Step{Action: "note", Message: message}) }
	if cause := s.ledger.Histories[addon].Error; cause != "" {
		steps = append(steps, Step{Action: "warning", Message: "the version before the current one is not in the history: " + cause})
	}
	if _, paused := s.ledger.PauseOf(addon); paused {
		note(addon + " is paused, so nothing happens until it is resumed")
	} else if leadership := lease.Survey(ctx, s.client, s.home).Leadership(""); leadership != nil && leadership.Leader != "" {
		note("the daemon carries it out at once; status shows how it goes")
	} else {
		note("no daemon leads, so the next sync or run carries it out")
	}
	note("it lasts until the addon's files change, or until approve --hold=rollback")
	return steps
}

// endRollbacks lets the files' version be tried again.
func (a Approval) endRollbacks(l *ledger.Ledger) (steps []Step) {
	for _, addon := range slices.Sorted(maps.Keys(l.Histories)) {
		h := l.Histories[addon]
		if h.Rollback == nil || !a.covers(addon, object.Key{}) {
			continue
		}
		step := Step{Action: "note", Addon: addon, Message: stillHeld(report.HoldRollback)}
		if slices.Contains(a.Holds, report.HoldRollback) {
			h.Rollback = nil
			l.Histories[addon] = h
			step.Action, step.Message = "approve", "its rollback ends, and its files are applied again"
		}
		steps = append(steps, step)
	}
	return steps
}
