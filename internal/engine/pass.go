package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/addonmanager/addon-manager/internal/cluster/execute"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/pkg/report"
)

const (
	// maxRounds ends a pass in a cluster that never holds still, so that it is published.
	maxRounds     = 40
	maxAttempts   = 3
	leftoverDelay = 100 * time.Millisecond
)

// pass is rounds of planning and writing, until a plan has nothing left to do.
type pass struct {
	*Engine
	changes  []report.Change
	attempts map[attempt]int
	// permitted and freshLedger are true when they were asked for since the last write.
	permitted, freshLedger bool
	// confirmed holds the deletions whose grounds were read afresh since the last write.
	confirmed map[object.Key]bool
}

type attempt struct {
	key       object.Key
	operation plan.Operation
}

// Pass converges as far as it can without waiting, and publishes the status. The plan that it
// returns describes the end, and its report lists the changes made. With an error, it holds
// only those changes.
func (e *Engine) Pass(ctx context.Context) (*plan.Plan, error) {
	select {
	case <-e.wake:
	default:
	}
	defer e.watch(ctx)
	run := &pass{Engine: e, attempts: map[attempt]int{}, changes: []report.Change{}}
	p, err := run.converge(ctx)
	if err != nil {
		p = &plan.Plan{Report: report.New(e.Set)}
	}
	p.Report.Changes = run.changes
	if err == nil {
		err = run.announce(ctx, p)
	}
	return p, err
}

func (r *pass) converge(ctx context.Context) (p *plan.Plan, err error) {
	if r.freshLedger, err = r.begin(ctx); err != nil {
		return nil, err
	}
	if r.OneShot && !r.started {
		if err := r.permit(ctx); err != nil {
			return nil, err
		}
		r.started = true
	}
	for round := 0; ; round++ {
		if p, err = r.makePlan(ctx, false); err != nil {
			return nil, err
		}
		actions := r.next(p)
		if round == maxRounds {
			p.RequeueAt = time.Now().Add(leftoverDelay)
			return p, nil
		}
		stands, err := r.prepare(ctx, p, actions)
		switch {
		case err != nil:
			return nil, err
		case !stands:
		case len(actions) > 0:
			r.watch(ctx)
			if err := r.carryOut(ctx, actions); err != nil {
				return nil, err
			}
		default:
			return p, nil
		}
	}
}

// next picks the actions of one round. Whatever must rest on their outcome is planned again after them.
func (r *pass) next(p *plan.Plan) []*plan.Action {
	actions := slices.DeleteFunc(slices.Clone(p.Actions), func(a *plan.Action) bool {
		if r.attempts[attempt{a.Key, a.Operation}] >= maxAttempts {
			p.RequeueAt = Earliest(p.RequeueAt, time.Now().Add(leftoverDelay))
			return true
		}
		return a.Entry != nil && a.Entry.Unserved
	})
	isPrune := func(a *plan.Action) bool { return a.Operation == plan.Prune }
	if i := slices.IndexFunc(actions, func(a *plan.Action) bool { return a.Key.Kind == object.CRD && !isPrune(a) }); i >= 0 {
		definitions := execute.Stage(actions[i])
		return slices.DeleteFunc(actions, func(a *plan.Action) bool { return execute.Stage(a) > definitions })
	}
	if slices.ContainsFunc(actions, func(a *plan.Action) bool { return !isPrune(a) }) {
		return slices.DeleteFunc(actions, isPrune)
	}
	return actions
}

// prepare does what must come before the actions, and reports whether the plan still stands.
func (r *pass) prepare(ctx context.Context, p *plan.Plan, actions []*plan.Action) (stands bool, err error) {
	save := r.state.needsSaving(p.Ledger)
	if len(actions) == 0 && !save {
		return true, nil
	}
	if err := r.permit(ctx); err != nil {
		return false, err
	}
	if slices.ContainsFunc(actions, func(a *plan.Action) bool { return a.Deletes() && !r.confirmed[a.Key] }) {
		return false, r.confirm(ctx, actions)
	}
	if len(actions) > 0 && !r.freshLedger {
		r.freshLedger = true
		if changed, err := r.reloadLedger(ctx); changed || err != nil {
			return false, err
		}
	}
	if !save {
		return true, nil
	}
	return r.saveLedger(ctx, p.Ledger)
}

func (r *pass) permit(ctx context.Context) error {
	if r.permitted {
		return nil
	}
	err := r.MayWrite(ctx, r.state.home)
	r.permitted = err == nil
	return err
}

// confirm reads afresh all that some deletions rest on: files, ledger, successors, pods and
// contents. No deletion then follows from a lost file event or a lagging watch.
func (r *pass) confirm(ctx context.Context, actions []*plan.Action) error {
	r.confirmed = map[object.Key]bool{}
	grounds := map[object.Key]bool{}
	for _, action := range actions {
		r.confirmed[action.Key] = true
		delete(r.contents, action.Key)
		for _, key := range action.Confirm {
			grounds[key] = true
		}
	}
	var reads errgroup.Group
	for key := range grounds {
		if held := r.view.Objects.Get(key); held != nil {
			resource, _ := r.catalog.Find(held.GVK())
			reads.Go(func() error {
				_, err := r.view.Objects.Refresh(ctx, resource, key)
				return err
			})
		}
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	r.view.Pods.Relist(ctx, func(q kube.Query) bool { return len(grounds) > 0 && q.Resource.Kind != object.Event })
	r.files.Read()
	_, err := r.reloadLedger(ctx)
	r.freshLedger = true
	return err
}

func (e *Engine) executor() execute.Executor {
	return execute.Executor{Client: e.Client, Catalog: e.catalog, Objects: e.view.Objects, Pods: e.view.Pods}
}

func (r *pass) carryOut(ctx context.Context, actions []*plan.Action) error {
	actions = slices.DeleteFunc(actions, func(a *plan.Action) bool { return r.memory.isFight(a, time.Now()) })
	var definitions []*plan.Action
	for _, result := range r.executor().Run(ctx, actions) {
		try := attempt{result.Key, result.Operation}
		if r.attempts[try]++; errors.Is(result.Err, execute.ErrOutdated) && r.attempts[try] < maxAttempts {
			continue
		}
		if result.Err == nil {
			r.attempts[try] = maxAttempts
		}
		r.memory.record(result, time.Now())
		if result.Applied != nil {
			r.memo.Remember(diff.Pair{Intent: result.Intent, Live: result.Applied}, result.Comparison)
		}
		if result.Wrote || result.Err != nil {
			r.Metrics.Action(result.Verb, result.Wrote)
		}
		if !result.Wrote {
			continue
		}
		r.changes = append(r.changes, result.Change)
		switch {
		case result.Deletes():
			clear(r.contents)
		case result.Key.Kind == object.CRD:
			definitions = append(definitions, result.Action)
		case result.Key.Kind == object.Namespace:
			// It may be the ledger's own.
			r.state.unwritable = nil
			r.memory.retryAllNow()
		}
	}
	r.permitted, r.freshLedger, r.confirmed = false, false, nil
	if len(definitions) > 0 {
		r.awaitDefinitions(ctx, definitions)
	}
	return ctx.Err()
}
