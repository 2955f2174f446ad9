package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
)

func subject(addon string) string { return cmp.Or(addon, "the whole set") }

// Pause keeps hands off an addon or, with "", the whole set.
func (s *Set) Pause(ctx context.Context, addon, reason string) (Result, error) {
	result := s.newResult()
	if err := s.checkAddon(ctx, addon); err != nil {
		return result, err
	}
	pause := ledger.Pause{By: s.who(ctx), Reason: text.Shorten(reason, 500), Since: time.Now().UTC().Truncate(time.Second)}
	err := s.update(ctx, func(l *ledger.Ledger) {
		if earlier := pauseOf(l, addon); earlier != nil {
			pause.Since, pause.Reason = earlier.Since, cmp.Or(pause.Reason, earlier.Reason)
		}
		if addon == "" {
			l.Pause = &pause
		} else {
			l.Edit(addon, func(r *ledger.Record) { r.Pause = &pause })
		}
	})
	if err != nil {
		return result, err
	}
	result.Steps = append(result.Steps, Step{Action: "pause", Addon: addon, Message: pause.Reason})
	return s.finish(ctx, result, "Paused", strings.TrimSuffix("paused "+subject(addon)+": "+pause.Reason, ": "))
}

// pauseOf returns an addon's own pause or, with "", that of the whole set.
func pauseOf(l *ledger.Ledger, addon string) *ledger.Pause {
	if addon == "" {
		return l.Pause
	}
	return l.Record(addon).Pause
}

// paused lists in order what has a pause of its own, with "" for the whole set.
func paused(l *ledger.Ledger) []string {
	names := slices.Sorted(maps.Keys(l.Addons))
	return slices.DeleteFunc(slices.Insert(names, 0, ""), func(name string) bool { return pauseOf(l, name) == nil })
}

// resume, for a name that no file has any more, also ends the pause of each addon that has come from it.
func resume(l *ledger.Ledger, addon string) {
	if addon == "" {
		l.Pause = nil
	}
	own, known := l.Addons[addon]
	for name, record := range l.Addons {
		if name == addon || (!known || own.Absence != "") && slices.Contains(record.Former, addon) {
			l.Edit(name, func(r *ledger.Record) { r.Pause, r.Released = nil, nil })
		}
	}
}

// Resume ends an addon's pause or release or, with "", the pause of the whole set.
func (s *Set) Resume(ctx context.Context, addon string) (Result, error) {
	result := s.newResult()
	if err := s.checkAddon(ctx, addon); err != nil {
		return result, err
	}
	pause, released := pauseOf(&s.ledger, addon), s.ledger.Released(addon)
	if pause == nil && !released {
		result.Summary = subject(addon) + " is not paused"
		if others := paused(&s.ledger); len(others) > 0 {
			others[0] = subject(others[0])
			result.Summary = fmt.Sprintf("%s has no pause of its own; paused: %s", subject(addon), listOrNone(others))
		}
		return result, nil
	}
	// The objects are read first, since the daemon puts them right as soon as the pause ends.
	objects, listErr := s.objectsOf(ctx, addon)
	var stillPaused []string
	err := s.update(ctx, func(l *ledger.Ledger) {
		resume(l, addon)
		stillPaused = paused(l)
	})
	if err != nil {
		return result, err
	}
	result.Steps = append(result.Steps, Step{Action: "resume", Addon: addon})
	result.Steps = append(result.Steps, s.adoptNote(released)...)
	for _, o := range objects {
		if pause == nil {
			break
		}
		if added := diff.AddedSince(o, pause.Since); len(added) > 0 {
			result.add("note", o, "added by hand, and left in place: "+strings.Join(added, ", "))
		}
	}
	if listErr != nil {
		result.Steps = append(result.Steps, Step{Action: "note", Message: "fields added by hand are not listed: " + listErr.Error()})
	}
	for _, other := range stillPaused {
		if addon == "" || other == "" {
			result.Steps = append(result.Steps, Step{Action: "note", Message: subject(other) + " is still paused"})
		}
	}
	return s.finish(ctx, result, "Resumed", "resumed "+subject(addon))
}

func (s *Set) adoptNote(released bool) []Step {
	if !released || s.home.Set == object.DefaultSet {
		return nil
	}
	return []Step{{Action: "note", Message: "pass --adopt to the next sync or run, to take the released objects back"}}
}

// ResumeAll ends every pause and release.
func (s *Set) ResumeAll(ctx context.Context) (Result, error) {
	result := s.newResult()
	var names []string
	var released []string
	err := s.update(ctx, func(l *ledger.Ledger) {
		released = slices.DeleteFunc(slices.Collect(maps.Keys(l.Addons)), func(name string) bool { return !l.Released(name) })
		if l.Inherited != nil {
			released = append(released, "")
		}
		names = sets.List(sets.New(paused(l)...).Insert(released...))
		l.Pause, l.Inherited = nil, nil
		for name := range l.Addons {
			l.Edit(name, func(r *ledger.Record) { r.Pause, r.Released = nil, nil })
		}
	})
	result.Steps = append(result.Steps, s.adoptNote(len(released) > 0)...)
	if err != nil || len(names) == 0 {
		result = s.newResult()
		result.Summary = "nothing is paused or released"
		return result, err
	}
	for i, addon := range names {
		result.Steps, names[i] = append(result.Steps, Step{Action: "resume", Addon: addon}), subject(addon)
	}
	return s.finish(ctx, result, "Resumed", "resumed "+text.ListSome(names))
}
