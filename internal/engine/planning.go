package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/internal/plan/migrate"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

const (
	// maxQuestions bounds how often a plan is made again because it lacked facts.
	maxQuestions = 5
	// maxChoices bounds how often it is because the addons need other releases or versions.
	maxChoices = 6
)

var errUndecided = errors.New("the addons' releases keep changing while the plan is being made")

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
	if err != nil {
		return ledgerIsFresh, err
	}
	reading.Go(func() { e.loadInForce(ctx) })
	if e.cluster.Served() != nil {
		return ledgerIsFresh, nil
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
	if err != nil || len(planned.Due) == 0 {
		return planned, err
	}
	if err := e.cluster.Refresh(ctx, []*model.Action{{Confirm: [][]object.Key{planned.Grounds}}}); err != nil {
		return nil, err
	}
	if planned, err = e.planWith(ctx, nil, lookUpMissing); err != nil || len(planned.Due) == 0 {
		return planned, err
	}
	if planned, err = e.planWith(ctx, planned.Due, lookUpMissing); err == nil && len(planned.Due) > 0 {
		planned.RequeueAt = e.Clock.Now()
	}
	return planned, err
}

// planWith plans, with some new rollbacks in force, until the desired objects are those that the plan chooses.
func (e *engine) planWith(ctx context.Context, due map[string]ledger.Rollback, lookUpMissing bool) (*plan.Plan, error) {
	if e.choice.Installations == nil {
		e.choice = addon.ChoiceOf(migrate.Ledger(e.ledger().Ledger, nil).Addons)
	}
	for range maxChoices {
		in, rereadAt, err := e.gather(ctx, lookUpMissing)
		if err != nil {
			return nil, err
		}
		in.Due = due
		planned := e.consult(ctx, in)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if planned.Void || !planned.Choice.Equal(e.choice) {
			e.choice = planned.Choice
			continue
		}
		for _, fight := range planned.Fights {
			e.failures.RecordFight(fight, e.Clock.Now())
		}
		for _, value := range planned.Secrets {
			e.Mask.Add(value)
		}
		e.unmarked = planned.Ledger.Unmarked
		e.discovery.kindVanished = slices.ContainsFunc(slices.Collect(maps.Values(in.UnreadKinds)), apierrors.IsNotFound)
		planned.RequeueAt = model.Earliest(planned.RequeueAt, rereadAt)
		planned.Report.Directory, planned.Report.Publisher = e.Candidate.Directory, e.Publisher
		return planned, nil
	}
	return nil, errUndecided
}

// gather returns the planner's input but for the facts, and when some of it is worth reading again, or zero.
func (e *engine) gather(ctx context.Context, lookUpMissing bool) (in plan.Input, rereadAt time.Time, err error) {
	in = plan.Input{Failures: e.failures, DiffCache: e.diffs, InForce: &e.inForce.reader}
	in.Options, in.Ledger = e.Options, e.ledger()
	files, rediscoverAt, err := e.filesFor(ctx, &in)
	if err != nil {
		return in, rereadAt, err
	}
	if err := e.Candidate.MayRaise(in.Ledger.Ledger, files.Directory.Revision, e.files.Summary); err != nil {
		return in, rereadAt, err
	}
	in.Copies, in.CopiesUnread = e.inForce.byAddon, !e.inForce.loaded
	files = addon.WithKnownAddons(files, in.Ledger.Ledger, in.Copies)
	if in.Ledger.Ledger, err = e.Candidate.Claim(migrate.Ledger(in.Ledger.Ledger, files), files); err != nil {
		return in, rereadAt, err
	}
	in.Desired, rereadAt = e.restore(ctx, files)

	target := plan.FindTarget(e.Options, in.Desired, in.Ledger.Ledger, e.cluster.Served())
	target.Unmarked, target.LookUpMissing = slices.Concat(target.Unmarked, e.unmarked), lookUpMissing
	in.Snapshot = e.cluster.Observe(ctx, target.Scope)
	in.Warnings = slices.Concat(target.Warnings, in.Warnings, plan.NamespaceWarnings(e.Options, in.Desired), e.key.warnings())
	in.Whitelisted, in.WhitelistedFor = target.Whitelisted, target.WhitelistedFor
	in.Outage, in.Hide = e.contact.lastOutage(), e.Mask.Text
	return in, model.Earliest(rediscoverAt, rereadAt), plan.CheckHome(in.Ledger, in.Set, in.Live)
}

// filesFor returns what the files ask for, and when to repeat the discovery for their sake, or zero. It completes the input with
// what depends on them. Files that the set has moved on from are not rendered, and ask for nothing.
func (e *engine) filesFor(ctx context.Context, in *plan.Input) (_ *manifest.Desired, rediscoverAt time.Time, _ error) {
	if e.Candidate.Master != "" || len(in.Ledger.Masters) > 0 {
		summary := e.files.Digest()
		if _, err := e.readKey(ctx, summary.Sensitive); err != nil {
			return nil, rediscoverAt, err
		}
		reading := masters.Reading{Inputs: masters.InputsOf(summary, e.key.value), At: e.Clock.Now(), Faulty: func() bool { return e.files.Summary().Fault != "" }}
		var outdated bool
		if in.Ledger.Ledger, outdated = e.Candidate.Note(in.Ledger.Ledger, reading); outdated {
			if e.standIn == nil {
				e.standIn = manifest.Outdated(summary.Revision, e.cluster.Served())
			}
			in.Namespace = cmp.Or(in.Ledger.Namespace, in.Namespace)
			return e.standIn, rediscoverAt, nil
		}
		in.Writer = reading.Inputs
	}
	e.standIn = nil
	e.files.UseInstallations(e.choice.Installations)
	in.Namespace = plan.DefaultNamespace(e.Options, in.Ledger.Ledger, e.desiredIn)
	return e.bind(ctx, in.Namespace)
}

func (e *engine) consult(ctx context.Context, in plan.Input) *plan.Plan {
	for questions := 0; ; questions++ {
		in.Now, in.Facts = e.Clock.Now(), e.cluster.Facts(ctx)
		planned := plan.Make(in)
		if planned.Void {
			return planned
		}
		e.cluster.Fetch(ctx, planned.Needs)
		if in.Facts.Answered(planned.Needs) {
			return planned
		}
		if questions == maxQuestions {
			planned.RequeueAt = model.Earliest(planned.RequeueAt, e.Clock.Now().Add(leftOverDelay))
			return planned
		}
	}
}
