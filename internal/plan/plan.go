// Package plan decides. It does no I/O, and nothing is written or deleted that it did not return.
//
// Make is a pure function. Each of its steps takes values and returns values, and changes none of
// its arguments, so the arguments show which step must come before which.
package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/handover"
	"github.com/addonmanager/addon-manager/internal/plan/hooks"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/plan/restart"
	"github.com/addonmanager/addon-manager/internal/plan/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/rollout"
	"github.com/addonmanager/addon-manager/internal/plan/traffic"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Input is everything that a plan depends on.
type Input struct {
	model.World
	Failures backoff.Failures
	// DiffCache only saves work, and may be nil.
	DiffCache *diff.Cache
}

// Plan is what to do now, and how things stand.
type Plan struct {
	Actions []*model.Action
	// Later is what would follow once a DaemonSet is parked, or as hooks succeed. It is only for showing.
	Later []*model.Action
	// Ledger must be stored before any action is carried out.
	Ledger ledger.Ledger
	// Report lacks its Changes, which are those that the caller goes on to make.
	Report report.Report
	// Verdicts says of each stale object what keeps it.
	Verdicts []prune.Verdict
	// Needs lists the facts that the plan rests on, or that it lacks.
	Needs []model.Need
	// Fights are new, and belong in the Failures.
	Fights []*backoff.Fight
	// UnneededMemories are the IDs of those in Ledger.Memories that should be deleted.
	UnneededMemories []string
	// Recordings should be stored before the Ledger. UnneededHistories are the addons whose history should be deleted.
	Recordings        []*rollback.Recording
	UnneededHistories []string
	// Rollbacks are due, and are in force in a plan whose input has them. They rest on the objects in Grounds.
	Rollbacks map[string]ledger.Rollback
	Grounds   []object.Key
	// RequeueAt is when time alone changes the plan, or zero.
	RequeueAt time.Time

	// Blocked is true when prune rule 1, 7 or 8 or a stopped rollout holds something.
	Blocked bool
	// Held is Blocked, but for the objects in their first grace.
	Held bool
	// Postponed is true when a change waits for another addon.
	Postponed bool
	// Unapplied is true while a retry may yet get an object applied or the ledger stored.
	Unapplied bool
}

// Make returns the plan for one moment.
func Make(in Input) *Plan {
	in.Ledger.Addons = addonRecords(in.Ledger.Ledger, in.Desired)
	in.Ledger.Removals = Removals(in.Desired, in.Ledger.Removals)
	in.Ledger.Released = stillReleased(in.Ledger.Ledger, in.Desired)
	in.FormerNames = formerNames(&in.World)
	w := &in.World

	asWritten := compareManifests(w, in.Failures, in.DiffCache)
	stale, arrivals := prune.FindStale(w, asWritten)
	kept := traffic.Decide(w, asWritten, stale)
	items := restart.Outstanding(w, compareEdited(w, in.Failures, asWritten, kept.Edited))
	coverageHolds, coverage := watchCoverage(w, items)
	holds := slices.Concat(kept.Holds, coverageHolds)
	rolls := handover.Rolls(w, items)
	healths, healthNeeds := judgeHealth(w, items, stale, holds, rolls.Progress)
	runs, hookNeeds := hooks.Decide(w, items, in.Failures)
	order := rollout.Decide(w, items, healths, runs, prune.Predecessors(w, stale))
	restarts := restart.Due(w, items, order)
	items, delayed := delayForHooks(w, in.Failures, items, runs, order)
	items = restart.Apply(w, items, restarts, order, runs, in.Failures)
	hookSteps, laterHooks := hookActions(items, runs, order)
	writes := decideWrites(w, items, healths, order, in.Failures, stale)
	verdicts, pruneNeeds := prune.Judge(w, asWritten, stale, writes.statuses, runs.Unfinished())
	handovers := handover.Decide(w, writes.statuses, verdicts)
	twins, twinNeeds := findTwins(w, items, verdicts)
	versions := rollback.Decide(w, rollback.Input{AsWritten: asWritten, Statuses: writes.statuses, Order: order, Runs: runs, Verdicts: verdicts})
	stuckPods, stuckNeeds := rollback.StuckPods(w, items, rolls.Progress)

	applies, afterParking := handovers.Park(writes.actions())
	actions, backingOff := applyBackoff(w, in.Failures, slices.Concat(
		rolls.Actions,
		stuckPods,
		hookSteps,
		prune.Actions(w, verdicts),
		handovers.Actions,
		applies,
	))
	needs := distinct(slices.Concat(kept.Needs, healthNeeds, hookNeeds, pruneNeeds, rolls.Needs, handovers.Needs, twinNeeds, stuckNeeds))
	ledgerRetry := retryLedgerAt(w)
	chartMemories, unneededMemories := memories(w)
	removals, removalWarnings := nextRemovals(w, verdicts)

	planned := &Plan{
		Actions: actions,
		Later:   slices.Concat(afterParking, inHookOrder(delayed, laterHooks)),
		Ledger:  nextLedger(w, writes.statuses, nextAddons(items, writes.statuses, order, runs), verdicts, arrivals, handover.Records(w, verdicts, rolls, handovers), kept.Changes, coverage),
		Report: outcome{
			w: w, items: items, statuses: writes.statuses, order: order, verdicts: verdicts, holds: holds, twins: twins, runs: runs,
			progress: handovers.Progress, backingOff: backingOff, needs: needs, versions: versions,
		}.report(),
		Verdicts: verdicts,
		Needs:    needs,
		Fights:   writes.fights,

		Recordings: versions.Recordings, UnneededHistories: versions.Unneeded, Rollbacks: versions.Failed, Grounds: versions.Grounds,

		RequeueAt: model.Earliest(
			kept.RequeueAt, writes.requeueAt, prune.RequeueAt(verdicts), rolls.RequeueAt, handovers.RequeueAt,
			runs.RequeueAt(), versions.RequeueAt, nextRetry(backingOff), nextReread(w.Facts, needs), ledgerRetry),
		Blocked:   order.Stopped || w.Prune && slices.ContainsFunc(verdicts, prune.Verdict.Blocked),
		Held:      order.Stopped || w.Prune && slices.ContainsFunc(verdicts, prune.Verdict.Overdue),
		Postponed: order.Postponed,
		Unapplied: order.Postponed || !ledgerRetry.IsZero() || anyUnapplied(w, writes.statuses) || awaitsHooks(runs, order),
	}
	planned.Ledger.Memories, planned.UnneededMemories = chartMemories, unneededMemories
	planned.Ledger.Hooks, planned.Ledger.Removals = runs.Records(w, func(addon string) bool { return order.Turns[addon].Open() }), removals
	planned.Ledger.Histories, planned.Ledger.Restarts = versions.Histories, restarts
	planned.Ledger = planned.Ledger.Fit()
	planned.Report.Warnings = append(planned.Report.Warnings, removalWarnings...)
	return planned
}

func distinct(needs []model.Need) []model.Need {
	slices.SortStableFunc(needs, model.Need.Compare)
	seen := sets.New[model.NeedID]()
	return slices.DeleteFunc(needs, func(need model.Need) bool {
		repeated := seen.Has(need.ID())
		seen.Insert(need.ID())
		return repeated
	})
}

func nextReread(facts model.Facts, needs []model.Need) (at time.Time) {
	for _, need := range needs {
		at = model.Earliest(at, facts.Answer(need).RereadAt)
	}
	return at
}
