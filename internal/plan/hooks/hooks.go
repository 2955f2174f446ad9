// Package hooks runs a chart's install and upgrade hooks, once for each version of its addon.
//
// A run has four phases: the pre-hooks, the wait until the chart's objects are accepted, the post-hooks,
// and done. The ledger holds the phase, and how many of its hooks have succeeded. Each object that
// a hook makes bears the run, phase and attempt that it is for, so a new process tells it from a leftover.
package hooks

import (
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Run is how one addon's hooks stand.
type Run struct {
	// Record is the addon's entry in the next ledger, if the rollout lets it change.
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

// Delays reports whether a new version of an item waits for the pre-hooks. They may need the
// Namespace and the chart's crds/, and an object that was there before is missing by drift.
func (r *Run) Delays(it *model.Item) bool {
	if !r.Before() || !it.NewVersion || it.Part == manifest.Definition || it.Live == nil && it.Kind == object.Namespace {
		return false
	}
	return it.Live != nil || !slices.Contains(r.Record.Existing, shortID(it))
}

func shortID(it *model.Item) string { return object.Digest(it.ID())[:8] }

// Runs holds the run of each addon that has hooks.
type Runs map[string]*Run

// Decide returns the runs, as they are if the rollout lets each addon change.
func Decide(w *model.World, items model.Items, failures backoff.Failures) (Runs, []model.Need) {
	runs, reader := Runs{}, &model.Reader{Facts: w.Facts}
	for _, a := range items.Addons {
		if w.Released(a.Name) || !slices.ContainsFunc(a.Hooks, (*manifest.Hook).InstallsOrUpgrades) {
			continue
		}
		r := &runner{w: w, addon: a, reader: reader, failures: failures, Run: &Run{Record: w.Ledger.Hooks[a.Name]}}
		if r.Record.Version == a.Digest || r.begin() {
			r.advance()
			r.cleanUp()
		}
		runs[a.Name] = r.Run
	}
	return runs, reader.Needs
}

// Unfinished says for each addon whose run is not over, why.
func (runs Runs) Unfinished() map[string]string {
	reasons := map[string]string{}
	for addon, run := range runs {
		if run.Reason != "" {
			reasons[addon] = run.Reason
		}
	}
	return reasons
}

// RequeueAt is when the next hook is retried, or zero.
func (runs Runs) RequeueAt() (at time.Time) {
	for _, run := range runs {
		at = model.Earliest(at, run.RequeueAt)
	}
	return at
}

// Records returns the next ledger's Hooks. allowed tells whether an addon may change now.
func (runs Runs) Records(w *model.World, allowed func(addon string) bool) map[string]ledger.HookRun {
	records := map[string]ledger.HookRun{}
	for name, record := range w.Ledger.Hooks {
		if a := w.Desired.AddonByName[name]; a != nil && (runs[name] != nil || !a.Whole() || a.Restored != nil || w.Released(name)) {
			records[name] = record
		}
	}
	for name, run := range runs {
		if allowed(name) && run.Record.Phase != "" {
			records[name] = run.Record
		}
	}
	return records
}

// runner decides one Run.
type runner struct {
	*Run
	w        *model.World
	addon    model.AddonItems
	reader   *model.Reader
	failures backoff.Failures
}
