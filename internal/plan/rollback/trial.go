package rollback

import (
	"cmp"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
)

// maxCause bounds a text in the ledger.
const maxCause = 240

// Pulse is how often the server must be heard from while a clock runs, and how long progress must last.
func Pulse(timeout time.Duration) time.Duration {
	return min(max(timeout/10, time.Second/2), 5*time.Second)
}

// Counting reports whether the clock of any trial runs.
func Counting(l ledger.Ledger) bool {
	for _, h := range l.Histories {
		if h.Trial != nil && !h.Trial.Since.IsZero() {
			return true
		}
	}
	return false
}

// begin returns the trial of a change, or nil. works is true if the version that it replaces does.
func (d *decider) begin(c change, works bool) *ledger.Trial {
	switch last := c.last.Trial; {
	case c.Restored != nil:
		return &ledger.Trial{Fallback: c.Restored.Number}
	case !d.w.RollsBack(c.Addon) && (c.Whole() || last == nil):
		return nil
	case last != nil && (last.Unapplied == 0 && c.last.Restored == 0):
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
	return len(slices.DeleteFunc(slices.Clone(a.Items), func(it *model.Item) bool { return !it.NewVersion || !Restorable(it.Object) }))
}

// follow returns the trial as it stands now, or nil once it is over.
func (d *decider) follow(a model.AddonItems, h ledger.History) *ledger.Trial {
	w, restored := d.w, a.Restored != nil
	if !restored && a.Whole() && !w.RollsBack(a.Addon) {
		return nil
	}
	// Whoever resumes it gets the whole time to try again.
	if w.Paused(a.Name) || slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.PausedObject }) {
		return &ledger.Trial{Fallback: h.Trial.Fallback, Unapplied: h.Trial.Unapplied, Best: h.Trial.Best}
	}
	if !d.Order.Turns[a.Name].Open() {
		return new(stopped(*h.Trial, w.Now))
	}
	seen := d.examine(a, h)
	t := withoutOutage(withProgress(*h.Trial, seen.progress, w), w.Outage)
	if a.Whole() && unapplied(a) < t.Unapplied {
		t.Unapplied = 0
	}
	var confirmAt time.Time
	if !t.RisingSince.IsZero() {
		confirmAt = t.RisingSince.Add(Pulse(w.HealthTimeout))
	}

	switch {
	case seen.fault == "" && !seen.unknown:
		healthySince := model.Earliest(t.HealthySince, w.Now.UTC())
		t = stopped(t, w.Now)
		t.HealthySince = healthySince
		if provenAt := healthySince.Add(w.Grace); !restored && w.Now.Before(provenAt) {
			d.await(a, Deadline{At: provenAt}, confirmAt)
			return &t
		}
		return nil
	case seen.fault == "" || t.Unapplied > 0:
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
		d.await(a, Deadline{deadline, seen.fault}, model.Earliest(confirmAt, w.Now.Add(Pulse(w.HealthTimeout))))
	case restored || t.Fallback == 0:
		return nil
	default:
		d.fail(a, h, seen)
	}
	return &t
}

func (d *decider) await(a model.AddonItems, deadline Deadline, lookAgain time.Time) {
	d.Deadlines[a.Name], d.RequeueAt = deadline, model.Earliest(d.RequeueAt, deadline.At, lookAgain)
}

func (d *decider) fail(a model.AddonItems, h ledger.History, seen finding) {
	if d.Failed == nil {
		d.Failed = map[string]ledger.Rollback{}
	}
	if d.w.Hide != nil {
		seen.fault = d.w.Hide(seen.fault)
	}
	cause := "not healthy for " + d.w.HealthTimeout.String() + ": " + seen.fault
	d.Failed[a.Name] = ledger.Rollback{To: h.Trial.Fallback, From: h.Digest, Cause: text.Shorten(cause, maxCause)}
	d.Grounds = append(d.Grounds, seen.faulty...)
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
			t.Best, t.Waited, t.Since = best, 0, pulseAgo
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
