package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/rollback"
	stored "github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// product makes passes as the engine does. The engine itself cannot be used, because the jitter
// of its retries does not follow a seed.
type product struct {
	*history
	random   *rand.Rand
	settings model.Options
	loader   *desired.Loader
	desired  *manifest.Desired
	ledger   ledger.State
	versions map[string]stored.History
	// undone holds since when a rollback has dropped each object of the files.
	undone map[string]seconds
	// crashPercent is the chance of a crash before each write.
	crashPercent int
	requeueAt    seconds
	report       report.Report

	memory
}

// memory is what a crash loses.
type memory struct {
	writes   backoff.Failures
	diffs    *diff.Cache
	needs    []model.Need
	failures map[object.Key]int
	restored map[rollback.Target]*manifest.Restoration
}

func (p *product) restart() {
	p.memory = memory{writes: backoff.Failures{}, diffs: &diff.Cache{}, failures: map[object.Key]int{}, restored: map[rollback.Target]*manifest.Restoration{}}
}

func (p *product) readFiles() {
	p.loader.Read()
	p.desired = p.loader.Desired(served)
	p.writes.RetryNow()
}

// pass goes on after a crash at once, as a standby would.
func (p *product) pass() {
	const maxRounds = 40
	attempts := plan.Attempts{}
	for range maxRounds {
		planned := p.makePlan(nil)
		if len(planned.Rollbacks) > 0 {
			p.reached("a rollback")
			// The way back is a handover of its own.
			p.judge.handedOver = nil
			planned = p.makePlan(planned.Rollbacks)
		}
		p.recordVersions(planned)
		round, leftOver := attempts.NextRound(planned.Actions)
		p.saveLedger(planned.Ledger)
		if len(round) == 0 {
			p.report, p.requeueAt = planned.Report, never
			if leftOver {
				p.requeueAt = p.now + 1
			} else if !planned.RequeueAt.IsZero() {
				p.requeueAt = max(p.now+1, seconds((planned.RequeueAt.Sub(epoch)+time.Second-1)/time.Second))
			}
			return
		}
		if crashed := p.execute(round, attempts); crashed {
			p.tell("addon-manager crashes, and starts again")
			p.reached("a crash between two writes")
			p.restart()
			attempts = plan.Attempts{}
		}
	}
	p.requeueAt = p.now + 1
}

func (p *product) makePlan(rollbacks map[string]ledger.Rollback) *plan.Plan {
	state := p.ledger
	var err error
	if state.Ledger, err = (plan.Candidate{Directory: "addons"}).Claim(state.Ledger, p.desired); err != nil {
		panic(err)
	}
	state.Histories = rollback.Standing(state.Ledger, p.desired, rollbacks)
	wanted := p.restore(state.Ledger)
	target := plan.FindTarget(p.settings, wanted, state.Ledger, served)
	world := model.World{
		Options: p.settings, Snapshot: p.observe(target.Scope), Now: p.now.time(),
		Desired: wanted, Whitelisted: target.Whitelisted, Ledger: state,
	}
	const maxPlans = 6
	for range maxPlans {
		world.Facts = p.answer(p.needs)
		planned := plan.Make(plan.Input{World: world, Failures: p.writes, DiffCache: p.diffs})
		p.needs = planned.Needs
		if world.Facts.Answered(planned.Needs) {
			for _, fight := range planned.Fights {
				p.writes.RecordFight(fight, world.Now)
			}
			return planned
		}
	}
	panic("the plan never runs out of needs")
}

func (p *product) saveLedger(next ledger.Ledger) {
	if !plan.NeedsSaving(p.ledger, next) {
		return
	}
	text := next.Encode()
	decoded, err := ledger.Decode(text)
	p.ledger = ledger.State{Ledger: decoded, Exists: true, Encoded: text, Unreadable: err}
}

func (p *product) execute(round plan.Round, attempts plan.Attempts) (crashed bool) {
	p.judge.beforeWrite()
	var results []model.Result
	for _, stage := range round.Stages() {
		run, skipped := plan.SkipAfter(results, stage)
		results = append(results, skipped...)
		for _, i := range p.random.Perm(len(run)) {
			if p.now > 0 && chance(p.random, p.crashPercent) {
				return true
			}
			results = append(results, p.write(run[i]))
		}
	}
	for _, result := range results {
		if attempts.Count(result) {
			p.record(result)
		}
	}
	return false
}

func (p *product) record(result model.Result) {
	p.writes.Record(result, p.now.time())
	if result.Applied != nil {
		p.diffs.Remember(diff.Pair{Intent: result.Intent, Live: result.Applied}, result.Comparison)
	}
	if result.Err == nil {
		delete(p.failures, result.Key)
		return
	}
	// The same backoff, without the jitter and in fewer steps.
	p.writes.LastFailure(result.Action).RetryAt = (p.now + seconds(min(40, 1<<min(6, 2*p.failures[result.Key])))).time()
	p.failures[result.Key]++
}

func (p *product) write(a *model.Action) model.Result {
	result := model.Result{Action: a}
	var applied *resource
	switch live := p.find(a.Key.Kind, a.Key.Name); a.Operation {
	case model.Create:
		body := a.Intent.Body()
		if a.Phase == diff.Parked {
			diff.ParkBody(body)
		}
		applied, result.Err = p.create(a.Key, body)
	case model.Apply:
		p.judge.updates(live)
		var body tree.Map
		if body, result.Err = a.Intent.Merged(a.Live); result.Err == nil {
			applied, result.Err = live, p.update(live, body)
		}
	case model.SetPhase:
		body := tree.Clone(live.body)
		applyPatch(body, diff.PhasePatch(a.Live, a.Phase))
		result.Err = p.update(live, body)
	case model.DeletePod:
		doomed := p.pods[slices.IndexFunc(p.pods, func(other *pod) bool { return other.name == a.Key.Name })]
		p.judge.handsOver(doomed)
		p.terminate(doomed)
	case model.Prune:
		p.delete(live)
	default:
		panic(fmt.Sprintf("no history should need to %s %s: %s", a.Verb, a.Key, a.Reason))
	}
	if result.Err != nil {
		result.OnlyBlocked = p.onlyBlocked(a)
		if p.failures[a.Key] == 0 {
			p.tell("  %s %s/%s fails: %v", a.Verb, a.Key.Kind.Kind, a.Key.Name, result.Err)
		}
		return result
	}
	result.Wrote = true
	if applied != nil {
		result.Applied = applied.object()
		result.Comparison = a.Intent.Compare(result.Applied)
	}
	if p.now > 0 {
		p.tell("  %s %s/%s: %s", a.Verb, a.Key.Kind.Kind, a.Key.Name, a.Reason)
	}
	return result
}

// onlyBlocked relies on a taken address being the only reason for which a Service is refused here.
func (p *product) onlyBlocked(a *model.Action) bool {
	return slices.ContainsFunc(a.Blockers, func(blocker *object.Object) bool {
		holder := p.addressHolder(tree.String(a.Intent.Body(), "spec", "clusterIP"))
		return holder != nil && holder.Key == blocker.Key
	})
}
