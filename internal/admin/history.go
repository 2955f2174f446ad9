package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/explain"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// HistoryResult is the result of the history command.
type HistoryResult struct {
	Version  int              `json:"version"`
	Set      string           `json:"set"`
	Versions []HistoryLine    `json:"versions"`
	Warnings []report.Problem `json:"warnings"`
}

// HistoryLine is one version of an addon.
type HistoryLine struct {
	Addon  string `json:"addon"`
	Number int    `json:"number"`
	// Current is true for the version that is live.
	Current  bool            `json:"current"`
	Time     time.Time       `json:"time,omitzero"`
	Revision string          `json:"revision,omitempty"`
	Outcome  history.Outcome `json:"outcome"`
	// Cause says why it was rolled back, or cannot be read.
	Cause string `json:"cause,omitempty"`
	// Restores is the version that a rollback made it from.
	Restores int    `json:"restores,omitempty"`
	Change   string `json:"change"`
}

const unreadable history.Outcome = "unreadable"

// History lists the versions of an addon or, with "", of all.
func (s *Set) History(ctx context.Context, addon string) (HistoryResult, error) {
	result := HistoryResult{Version: report.Version, Set: s.home.Set, Versions: []HistoryLine{}, Warnings: []report.Problem{}}
	if err := s.checkAddon(ctx, addon); err != nil {
		return result, err
	}
	objects, err := s.objectsOf(ctx, addon)
	if err != nil {
		return result, err
	}
	byAddon := map[string][]*object.Object{}
	for name, record := range s.ledger.Addons {
		if record.History != nil && (addon == "" || name == s.ledger.NameOf(addon)) {
			byAddon[name] = nil
		}
	}
	for _, o := range objects {
		name := s.ledger.NameOf(o.Addon())
		byAddon[name] = append(byAddon[name], o)
	}
	mask := &secret.Mask{}
	for _, name := range slices.Sorted(maps.Keys(byAddon)) {
		timeline, err := s.timeline(ctx, name, byAddon[name], mask)
		if err != nil {
			return result, err
		}
		result.add(name, timeline, s.ledger.Record(name))
	}
	secret.Hide(mask, &result)
	return result, nil
}

// timeline also makes the secrets of its versions known to the mask.
func (s *Set) timeline(ctx context.Context, addon string, objects []*object.Object, mask *secret.Mask) (t rollback.Timeline, err error) {
	record := s.ledger.Record(addon)
	// The Secrets outlive a ledger that was deleted, or rewritten by the first release.
	stored, err := s.home.Histories(s.client).LoadHistory(ctx, ledger.HistoryID(s.ledger.Addons, addon))
	if err != nil {
		return t, fmt.Errorf("cannot read the history of %s: %w", addon, err)
	}
	// While a change waits, a secret may have been rotated in the version that is recorded already.
	var inForce *applied.Copy
	if record.Unapplied() {
		if inForce, err = s.inForce(ctx, addon); err != nil {
			return t, err
		}
	}
	t = rollback.NewTimeline(stored, rollback.Present(objects, record.Past()), record, inForce)
	for _, v := range stored.Versions {
		content, _ := v.Content()
		content.AddTo(mask)
	}
	return t, nil
}

func (r *HistoryResult) add(addon string, t rollback.Timeline, record ledger.Record) {
	line := func(v history.Header) {
		r.Versions = append(r.Versions, HistoryLine{
			Addon: addon, Number: v.Number, Current: v.Number == t.Current.Number, Time: v.Since, Revision: v.Revision,
			Outcome: v.Outcome, Cause: v.Cause, Restores: v.Restored, Change: v.Change,
		})
	}
	for _, v := range t.Stored.Versions {
		if _, err := v.Content(); err != nil {
			v.Outcome, v.Cause = unreadable, err.Error()
		}
		if v.Number != t.Current.Number {
			line(v.Header)
		}
	}
	if t.Current.Number > 0 {
		line(t.Current)
	}
	if cause := record.Past().Error; cause != "" {
		r.Warnings = append(r.Warnings, report.Problem{Addon: addon, Message: fmt.Sprintf("the last change of %s is not recorded: %s", addon, cause)})
	}
	if warning, pending := explain.PendingRollback(addon, record); pending {
		r.Warnings = append(r.Warnings, warning)
	}
}

// deleteHistory removes that of an addon or, with "", those of all.
func (s *Set) deleteHistory(ctx context.Context, addon string) error {
	if s.DryRun {
		return nil
	}
	id := ""
	if addon != "" {
		id = ledger.HistoryID(s.ledger.Addons, addon)
	}
	if err := s.home.Histories(s.client).DeleteHistory(ctx, id); err != nil {
		return fmt.Errorf("cannot delete the history: %w", err)
	}
	return s.update(ctx, func(l *ledger.Ledger) {
		for name := range l.Addons {
			if addon == "" || name == addon {
				l.Edit(name, (*ledger.Record).ForgetHistory)
			}
		}
	})
}
