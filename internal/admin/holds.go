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
	name := cmp.Or(addon, ledger.WholeSet)
	err := s.update(ctx, func(l *ledger.Ledger) {
		if earlier, paused := l.Pauses[name]; paused {
			pause.Since, pause.Reason = earlier.Since, cmp.Or(pause.Reason, earlier.Reason)
		}
		l.Pauses = with(l.Pauses, name, pause)
	})
	if err != nil {
		return result, err
	}
	result.Steps = append(result.Steps, Step{Action: "pause", Addon: addon, Message: pause.Reason})
	return s.finish(ctx, result, "Paused", strings.TrimSuffix("paused "+subject(addon)+": "+pause.Reason, ": "))
}

func with[V any](m map[string]V, key string, value V) map[string]V {
	if m == nil {
		m = map[string]V{}
	}
	m[key] = value
	return m
}

// Resume ends an addon's pause or release or, with "", the pause of the whole set.
func (s *Set) Resume(ctx context.Context, addon string) (Result, error) {
	result := s.newResult()
	if err := s.checkAddon(ctx, addon); err != nil {
		return result, err
	}
	name := cmp.Or(addon, ledger.WholeSet)
	pause, paused := s.ledger.Pauses[name]
	_, released := s.ledger.Released[addon]
	if !paused && !released {
		result.Summary = subject(addon) + " is not paused"
		if len(s.ledger.Pauses) > 0 {
			result.Summary = fmt.Sprintf("%s has no pause of its own; paused: %s", subject(addon), listOrNone(slices.Sorted(maps.Keys(s.ledger.Pauses))))
		}
		return result, nil
	}
	// The objects are read first, since the daemon puts them right as soon as the pause ends.
	objects, listErr := s.objectsOf(ctx, addon)
	if err := s.update(ctx, func(l *ledger.Ledger) { delete(l.Pauses, name); delete(l.Released, addon) }); err != nil {
		return result, err
	}
	result.Steps = append(result.Steps, Step{Action: "resume", Addon: addon})
	result.Steps = append(result.Steps, s.adoptNote(released)...)
	for _, o := range objects {
		if added := diff.AddedSince(o, pause.Since); paused && len(added) > 0 {
			result.add("note", o, "added by hand, and left in place: "+strings.Join(added, ", "))
		}
	}
	if listErr != nil {
		result.Steps = append(result.Steps, Step{Action: "note", Message: "fields added by hand are not listed: " + listErr.Error()})
	}
	for _, other := range slices.Sorted(maps.Keys(s.ledger.Pauses)) {
		if other != name && (addon == "" || other == ledger.WholeSet) {
			result.Steps = append(result.Steps, Step{Action: "note", Message: subject(strings.TrimPrefix(other, ledger.WholeSet)) + " is still paused"})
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
	result.Steps = append(result.Steps, s.adoptNote(len(s.ledger.Released) > 0)...)
	err := s.update(ctx, func(l *ledger.Ledger) {
		names = sets.List(sets.KeySet(l.Pauses).Union(sets.KeySet(l.Released)))
		l.Pauses, l.Released = nil, nil
	})
	if err != nil || len(names) == 0 {
		result = s.newResult()
		result.Summary = "nothing is paused or released"
		return result, err
	}
	for i, name := range names {
		addon := strings.TrimPrefix(name, ledger.WholeSet)
		result.Steps, names[i] = append(result.Steps, Step{Action: "resume", Addon: addon}), subject(addon)
	}
	return s.finish(ctx, result, "Resumed", "resumed "+text.ListSome(names))
}
