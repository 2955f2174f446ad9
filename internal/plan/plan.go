// Package plan decides. It does no I/O, and nothing is written or deleted that it did not return.
//
// Make is a pure function. Each of its steps takes values and returns values, and changes none of
// its arguments, so the arguments show which step must come before which.
package plan

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/addon/restart"
	"github.com/addonmanager/addon-manager/internal/plan/addon/rollback"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/explain"
	"github.com/addonmanager/addon-manager/internal/plan/handover"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/plan/traffic"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Input is everything that a plan depends on. Its ledger has been migrated.
type Input struct {
	model.World
	Failures backoff.Failures
	// Due holds by addon the rollbacks that an earlier plan found due, and whose grounds have been read afresh since.
	Due map[string]ledger.Rollback
	// Writer has the digests of this process's files and secrets. It is nil if no master needs them, or they are outdated.
	Writer masters.Inputs
	// DiffCache and InForce only save work, and may be nil.
	DiffCache *diff.Cache
	InForce   *addon.InForce
}

// Plan is what to do now, and how things stand.
type Plan struct {
	// Choice is what the desired objects must be made with. If they were made with another, the plan must be made again.
	Choice addon.Choice
	// Void is true when that was plain from the start, so that the plan has nothing else.
	Void bool

	Actions []*model.Action
	// Later is what would follow once a DaemonSet is parked, or as hooks succeed. It is only for showing.
	Later []*model.Action
	Stores
	// Report lacks its Changes, which are those that the caller goes on to make.
	Report report.Report
	// Verdicts says of each stale object what keeps it.
	Verdicts []prune.Verdict
	// Needs lists the facts that the plan rests on, or that it lacks.
	Needs []model.Need
	// Fights are new, and belong in the Failures.
	Fights []*backoff.Fight
	// Secrets must be hidden in all that is shown, though no file may have them now.
	Secrets []string
	// Due holds the rollbacks that are due. They rest on the objects in Grounds, and are in force in a plan whose input has them.
	Due     map[string]ledger.Rollback
	Grounds []object.Key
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
	w := &in.World
	in.InForce = cmp.Or(in.InForce, &addon.InForce{})

	// Identify the addons, and choose their versions.
	identified := addon.Identify(w, in.Due)
	if !identified.Fits {
		return &Plan{Choice: identified.Choice, Void: true}
	}
	before := w.Ledger.Ledger
	w.Ledger.Ledger = before.WithAddons(identified.Records)

	// Compare the manifests with the cluster.
	asWritten := compareManifests(w, in.Failures, in.DiffCache)
	stale, arrivals := prune.FindStale(w, asWritten)
	kept := traffic.Decide(w, asWritten, stale)
	items := restart.Outstanding(w, compareEdited(w, in.Failures, asWritten, kept.Edited))

	// Assess each object.
	coverageHolds, coverage := watchCoverage(w, items)
	holds := slices.Concat(kept.Holds, coverageHolds)
	rolls := handover.Rolls(w, items)
	healths, healthNeeds := judgeHealth(w, items, stale, holds, rolls.Progress)

	// Advance each addon, and make the writes that its turn allows.
	steps := addon.Decide(w, addon.Input{Items: items, Healths: healths, Stale: stale, Failures: in.Failures, InForce: in.InForce})
	restarts := restart.Due(w, items, steps.Turns)
	undelayed := items
	items, delayed := delayForHooks(items, steps.Turns)
	items = restart.Apply(w, items, restarts, steps.Turns, in.Failures)
	hookSteps, afterHooks := hookActions(steps, delayed)
	writes := decideWrites(w, items, healths, steps, in.Failures, stale)

	// Apply the rules for objects.
	verdicts, pruneNeeds := prune.Judge(w, asWritten, stale, writes.statuses, steps.Unfinished())
	handovers := handover.Decide(w, writes.statuses, verdicts)
	twins, twinNeeds := explain.FindTwins(w, items, verdicts)
	stuckPods, stuckNeeds := rollback.StuckPods(w, items, rolls.Progress)
	prunes := prune.Actions(w, verdicts)
	retired := addon.Retire(w, steps, verdicts)
	inForce := in.InForce.Keep(w, steps, retired.Records, Round(prunes).Deletions())
	repairs, repairNeeds := repairToInForce(w, in, inForce.Entries, undelayed, steps)

	// Collect.
	applies, afterParking := handovers.Park(writes.actions())
	actions, backingOff := applyBackoff(w, in.Failures, slices.Concat(
		rolls.Actions, stuckPods, hookSteps, prunes, handovers.Actions, applies, repairs.actions(),
	))
	needs := distinct(slices.Concat(kept.Needs, healthNeeds, steps.Needs, pruneNeeds, rolls.Needs, handovers.Needs, twinNeeds, stuckNeeds, repairNeeds))
	next := nextLedger(w, writes.statuses, retired.Records, verdicts, arrivals, handover.Records(w, verdicts, rolls, handovers), kept.Changes, coverage)
	next.Restarts = restarts
	ledgerRetry := retryLedgerAt(w)
	planned := &Plan{
		Choice: steps.Choice(identified.Choice), Actions: actions, Later: slices.Concat(afterParking, afterHooks),
		Stores: Stores{Ledger: next.Fit(), Copies: inForce.Copies, UnneededMemories: retired.Memories, UnneededHistories: retired.Histories},
		Report: explain.Report(explain.Outcome{
			World: w, Items: items, Statuses: writes.statuses, Repairs: repairs.statuses, Revoked: inForce.Revoked, Steps: steps, Retired: retired,
			Verdicts: verdicts, Holds: holds, Twins: twins, Progress: handovers.Progress, BackingOff: backingOff, Needs: needs,
		}),
		Verdicts: verdicts, Needs: needs, Fights: slices.Concat(writes.fights, repairs.fights), Secrets: inForce.Secrets,
		RequeueAt: model.Earliest(
			kept.RequeueAt, writes.requeueAt, repairs.requeueAt, prune.RequeueAt(verdicts), rolls.RequeueAt, handovers.RequeueAt,
			nextRetry(backingOff), nextReread(w.Facts, needs), ledgerRetry),
		Blocked:   steps.Stopped || w.Prune && slices.ContainsFunc(verdicts, prune.Verdict.Blocked),
		Held:      steps.Stopped || w.Prune && slices.ContainsFunc(verdicts, prune.Verdict.Overdue),
		Postponed: steps.Postponed,
		Unapplied: steps.Postponed || !ledgerRetry.IsZero() || anyUnapplied(w, writes.statuses) || awaitsHooks(steps),
	}
	planned.addSteps(steps)
	planned.Ledger.Masters = masters.Follow(before, planned.Ledger, in.Writer)
	return planned
}

func (p *Plan) addSteps(steps addon.Steps) {
	p.Due = map[string]ledger.Rollback{}
	for _, step := range steps.All {
		p.Recordings = append(p.Recordings, step.Recordings...)
		p.RequeueAt = model.Earliest(p.RequeueAt, step.RequeueAt)
		if step.Due != nil {
			p.Due[step.Name], p.Grounds = *step.Due, append(p.Grounds, step.Condition.Faulty...)
		}
	}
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
