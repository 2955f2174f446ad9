// Package plan decides. Make is a pure function of the manifests, the live objects, the ledger
// and the time, and nothing is written or deleted that it did not return.
package plan

import (
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Settings are the user's options.
type Settings struct {
	Set            string
	Adopt          bool
	Serial         bool
	Prune          bool
	PruneInherited bool
	AllowEmpty     bool
	Grace          time.Duration
	LimitPercent   int
	// Causes asks for the pods of every unhealthy workload, not only of those that a decision needs.
	Causes bool
	// CommandFlags follow each command that the report suggests.
	CommandFlags string
}

// Input is everything that a plan depends on. Make changes none of it.
type Input struct {
	Settings
	Now       time.Time
	Desired   *manifest.Desired
	Whitelist map[object.Kind]bool

	Live map[object.Key]*object.Object
	// Unread says why a manifest's object could not be looked for. It is never taken for absent.
	Unread map[object.Key]error
	// UnreadKinds holds the kinds whose list failed, so that Live may be out of date.
	UnreadKinds map[object.Kind]error
	// DeletedJobs holds Jobs as they were when they went.
	DeletedJobs map[object.Key]object.Deletion
	// Evidence answers the previous plan's Inspect, and Contents its Examine.
	Evidence health.Evidence
	Contents map[object.Key]Contents

	Ledger ledger.Ledger
	// LedgerFault says why the ledger cannot be read or written.
	LedgerFault string

	// Setbacks holds the last failure of each object.
	Setbacks map[object.Key]Setback
	// Replies holds what is known from the last write of each object.
	Replies map[object.Key]Reply
	Memo    *diff.Memo
}

// Contents is what a Namespace or a CRD holds, events aside.
type Contents struct {
	Objects []*object.Object
	// Fault says why some of it could not be listed.
	Fault string
}

// Setback is a write that failed, or that is not made for a while.
type Setback struct {
	// Digest and UID are the manifest and the live object that it is about. It ends with either.
	Digest, UID string
	Message     string
	RetryAt     time.Time
	// Passing is true for a failure that may end with nobody's help.
	Passing bool
	// Immutable lists the fields that the server said cannot change.
	Immutable []string
}

// Reply is what the server made of a manifest.
type Reply struct {
	// Fingerprint stands for the differences in it, which are the server's and so accepted.
	Fingerprint string
	At          time.Time
}

// Operation is a sort of request.
type Operation int

// The operations.
const (
	Create Operation = iota
	Apply
	// Relabel sets the mode label to EnsureExists, and changes nothing else.
	Relabel
	// Probe asks by a dry run whether the server now takes a field that it dropped, and applies if so.
	Probe
	// Recreate deletes an object if a dry run says that its manifest can then be created.
	Recreate
	SetPosture
	DeletePod
	Prune
)

// Action is one write and its reason.
type Action struct {
	report.Change
	Operation Operation
	Key       object.Key
	// Live is the version that the decision rests on. It is nil for a Create.
	Live *object.Object
	// Entry and Intent are set for the operations up to Recreate.
	Entry  *manifest.Entry
	Intent diff.Intent
	// Posture is for SetPosture, and for the Create of a DaemonSet.
	Posture diff.Posture
	// Drift lists the fields that a repair puts back.
	Drift []string
	// Confirm lists objects to read afresh before a deletion that rests on them.
	Confirm []object.Key
}

// Deletes reports whether the action deletes an object.
func (a *Action) Deletes() bool {
	return a.Operation == Recreate || a.Operation == DeletePod || a.Operation == Prune
}

// Plan is what to do now, and how things stand.
type Plan struct {
	Actions []*Action
	// Ledger must be stored before any action is carried out.
	Ledger ledger.Ledger
	// Report lacks Changes, which are the caller's to fill in.
	Report report.Report

	// Inspect lists the workloads whose pods the planner wants to see, and Examine the
	// Namespaces and CRDs whose contents it does.
	Inspect, Examine []*object.Object
	// RequeueAt is when time alone changes the plan, or zero.
	RequeueAt time.Time

	// Held is true when prune rule 1, 7 or 8 or a stopped rollout holds something.
	Held bool
	// Postponed is true when a change waits for another addon.
	Postponed bool
	// Unaccepted is true while a retry may yet get an object applied.
	Unaccepted bool
}

type planner struct {
	Input
	plan *Plan

	addons    []*addon
	addonOf   map[string]*addon
	items     []*item
	stale     []*stale
	inspected map[string]bool
	// released holds the UIDs of the objects that the set has given up.
	released map[string]bool
}

// Make returns the plan for one moment.
func Make(in Input) *Plan {
	p := &planner{Input: in, plan: &Plan{Ledger: in.Ledger, Report: report.New(in.Set)}, inspected: map[string]bool{}}
	p.endReleases()
	p.compareManifests()
	p.findStale()
	p.findSuccessors()
	p.judgeHealth()
	p.planRolls()
	p.gateRollout()
	p.heedSetbacks()
	p.applyPruneRules()
	p.planHandovers()
	p.summarise()
	p.updateLedger()
	return p.plan
}

func (p *planner) requeueAt(at time.Time) {
	if p.plan.RequeueAt.IsZero() || at.Before(p.plan.RequeueAt) {
		p.plan.RequeueAt = at
	}
}

// inspect asks for a workload's pods, and reports whether they are known already.
func (p *planner) inspect(workload *object.Object) bool {
	if !p.inspected[workload.UID] {
		p.inspected[workload.UID] = true
		p.plan.Inspect = append(p.plan.Inspect, workload)
	}
	return p.Evidence.Covers(workload)
}

func newAction(operation Operation, verb report.Verb, key object.Key, addon, reason string) *Action {
	return &Action{
		Change:    report.Change{Verb: verb, Object: key.Ref(), Addon: addon, Reason: reason},
		Operation: operation, Key: key,
	}
}

// act adds an action on a live object that has no manifest of its own to apply, unless the
// last try failed too recently.
func (p *planner) act(operation Operation, verb report.Verb, live *object.Object, addon, reason string) *Action {
	action := newAction(operation, verb, live.Key, addon, reason)
	action.Live = live
	if setback, found := p.Setbacks[live.Key]; found && setback.UID == live.UID && setback.Digest == "" && p.Now.Before(setback.RetryAt) {
		p.requeueAt(setback.RetryAt)
		p.fail(report.Problem{Addon: addon, Object: action.Object, Message: setback.Message}, setback.Passing)
		return action
	}
	p.plan.Actions = append(p.plan.Actions, action)
	return action
}

func (p *planner) fail(problem report.Problem, passing bool) {
	p.plan.Report.Failures = append(p.plan.Report.Failures, problem)
	if passing {
		p.wait(report.Wait{Addon: problem.Addon, Object: problem.Object, For: problem.Message})
	}
}

func (p *planner) wait(wait report.Wait) { p.plan.Report.Waiting = append(p.plan.Report.Waiting, wait) }
