package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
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
	addon = s.ledger.NameOf(addon)
	objects, err := s.objectsOf(ctx, addon)
	if err != nil {
		return result, err
	}
	mask := &secret.Mask{}
	timeline, err := s.timeline(ctx, addon, objects, mask)
	if err != nil {
		return result, err
	}
	record := s.ledger.Record(addon)
	inForce, err := s.inForce(ctx, addon)
	if err != nil {
		return result, err
	}
	if inForce != nil {
		content, _ := inForce.Content()
		content.AddTo(mask)
	}
	if running, entry, cancels := timeline.Cancel(record, inForce); cancels && (to == 0 || to == running) {
		return s.cancel(ctx, addon, timeline.Stored, running, entry)
	}
	standing := record.Rollback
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
	steps, err := s.effects(ctx, addon, restoration(addon, record, to, content, inForce), objects, mask)
	if err != nil {
		return result, fmt.Errorf("cannot roll %s back to version %d: %s", addon, to, mask.Text(err.Error()))
	}
	for _, v := range timeline.Stored.Versions {
		if v.Number == to && v.Outcome != history.Healthy {
			steps = append(steps, Step{Action: "warning", Message: fmt.Sprintf("the outcome of version %d is: %s", to, v.Outcome)})
		}
	}
	if err := s.orderRollback(ctx, addon, to, "ordered by "); err != nil {
		return result, err
	}
	result.Steps = slices.Concat(steps, s.rollbackNotes(ctx, addon))
	return s.finish(ctx, result, "RollbackOrdered", fmt.Sprintf("ordered the rollback of %s to version %d", addon, to))
}

// cancel ends a change that has not been applied, by a rollback to the version that runs. entry is that version, if the history lacks it.
func (s *Set) cancel(ctx context.Context, addon string, stored history.History, running int, entry *history.Entry) (Result, error) {
	result := s.newResult()
	if entry != nil && !s.DryRun {
		if err := s.home.Histories(s.client).AddVersion(ctx, ledger.HistoryID(s.ledger.Addons, addon), stored, *entry); err != nil {
			return result, fmt.Errorf("cannot record the version of %s that runs: %w", addon, err)
		}
	}
	if err := s.orderRollback(ctx, addon, running, "its change was cancelled by "); err != nil {
		return result, err
	}
	result.Steps = append(result.Steps, Step{Action: "note", Addon: addon, Message: fmt.Sprintf("its change has not been applied, so version %d stays; --to names an earlier one", running)})
	if hook := s.ledger.Record(addon).Hooks; hook.Waiting != "" && hook.Attempt.Started {
		result.Steps = append(result.Steps, Step{Action: "note", Addon: addon, Object: hook.WaitingFor().Ref(), Message: "this hook is left to finish, and no other starts"})
	}
	result.Steps = append(result.Steps, s.rollbackNotes(ctx, addon)...)
	return s.finish(ctx, result, "RollbackOrdered", "cancelled the change of "+addon)
}

func (s *Set) orderRollback(ctx context.Context, addon string, to int, causeBy string) error {
	order := ledger.Rollback{To: to, Cause: text.Shorten(causeBy+s.who(ctx), rollback.MaxCause)}
	return s.update(ctx, func(l *ledger.Ledger) {
		id := ledger.HistoryID(l.Addons, addon)
		l.Edit(addon, func(r *ledger.Record) { r.History, r.Rollback = cmp.Or(r.History, &ledger.Past{ID: id}), &order })
	})
}

func (s *Set) mayRollBack(ctx context.Context, addon string) error {
	if err := s.checkAddon(ctx, addon); err != nil {
		return err
	}
	switch record := s.ledger.Record(addon); {
	case record.Released != nil:
		return fmt.Errorf("%s is released, and has no history", addon)
	case record.Files.IsZero() || record.Absence != "":
		return fmt.Errorf("%s has no files; put them back to install it again", addon)
	}
	return nil
}

// inForce returns the stored copy of an addon's version in force, or nil.
func (s *Set) inForce(ctx context.Context, addon string) (*applied.Copy, error) {
	if s.copies == nil {
		secrets, err := s.home.LoadApplied(ctx, s.client)
		if err != nil {
			return nil, fmt.Errorf("cannot read the version of %s that is in force: %w", addon, err)
		}
		_, s.copies = applied.From(secrets)
	}
	for _, c := range s.copies[addon] {
		if c.Digest == s.ledger.Record(addon).InForce {
			return c, nil
		}
	}
	return nil, nil
}

// restoration returns a version with the secrets that are in force, as the daemon would restore it.
func restoration(addon string, record ledger.Record, number int, content history.Content, inForce *applied.Copy) *manifest.Restoration {
	return rollback.Target{Addon: addon, Number: number, HasChart: record.Chart != nil}.Restoration(content, nil, rollback.InPlaceOfFiles(inForce))
}

// effects gives a step for each object that changes, with its diff in a dry run.
func (s *Set) effects(ctx context.Context, addon string, version *manifest.Restoration, objects []*object.Object, mask *secret.Mask) (steps []Step, _ error) {
	if version.Err != nil {
		return nil, version.Err
	}
	// Without them, the diff shows replicas that would be left alone.
	autoscalers, _ := s.list(ctx, []object.Kind{object.Autoscaler}, "")
	effects, err := rollback.Preview(s.home.Set, version, objects, autoscalers)
	for _, effect := range effects {
		step := Step{Action: string(report.Update), Addon: addon, Object: effect.Ref()}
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
	for _, key := range version.Revoked {
		steps = append(steps, Step{Action: "keep", Addon: addon, Object: key.Ref(), Message: "in that version it may hold an earlier value of a secret variable"})
	}
	return steps, err
}

func (s *Set) rollbackNotes(ctx context.Context, addon string) (steps []Step) {
	note := func(message string) { steps = append(steps, Step{Action: "note", Message: message}) }
	if cause := s.ledger.Record(addon).Past().Error; cause != "" {
		steps = append(steps, Step{Action: "warning", Message: "the version before the current one is not in the history: " + cause})
	}
	if s.ledger.Paused(addon) {
		note(addon + " is paused, so nothing happens until it is resumed")
	} else if leadership := lease.Survey(ctx, s.client, s.home).Leadership(""); leadership != nil && leadership.Leader != "" {
		note("the daemon carries it out at once; status shows how it goes")
	} else {
		note("no daemon leads, so the next sync or run carries it out")
	}
	note("it lasts until the addon's files change, or until approve --hold=rollback")
	return steps
}
