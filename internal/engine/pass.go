package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	// maxRounds ends a pass in a cluster that never holds still, so that it is published.
	maxRounds = 40
	// leftOverDelay is when the next pass does what this one could not.
	leftOverDelay = 100 * time.Millisecond
)

// pass is rounds of planning and writing, until a plan has nothing left to do.
type pass struct {
	*engine
	changes  []report.Change
	attempts plan.Attempts
	// These two spare a request: each is true from the server's answer until our next write.
	permitted, ledgerIsFresh bool
}

// runPass converges as far as it can without waiting, and publishes the status. The plan that it
// returns describes the end, and its report lists the changes made. With an error, it holds
// only those changes.
func (e *engine) runPass(ctx context.Context) (*plan.Plan, error) {
	started := e.Clock.Now()
	e.Log.Debug("pass started", "reason", e.triggers.take())
	defer e.startWatches(ctx)

	p := &pass{engine: e, changes: []report.Change{}, attempts: plan.Attempts{}}
	planned, err := p.converge(ctx)
	if err != nil {
		e.contact.fail()
		planned = &plan.Plan{Report: report.New(e.Options.Set)}
	}
	planned.Report.Changes = p.changes
	secret.Hide(e.Mask, &planned.Report)
	if err == nil {
		err = p.publish(ctx, planned)
	}
	e.logOutcome(ctx, planned, err, started)
	return planned, err
}

func (p *pass) converge(ctx context.Context) (*plan.Plan, error) {
	var err error
	if p.ledgerIsFresh, err = p.read(ctx); err != nil {
		return nil, err
	}
	if err := p.checkContact(ctx); err != nil {
		return nil, err
	}
	// A sync beside a daemon is refused even if it has nothing to write.
	if p.oneShot && p.directory == nil {
		if err := p.checkMayWrite(ctx); err != nil {
			return nil, err
		}
	}
	for range maxRounds {
		if last, err := p.round(ctx); last != nil || err != nil {
			return last, err
		}
	}
	planned, err := p.makePlan(ctx, false)
	if err == nil {
		planned.RequeueAt = p.Clock.Now().Add(leftOverDelay)
	}
	return planned, err
}

// round plans, confirms, stores the ledger and writes. It returns the plan once nothing is left to do.
func (p *pass) round(ctx context.Context) (*plan.Plan, error) {
	planned, round, err := p.planRound(ctx)
	if err != nil {
		return nil, err
	}
	if made, err := p.makeKey(ctx); made || err != nil {
		return nil, err
	}
	if len(round) > 0 {
		confirmed := round.Deletions()
		if planned, round, err = p.confirm(ctx, planned, round); err != nil {
			return nil, err
		}
		if !confirmed.IsSuperset(round.Deletions()) {
			return nil, nil
		}
	}
	if saved, err := p.saveMemories(ctx); !saved || err != nil {
		return nil, err
	}
	recorded, err := p.recordVersions(ctx, planned)
	if err != nil {
		return nil, err
	}
	last := len(round) == 0 && !recorded
	if last {
		if err := cmp.Or(p.deleteMemories(ctx, planned), p.deleteHistories(ctx, planned)); err != nil {
			return nil, err
		}
	}
	if saved, err := p.saveLedger(ctx, planned); !saved {
		return nil, err
	}
	p.keepInForce(planned)
	if last {
		return planned, p.saveInForce(ctx, planned)
	}
	return nil, p.execute(ctx, round)
}

func (p *pass) planRound(ctx context.Context) (*plan.Plan, plan.Round, error) {
	planned, err := p.makePlan(ctx, false)
	if err != nil {
		return nil, nil, err
	}
	round, leftOver := p.attempts.NextRound(planned.Actions)
	if leftOver {
		planned.RequeueAt = model.Earliest(planned.RequeueAt, p.Clock.Now().Add(leftOverDelay))
	}
	return planned, round, nil
}

func (p *pass) checkMayWrite(ctx context.Context) error {
	if p.permitted {
		return nil
	}
	err := p.mayWrite(ctx)
	p.permitted = err == nil
	return err
}

// confirm reads afresh what a round rests on, and plans again if that may have changed. So no write
// goes against a pause, and no deletion follows from a lost file event or a lagging watch.
func (p *pass) confirm(ctx context.Context, planned *plan.Plan, round plan.Round) (*plan.Plan, plan.Round, error) {
	if err := p.checkMayWrite(ctx); err != nil {
		return nil, nil, err
	}
	deletes := len(round.Deletions()) > 0
	if deletes {
		if err := p.cluster.Refresh(ctx, round); err != nil {
			return nil, nil, err
		}
		p.files.Read()
	}
	ledgerChanged := false
	if deletes || !p.ledgerIsFresh {
		var err error
		if ledgerChanged, err = p.reloadLedger(ctx); err != nil {
			return nil, nil, err
		}
	}
	if deletes || ledgerChanged {
		return p.planRound(ctx)
	}
	return planned, round, nil
}

// saveLedger reports false when the plan must be made again, from a ledger that is not as it thought.
func (p *pass) saveLedger(ctx context.Context, planned *plan.Plan) (bool, error) {
	stored, next := p.cluster.Ledger(), planned.Ledger
	if stored.Unwritable != nil {
		p.unsaved = &unsavedLedger{next, stored.Encoded}
		return true, nil
	}
	if !plan.NeedsSaving(stored, next) {
		p.unsaved = nil
		return true, nil
	}
	if err := p.checkMayWrite(ctx); err != nil {
		return false, err
	}
	saved, err := p.cluster.SaveLedger(ctx, next)
	if saved {
		for _, name := range planned.EndedRollbacks(stored.Ledger) {
			p.Log.Info("the rollback ends", "reason", "the addon's files have changed", "addon", name)
		}
	}
	return saved, err
}

func (p *pass) execute(ctx context.Context, round plan.Round) error {
	p.startWatches(ctx)
	p.permitted, p.ledgerIsFresh = false, false
	var results []model.Result
	for _, stage := range round.Stages() {
		run, skipped := plan.SkipAfter(results, stage)
		results = slices.Concat(results, skipped, p.cluster.Execute(ctx, run))
	}
	var definitions []*model.Action
	for _, result := range results {
		p.logResult(ctx, result)
		if p.attempts.Count(result) {
			p.record(result)
		}
		if result.Wrote && result.Key.Kind == object.CRD && !result.Deletes() {
			definitions = append(definitions, result.Action)
		}
	}
	if len(definitions) > 0 {
		p.awaitDefinitions(ctx, definitions)
	}
	return ctx.Err()
}

func (p *pass) record(result model.Result) {
	p.failures.Record(result, p.Clock.Now())
	if result.Applied != nil {
		p.diffs.Remember(diff.Pair{Intent: result.Intent, Live: result.Applied}, result.Comparison)
	}
	if result.Wrote || result.Err != nil {
		p.Metrics.Action(result.Verb, result.Wrote)
	}
	if result.Wrote {
		p.changes = append(p.changes, result.Change)
	}
}
