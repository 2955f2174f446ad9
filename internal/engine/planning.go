package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/rollback"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// maxQuestions bounds how often a plan is made again because it lacked facts.
const maxQuestions = 5

// read reads the files, the ledger and the served kinds side by side.
func (e *engine) read(ctx context.Context) (ledgerIsFresh bool, err error) {
	e.connectCharts(ctx)
	var reading sync.WaitGroup
	reading.Go(e.files.Read)
	defer reading.Wait()
	asked := e.Clock.Now()
	if ledgerIsFresh, err = e.cluster.OpenLedger(ctx, e.watch); ledgerIsFresh {
		e.noteAnswer(asked, err)
	}
	if err != nil || e.cluster.Served() != nil {
		return ledgerIsFresh, err
	}
	return ledgerIsFresh, e.discover(ctx)
}

// unsavedLedger is a ledger that could not be written. Plans go on from it, so that they lose
// nothing that they have seen, for as long as the stored one is the one that it was made from.
type unsavedLedger struct {
	ledger.Ledger
	base string
}

func (e *engine) ledger() ledger.State {
	state := e.cluster.Ledger()
	if e.unsaved != nil && e.unsaved.base == state.Encoded {
		state.Ledger = e.unsaved.Ledger
	}
	return state
}

func (e *engine) desiredIn(namespace string) *manifest.Desired {
	e.files.UseNamespace(namespace)
	return e.files.Desired(e.cluster.Served())
}

// makePlan returns the plan for this moment. A rollback is confirmed like a deletion: it is made
// only if it is still due once its grounds have been read afresh.
func (e *engine) makePlan(ctx context.Context, lookUpMissing bool) (*plan.Plan, error) {
	planned, err := e.planWith(ctx, nil, lookUpMissing)
	if err != nil || len(planned.Rollbacks) == 0 {
		return planned, err
	}
	if err := e.cluster.Refresh(ctx, []*model.Action{{Confirm: [][]object.Key{planned.Grounds}}}); err != nil {
		return nil, err
	}
	if planned, err = e.planWith(ctx, nil, lookUpMissing); err != nil || len(planned.Rollbacks) == 0 {
		return planned, err
	}
	if planned, err = e.planWith(ctx, planned.Rollbacks, lookUpMissing); err == nil && len(planned.Rollbacks) > 0 {
		planned.RequeueAt = e.Clock.Now()
	}
	return planned, err
}

// planWith gathers the planner's input, with some new rollbacks in it, and answers its needs until it has no new ones.
func (e *engine) planWith(ctx context.Context, rollbacks map[string]ledger.Rollback, lookUpMissing bool) (*plan.Plan, error) {
	stored, options := e.ledger(), e.Options
	options.Namespace = plan.DefaultNamespace(e.Options, stored.Ledger, e.desiredIn)
	files, rediscoverAt, err := e.bind(ctx, options.Namespace)
	if err != nil {
		return nil, err
	}
	if err := e.Candidate.MayRaise(stored.Ledger, files.Directory.Revision, e.files.Summary); err != nil {
		return nil, err
	}
	if stored.Ledger, err = e.Candidate.Claim(stored.Ledger, files); err != nil {
		return nil, err
	}
	stored.Histories = rollback.Standing(stored.Ledger, files, rollbacks)
	desired, rereadAt := e.restore(ctx, files, stored.Ledger)
	target := plan.FindTarget(e.Options, desired, stored.Ledger, e.cluster.Served())
	target.Unmarked, target.LookUpMissing = slices.Concat(target.Unmarked, e.unmarked), lookUpMissing
	snapshot := e.cluster.Observe(ctx, target.Scope)
	if err := plan.CheckHome(stored, options.Set, snapshot.Live); err != nil {
		return nil, err
	}
	snapshot.Warnings = slices.Concat(target.Warnings, snapshot.Warnings, plan.NamespaceWarnings(e.Options, desired), e.key.warnings())

	planned := e.consult(ctx, model.World{
		Options: options, Snapshot: snapshot, Desired: desired, Whitelisted: target.Whitelisted, WhitelistedFor: target.WhitelistedFor,
		Ledger: stored, Outage: e.contact.lastOutage(), Hide: e.Mask.Text,
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, fight := range planned.Fights {
		e.failures.RecordFight(fight, e.Clock.Now())
	}
	e.unmarked = planned.Ledger.Unmarked
	e.discovery.kindVanished = slices.ContainsFunc(slices.Collect(maps.Values(snapshot.UnreadKinds)), apierrors.IsNotFound)
	planned.RequeueAt = model.Earliest(planned.RequeueAt, rediscoverAt, rereadAt)
	planned.Report.Directory, planned.Report.Publisher = e.Candidate.Directory, e.Publisher
	return planned, nil
}

func (e *engine) consult(ctx context.Context, world model.World) *plan.Plan {
	for questions := 0; ; questions++ {
		world.Now, world.Facts = e.Clock.Now(), e.cluster.Facts(ctx)
		planned := plan.Make(plan.Input{World: world, Failures: e.failures, DiffCache: e.diffs})
		e.cluster.Fetch(ctx, planned.Needs)
		if world.Facts.Answered(planned.Needs) {
			return planned
		}
		if questions == maxQuestions {
			planned.RequeueAt = model.Earliest(planned.RequeueAt, e.Clock.Now().Add(leftOverDelay))
			return planned
		}
	}
}
