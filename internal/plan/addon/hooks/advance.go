package hooks

import (
	"fmt"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/text"
)

const (
	firstRetry, longestRetry = 10 * time.Second, 5 * time.Minute
	maxError                 = 300
)

// event returns Helm's name for a phase of this run, such as "pre-install".
func (r *runner) event(phase ledger.HookPhase) string {
	if r.Record.Upgrade {
		return string(phase) + "-upgrade"
	}
	return string(phase) + "-install"
}

func (r *runner) hooksOf(phase ledger.HookPhase) []*manifest.Hook {
	return slices.DeleteFunc(slices.Clone(r.addon.Hooks), func(h *manifest.Hook) bool {
		// What only has to exist is never upgraded.
		return h.Skipped != "" || !slices.Contains(h.Events, r.event(phase)) || r.Record.Upgrade && h.Mode == object.EnsureExists
	})
}

// advance goes through every phase that has nothing left to wait for.
func (r *runner) advance() {
	record := &r.Record
	record.Waiting = ""
	for {
		var next ledger.HookPhase
		switch {
		case record.Phase == ledger.PreHooks && r.runPhase():
			next = ledger.Applying
		case record.Phase == ledger.Applying && Accepted(r.addon):
			next = ledger.PostHooks
		case record.Phase == ledger.PostHooks && !r.rolledBack() && r.runPhase():
			next = ledger.HooksDone
		default:
			r.listLater()
			return
		}
		record.Phase, record.Done = next, 0
	}
}

// rolledBack is true while the chart's objects are at another version than this run's, as they are when a rollback ends.
func (r *runner) rolledBack() bool {
	return slices.ContainsFunc(r.addon.Items, func(it *model.Item) bool { return it.Part != manifest.Plain && it.NewVersion && it.Live != nil })
}

// runs is true for a hook that is waited for, and false for one that only has to exist.
func runs(h *manifest.Hook) bool { return h.Kind == object.Job || h.Kind == object.Pod }

// runPhase reports whether every hook of the present phase has succeeded.
func (r *runner) runPhase() bool {
	record, all := &r.Record, r.hooksOf(r.Record.Phase)
	for i, h := range all {
		if r.Hook != nil && (runs(h) || h.Weight != r.Hook.Weight) {
			break
		}
		// Those that are done already must still exist, since a later one may need them.
		if runs(h) && i < record.Done || slices.Contains(record.Skipped, record.Step(h.Key)) {
			continue
		}
		if !runs(h) {
			r.ensure(h)
			continue
		}
		if !r.await(h) {
			break
		}
		record.Done, record.Attempt = i+1, ledger.HookAttempt{}
	}
	if r.Hook != nil {
		record.Waiting = record.Step(r.Hook.Key)
	}
	return r.Hook == nil
}

// waitFor makes a hook the one that the run waits for, unless an earlier one is.
func (r *runner) waitFor(h *manifest.Hook, failed bool, how string) {
	if r.Hook == nil || failed && !r.Failed {
		r.Hook, r.Failed = h, failed
		r.Reason = fmt.Sprintf("its %s hook %s %s", r.event(r.Record.Phase), h.Key, how)
	}
}

// ensure makes a hook's object for this phase.
func (r *runner) ensure(h *manifest.Hook) {
	switch live := r.liveFor(h); {
	case live == nil:
		r.make(h)
	case h.Kind == object.CRD && !live.Health.Healthy:
		r.waitFor(h, live.Health.Failed, "is not established: "+live.Health.Message)
	}
}

// await runs a Job or a pod, and reports whether it has succeeded.
func (r *runner) await(h *manifest.Hook) bool {
	attempt := &r.Record.Attempt
	if attempt.Hook != h.ID() {
		*attempt = ledger.HookAttempt{Hook: h.ID()}
	}
	seen := r.liveFor(h)
	deleted := r.w.DeletedJobs[h.Key]
	if seen == nil && deleted.Last != nil && r.isFor(h, deleted.Last) && deleted.Last.Health.Finished {
		seen = deleted.Last
	}
	seenToGo := deleted.Final && r.isFor(h, deleted.Last)
	switch {
	case seen == nil && attempt.Started && r.w.Unread[h.Key] == nil && h.Workload.SelfDeleting && !seenToGo:
		// It deleted itself while nothing was watching.
		return true
	case seen == nil:
		attempt.Started = false
	case !seen.Health.Finished:
		attempt.Started = true
		r.waitFor(h, false, r.progressOf(seen))
		return false
	case !seen.Health.Failed:
		return true
	default:
		r.noteFailure(seen)
	}
	if r.w.Now.Before(attempt.RetryAt) && attempt.RetryAt.Before(r.w.Now.Add(2*longestRetry)) {
		r.waitFor(h, true, fmt.Sprintf("%s; attempt %d starts at %s", attempt.Error, attempt.Failures+1, attempt.RetryAt.Format(time.RFC3339)))
		r.RequeueAt = model.Earliest(r.RequeueAt, attempt.RetryAt)
	} else {
		r.make(h)
	}
	return false
}

// noteFailure ends an attempt. The failed object is then a leftover.
func (r *runner) noteFailure(failed *object.Object) {
	attempt := &r.Record.Attempt
	delay := min(longestRetry, firstRetry<<min(attempt.Failures, 10))
	attempt.Failures++
	attempt.Started, attempt.RetryAt = false, r.w.Now.Add(delay).UTC().Truncate(time.Second)
	attempt.Error = "failed: " + failed.Health.Message
	if failed.Kind == object.Job {
		attempt.Error = r.w.Facts.Pods.Judge(failed).Message
	}
	attempt.Error = text.Shorten(attempt.Error, maxError)
}

func (r *runner) progressOf(live *object.Object) string {
	progress, why := "is running", live.Health.Message
	if failures := r.Record.Attempt.Failures; failures > 0 {
		progress = fmt.Sprintf("is running again, since attempt %d %s", failures, r.Record.Attempt.Error)
	}
	if live.Kind == object.Job {
		why = ""
		if r.w.Explain && live.Workload.Selector != "" && r.reader.Ask(model.PodsOf(live)).Err == nil {
			r.reader.Ask(model.Need{Topic: model.Events, Of: live, Optional: true})
			if h := r.w.Facts.Pods.Judge(live); h.Stalled {
				why = h.Message
			}
		}
	}
	if why != "" {
		return progress + " (" + why + ")"
	}
	return progress
}

// listLater names the hooks that no action is for yet, so that a plan can show them.
func (r *runner) listLater() {
	record := r.Record
	for phase, list := range map[ledger.HookPhase]*[]*model.Action{ledger.PreHooks: &r.Later.Pre, ledger.PostHooks: &r.Later.Post} {
		all := r.hooksOf(phase)
		switch {
		case record.Phase == phase:
			all = slices.DeleteFunc(all[slices.Index(all, r.Hook)+1:], func(h *manifest.Hook) bool {
				return r.liveFor(h) != nil || r.isPlanned(h)
			})
		case phase == ledger.PreHooks || record.Phase == ledger.HooksDone:
			continue
		}
		for _, h := range all {
			*list = append(*list, r.creation(h.Entry, phase))
		}
	}
}
