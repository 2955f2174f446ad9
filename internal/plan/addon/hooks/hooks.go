// Package hooks runs a chart's install and upgrade hooks, once for each version of its addon.
//
// A run has four phases: the pre-hooks, the wait until the chart's objects are accepted, the post-hooks,
// and done. The ledger holds the phase, and how many of its hooks have succeeded. Each object that
// a hook makes bears the run, phase and attempt that it is for, so a new process tells it from a leftover.
package hooks

import (
	"cmp"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Run is how one addon's hooks stand.
type Run struct {
	// Record goes into the addon's record, if the rollout lets it change. It is zero for a run that cannot begin.
	Record ledger.HookRun
	// Actions are the next step.
	Actions []*model.Action
	Later   Later

	// Hook is the one that is waited for, or nil.
	Hook *manifest.Hook
	// Reason says why the run is not over. It is "" if it is, or if it only waits for the chart's objects.
	Reason string
	// Failed is true when Reason is an error.
	Failed bool
	// Stuck is true when no retry will help.
	Stuck     bool
	RequeueAt time.Time
}

// Later holds the hooks that would follow the next step.
type Later struct{ Pre, Post []*model.Action }

// Over reports whether the addon's present version has had all its hooks.
func (r *Run) Over() bool { return r == nil || r.Record.Phase == ledger.HooksDone && r.Reason == "" }

// Before reports whether the addon's change must wait.
func (r *Run) Before() bool {
	return r != nil && (r.Record.Phase == ledger.PreHooks || r.Record.Phase == "")
}

// Any reports whether an addon has a hook that may run.
func Any(a *manifest.Addon) bool {
	return slices.ContainsFunc(a.Hooks, (*manifest.Hook).InstallsOrUpgrades)
}

// Begin returns a new run. Its number is above that of every Job that has ended, which an addon that was removed may have left.
func Begin(w *model.World, a *manifest.Addon, last ledger.HookRun, upgrade bool) ledger.HookRun {
	number := last.Number
	for _, h := range a.Hooks {
		if job := cmp.Or(w.Live[h.Key], w.DeletedJobs[h.Key].Last); job != nil && runs(h) && job.Health.Finished {
			number = max(number, runNumber(job))
		}
	}
	return ledger.HookRun{Version: a.Version, Number: number + 1, Phase: ledger.PreHooks, Upgrade: upgrade}
}

// Continue takes a run as far as it can go now.
func Continue(w *model.World, a model.AddonItems, run ledger.HookRun, failures backoff.Failures, reader *model.Reader) *Run {
	r := &runner{w: w, addon: a, reader: reader, failures: failures, Run: &Run{Record: run}}
	r.advance()
	r.cleanUp()
	r.followRotation()
	return r.Run
}

// Accepted reports whether the server has the chart's objects. It leaves out the manifests beside the
// chart, which may need what a post-hook does.
func Accepted(a model.AddonItems) bool {
	return !slices.ContainsFunc(a.Items, func(it *model.Item) bool {
		return it.Part != manifest.Plain && it.Skipped == "" && !it.Current && !it.PausedObject
	})
}

// runner decides one Run.
type runner struct {
	*Run
	w        *model.World
	addon    model.AddonItems
	reader   *model.Reader
	failures backoff.Failures
}
