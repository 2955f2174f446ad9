package rollback

import (
	"errors"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file serves the operator's commands, which have no directory.

// Timeline is an addon's stored versions, and the one that is live.
type Timeline struct {
	Stored history.History
	// Current has the number that the live version has, or will get when it is replaced. That is 0 if nothing is live.
	Current history.Header
	live    history.Content
	// newest is the last stored version, with the secrets that are in force.
	newest history.Content
}

// NewTimeline takes what the ledger says of the addon. inForce may be nil.
func NewTimeline(stored history.History, present Running, record ledger.Record, inForce *applied.Copy) Timeline {
	h := record.Past()
	t := Timeline{Stored: stored, live: present.Content()}
	// The Namespace and CRDs that go ahead of an install are no version. A rollback to them would remove the addon.
	if len(present) == 0 || record.Unapplied() && !present.Has(Restorable) {
		return t
	}
	newest := stored.Newest()
	t.newest, _ = newest.Content()
	if files := InPlaceOfFiles(inForce); files != nil {
		t.newest = Rotate(t.newest, files, files.AddonByName[inForce.Addon], record.Chart != nil).Content
	}
	t.Current = history.Header{Number: newest.Number + 1, Since: h.Since, Revision: string(h.Revision), Restored: h.Restored, Change: Describe(t.newest, t.live)}
	if h.Since.IsZero() {
		t.Current.Since, t.Current.Revision = present.Created(), string(record.FirstRevision)
	}
	// It is recorded, but its successor has not been applied.
	if t.newest.SameObjects(t.live) && h.Restored == 0 && newest.Outcome != history.Cancelled {
		t.Current = newest.Header
	}
	switch {
	case !present.Healthy():
		t.Current.Outcome = history.Unhealthy
	case record.Trial != nil && record.Trial.Unapplied == 0 || present.Has(NeverRan):
		t.Current.Outcome = history.Unproven
	default:
		t.Current.Outcome = history.Healthy
	}
	return t
}

// Choose checks the number of a version to go back to. For 0, it finds the last healthy one that is not what runs now.
func (t Timeline) Choose(number int) (int, history.Content, error) {
	if len(t.Stored.Versions) == 0 {
		return 0, history.Content{}, errors.New("it has no earlier version")
	}
	if number == 0 {
		for _, v := range slices.Backward(t.Stored.Versions) {
			if content, _ := v.Content(); v.Outcome == history.Healthy && !content.SameObjects(t.live) {
				return t.Choose(v.Number)
			}
		}
		return 0, history.Content{}, errors.New("no other version of it is known to have been healthy; history lists those that --to can name")
	}
	content, err := t.Stored.Content(number)
	switch {
	case slices.ContainsFunc(t.Stored.Versions, func(v history.Entry) bool { return v.Number == number && v.Outcome == history.Cancelled }):
		return 0, content, fmt.Errorf("version %d was cancelled before it was applied", number)
	case err != nil && number == t.Current.Number:
		return 0, content, fmt.Errorf("version %d is the current one", number)
	case err != nil:
		return 0, content, fmt.Errorf("version %d cannot be used: %w", number, err)
	}
	return number, content, nil
}

// Cancel is for an addon whose change has touched nothing yet, and whose running version is healthy. It returns that
// version, since going further back would undo what works. The entry is not nil if it must first be added to the history.
func (t Timeline) Cancel(record ledger.Record, inForce *applied.Copy) (number int, add *history.Entry, cancels bool) {
	newest := t.Stored.Newest()
	// A chart's crds/ are applied before its pre-hooks, and a hook may have scaled a workload down.
	recorded := newest.Outcome == history.Healthy && restorable(t.newest).SameObjects(restorable(t.live))
	switch {
	case record.Rollback != nil || t.Current.Number == 0 || record.Pause != nil && !record.Partial:
		return 0, nil, false
	case recorded && (record.Unapplied() || record.Partial && record.Hooks.Phase != ledger.PostHooks):
		return newest.Number, nil, true
	case t.Current.Outcome != history.Healthy || !record.Unapplied() || isIncomplete(record):
		return 0, nil, false
	}
	header := t.Current
	header.Number = newest.Number + 1
	content := t.live
	if inForce != nil {
		content = withVariables(content, inForce)
	}
	entry, err := history.New(header, content)
	return header.Number, &entry, err == nil
}

// isIncomplete is true when the version that runs lacks some of its objects or hooks, so that it must not be recorded as healthy.
func isIncomplete(record ledger.Record) bool {
	return record.Chart != nil && !record.Chart.Installed || record.Partial && record.Hooks.Phase != ledger.PreHooks
}

func restorable(c history.Content) history.Content {
	return history.Content{Objects: slices.DeleteFunc(slices.Clone(c.Objects), func(o history.Object) bool { return len(o.Manifest) == 0 })}
}
