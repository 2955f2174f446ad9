package engine

import (
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// maxQuestions bounds how often a plan is made again because it lacked facts.
const maxQuestions = 3

// read reads the files, the ledger and the served kinds side by side.
func (e *engine) read(ctx context.Context) (ledgerIsFresh bool, err error) {
	var reading sync.WaitGroup
	reading.Go(e.files.Read)
	defer reading.Wait()
	if ledgerIsFresh, err = e.cluster.OpenLedger(ctx, e.watch); err != nil || e.cluster.Served() != nil {
		return ledgerIsFresh, err
	}
	return ledgerIsFresh, e.discover(ctx)
}

// makePlan gathers the planner's input, and answers its needs until it has no new ones.
func (e *engine) makePlan(ctx context.Context, lookUpMissing bool) (*plan.Plan, error) {
	desired, rediscoverAt, err := e.bind(ctx)
	if err != nil {
		return nil, err
	}
	stored := e.cluster.Ledger()
	if stored.Ledger, err = e.Candidate.Claim(stored.Ledger, desired); err != nil {
		return nil, err
	}
	target := plan.FindTarget(e.Settings, desired, stored.Ledger, e.cluster.Served())
	target.Unmarked, target.LookUpMissing = slices.Concat(target.Unmarked, e.unmarked), lookUpMissing
	snapshot := e.cluster.Observe(ctx, target.Scope)
	snapshot.Warnings = slices.Concat(target.Warnings, snapshot.Warnings)

	planned := e.consult(ctx, model.World{Settings: e.Settings, Snapshot: snapshot, Desired: desired, Whitelisted: target.Whitelisted, Ledger: stored})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, fight := range planned.Fights {
		e.history.RecordFight(fight, e.Clock.Now())
	}
	e.unmarked = planned.Ledger.Unmarked
	e.discovery.kindVanished = slices.ContainsFunc(slices.Collect(maps.Values(snapshot.UnreadKinds)), apierrors.IsNotFound)
	planned.RequeueAt = model.Earliest(planned.RequeueAt, rediscoverAt)
	planned.Report.Directory, planned.Report.Publisher = e.Candidate.Directory, e.Publisher
	return planned, nil
}

func (e *engine) consult(ctx context.Context, world model.World) *plan.Plan {
	for questions := 0; ; questions++ {
		world.Now, world.Facts = e.Clock.Now(), e.cluster.Facts(ctx)
		planned := plan.Make(plan.Input{World: world, History: e.history, DiffCache: e.diffs})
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
