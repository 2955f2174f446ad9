package addon

import (
	"cmp"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
)

// Deadline is when a trial ends, unless something changes.
type Deadline struct {
	At time.Time
	// Fault is what does not work. With none, the version is proven then.
	Fault string
}

// Pulse is how often the server must be heard from while a clock runs, and how long progress must last.
func Pulse(timeout time.Duration) time.Duration {
	return min(max(timeout/10, time.Second/2), 5*time.Second)
}

// Counting reports whether the clock of any trial runs.
func Counting(l ledger.Ledger) bool {
	for _, record := range l.Addons {
		if record.Trial != nil && !record.Trial.Since.IsZero() {
			return true
		}
	}
	return false
}

// beginTrial returns the trial of a change, or nil. works is true if the version that it replaces does.
func (c change) beginTrial(works bool) *ledger.Trial {
	switch last := c.last.Trial; {
	case c.Restored != nil:
		return &ledger.Trial{Fallback: c.Restored.Number}
	case !c.w.RollsBack(c.Addon) && (c.complete || last == nil):
		return nil
	case last != nil && last.Unapplied == 0 && c.last.Past().Restored == 0:
		// The version that is there has not been proven either.
		return &ledger.Trial{Fallback: last.Fallback}
	case last != nil:
		return &ledger.Trial{Fallback: last.Fallback, Unapplied: unapplied(c.AddonItems)}
	case works:
		return &ledger.Trial{Unapplied: unapplied(c.AddonItems)}
	}
	return nil
}

// unapplied counts the changes that a rollback could undo, and that have not been made.
func unapplied(a model.AddonItems) int {
	return len(slices.DeleteFunc(slices.Clone(a.Items), func(it *model.Item) bool { return !it.NewVersion || !rollback.Restorable(it.Object) }))
}

// followTrial returns the trial as it stands now, or nil once it is over.
func (s *Step) followTrial(w *model.World) *ledger.Trial {
	a, last := s.AddonItems, *s.Record.Trial
	restored := a.Restored != nil
	if !restored && s.complete && !w.RollsBack(a.Addon) {
		return nil
	}
	// Whoever resumes it gets the whole time to try again.
	if w.Paused(a.Name) || slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.PausedObject }) {
		return &ledger.Trial{Fallback: last.Fallback, Unapplied: last.Unapplied, Best: last.Best}
	}
	if !s.Turn.Begun() {
		return new(stopped(last, w.Now))
	}
	seen := s.Condition
	t := withoutOutage(withProgress(last, seen.Progress, w), w.Outage)
	if s.complete && unapplied(a) < t.Unapplied {
		t.Unapplied = 0
	}
	var confirmAt time.Time
	if !t.RisingSince.IsZero() {
		confirmAt = t.RisingSince.Add(Pulse(w.HealthTimeout))
	}

	switch {
	case seen.Works():
		healthySince := model.Earliest(t.HealthySince, w.Now.UTC())
		t = stopped(t, w.Now)
		t.HealthySince = healthySince
		if provenAt := healthySince.Add(w.Grace); !restored && w.Now.Before(provenAt) {
			s.await(Deadline{At: provenAt}, confirmAt)
			return &t
		}
		return nil
	case seen.Fault == "" || t.Unapplied > 0:
		return new(stopped(t, w.Now))
	}
	// A time in the future was set by a wrong clock.
	t.Since, t.HealthySince = model.Earliest(t.Since, w.Now.UTC()), time.Time{}
	deadline := t.Since.Add(w.HealthTimeout - t.Waited)
	if confirmAt.After(deadline) {
		deadline = confirmAt
	}
	switch {
	case w.Now.Before(deadline):
		s.await(Deadline{deadline, seen.Fault}, model.Earliest(confirmAt, w.Now.Add(Pulse(w.HealthTimeout))))
	case restored || t.Fallback == 0:
		return nil
	default:
		s.Due = failedTrial(w, t.Fallback, seen.Fault)
	}
	return &t
}

func (s *Step) await(deadline Deadline, lookAgain time.Time) {
	s.Deadline, s.RequeueAt = deadline, model.Earliest(deadline.At, lookAgain)
}

func failedTrial(w *model.World, fallback int, fault string) *ledger.Rollback {
	if w.Hide != nil {
		fault = w.Hide(fault)
	}
	return &ledger.Rollback{To: fallback, Cause: text.Shorten("not healthy for "+w.HealthTimeout.String()+": "+fault, rollback.MaxCause)}
}

// stopped keeps the time that has passed. A moment of health does not start it anew, or a pod that
// is Ready between its crashes would never fail.
func stopped(t ledger.Trial, now time.Time) ledger.Trial {
	if !t.Since.IsZero() {
		t.Waited += max(0, now.Sub(t.Since))
	}
	t.Since, t.HealthySince = time.Time{}, time.Time{}
	return t
}

// withoutOutage takes out the time in which nothing could be seen, and perhaps nothing could start.
func withoutOutage(t ledger.Trial, outage model.Outage) ledger.Trial {
	if !t.Since.IsZero() && outage.Until.After(t.Since) {
		t = stopped(t, outage.From)
		t.Since = outage.Until.UTC()
	}
	return t
}

// withProgress starts the time anew when a version has come further than ever, and is still there a
// pulse later. So a pod that is Ready for a moment makes none.
func withProgress(t ledger.Trial, now ledger.Progress, w *model.World) ledger.Trial {
	pulseAgo := w.Now.UTC().Add(-Pulse(w.HealthTimeout))
	if !t.RisingSince.IsZero() && (!t.RisingSince.After(pulseAgo) || t.RisingSince.After(w.Now)) {
		if best := furthest(t.Best, least(t.Rising, now)); best != t.Best {
			t.Best = best
			t.Waited, t.Since = 0, pulseAgo
		}
		t.Rising, t.RisingSince = ledger.Progress{}, time.Time{}
	}
	if t.RisingSince.IsZero() && furthest(t.Best, now) != t.Best {
		t.Rising, t.RisingSince = now, w.Now.UTC()
	}
	return t
}

// morePods compares the pods only if they are of the same workloads.
func morePods(a, b ledger.Progress) bool {
	return cmp.Or(cmp.Compare(a.Applied, b.Applied), cmp.Compare(a.Pods, b.Pods)) > 0
}

func furthest(a, b ledger.Progress) ledger.Progress {
	if morePods(b, a) {
		a.Applied, a.Pods = b.Applied, b.Pods
	}
	a.Healthy, a.Hooks = max(a.Healthy, b.Healthy), max(a.Hooks, b.Hooks)
	return a
}

func least(a, b ledger.Progress) ledger.Progress {
	if morePods(a, b) {
		a.Applied, a.Pods = b.Applied, b.Pods
	}
	a.Healthy, a.Hooks = min(a.Healthy, b.Healthy), min(a.Hooks, b.Hooks)
	return a
}
