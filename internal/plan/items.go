package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/manifest"
	"github.com/addonmanager/addon-manager/internal/merge"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/report"
)

// probeInterval is how often the server is asked about a field that it dropped.
const probeInterval = 30 * time.Second

// item is one manifest and its live object.
type item struct {
	*manifest.Entry
	addon *addon
	live  *object.Object

	// current is true when the cluster has what the manifest asks, as far as that is our business.
	current bool
	// managed is true when we may write to the live object.
	managed bool
	// paused is true for a live object with the paused annotation.
	paused bool
	action *Action
	// changes is true when the action brings a new version, and does not merely repair one.
	changes bool

	failure *manifest.Problem
	// passing is true when the failure may end by itself, and retried when we will try again.
	passing, retried bool
	dropped          []string
	fingerprint      string
	health           object.Health
}

func (p *planner) compareManifests() {
	accepted := setOf(p.Ledger.Accepted)
	autoscaled := p.autoscaled()
	all := make([]item, 0, len(p.Desired.Entries))
	p.items = make([]*item, 0, len(p.Desired.Entries))
	p.addonOf = make(map[string]*addon, len(p.Desired.Addons))
	for _, desired := range p.Desired.Addons {
		a := &addon{Addon: desired}
		_, a.paused = p.Ledger.PauseOf(a.Name)
		_, a.released = p.plan.Ledger.Released[a.Name]
		for _, entry := range desired.Entries {
			all = append(all, item{Entry: entry, addon: a, live: p.Live[entry.Key]})
			it := &all[len(all)-1]
			p.items = append(p.items, it)
			if !a.released && p.admissible(it) {
				replicas := it.Workload != nil && it.Workload.HasReplicas
				p.compare(it, merge.Intent{
					Manifest: it.Manifest, Set: p.Set,
					Autoscaled: autoscaled[it.Key] || replicas && p.UnreadKinds[object.Autoscaler] != nil,
				}, accepted)
			}
		}
		a.items = p.items[len(p.items)-len(desired.Entries):]
		p.addons, p.addonOf[a.Name] = append(p.addons, a), a
	}
}

func setOf(list []string) map[string]bool {
	set := make(map[string]bool, len(list))
	for _, member := range list {
		set[member] = true
	}
	return set
}

func (p *planner) autoscaled() map[object.Key]bool {
	targets := map[object.Key]bool{}
	for _, o := range p.Live {
		if o.Kind == object.Autoscaler {
			targets[o.Target] = true
		}
	}
	return targets
}

func (it *item) fail(format string, args ...any) {
	it.failure = &manifest.Problem{Origin: it.From, Message: fmt.Sprintf(format, args...)}
}

// admissible reports whether the manifest can be compared with the cluster at all.
func (p *planner) admissible(it *item) bool {
	switch {
	case it.Skipped != "":
	case it.Unserved && p.awaitsDefinition(it):
		it.do(Create, report.Create, merge.Intent{Manifest: it.Manifest, Set: p.Set}, "it is missing; its CRD goes first")
		it.changes = true
	case it.Fault != nil:
		it.failure, it.retried = it.Fault, it.Unserved
	case p.Unread[it.Key] != nil:
		it.fail("cannot read the live object: %v", p.Unread[it.Key])
		it.passing, it.retried = p.UnreadKinds[it.Kind] != nil, true
	default:
		return true
	}
	return false
}

// awaitsDefinition is true while the directory's own CRD for the kind is not yet in force.
func (p *planner) awaitsDefinition(it *item) bool {
	definition := p.Desired.Defined[it.Kind]
	if definition == nil || !definition.Usable() || it.Invalid != nil || !slices.Contains(definition.DefinesVersions, it.Version) {
		return false
	}
	if setback, failed := p.Setbacks[definition.Key]; failed && setback.Digest == definition.Digest {
		return false
	}
	live := p.Live[definition.Key]
	return live == nil || !live.Health.Healthy && !live.Health.Failed || definition.Mode == object.Reconcile && live.AppliedDigest != definition.Digest
}

func (it *item) do(operation Operation, verb report.Verb, intent merge.Intent, reason string) {
	it.action = newAction(operation, verb, it.Key, it.From.Addon, reason)
	it.action.Live, it.action.Entry, it.action.Intent = it.live, it.Entry, intent
}

func (p *planner) compare(it *item, intent merge.Intent, accepted map[string]bool) {
	live := it.live
	if live == nil {
		if !p.jobHasRun(it) {
			it.do(Create, report.Create, intent, "it is missing")
			it.changes = true
		}
		return
	}
	owner := live.Set()
	foreign := owner != p.Set && (owner != "" || p.Set != object.DefaultSet && !p.Adopt)
	it.paused = live.Is(object.PausedAnnotation) && !foreign
	switch {
	case live.Deleting:
	case foreign && it.Kind == object.Namespace:
		it.current = true
	case foreign && owner != "":
		it.fail("it belongs to the set %q, and is left alone; move it with: addon-manager release %s --set %s --to-set %s",
			owner, shellWord(live.Addon()), shellWord(owner), p.Set)
	case it.Mode == object.EnsureExists:
		it.current = true
		if mode := live.Mode(); !foreign && !it.paused && mode != object.EnsureExists && (owner != "" || mode == object.Reconcile) {
			it.do(Relabel, report.Update, intent, "its mode is now EnsureExists")
		}
	case foreign:
		it.fail("it exists, and the set %q did not create it; pass --adopt to take it over", p.Set)
	case it.paused:
		it.current = live.AppliedDigest == it.Digest
	default:
		it.managed = true
		p.compareFields(it, intent, accepted)
	}
}

func (p *planner) compareFields(it *item, intent merge.Intent, accepted map[string]bool) {
	live := it.live
	if live.AppliedDigest != it.Digest {
		reason := "its manifest changed"
		if live.Set() == "" {
			reason = "taken over from another installer"
		}
		it.do(Apply, report.Update, intent, reason)
		it.changes = true
		return
	}
	found := p.Memo.Compare(intent, live)
	reply := p.Replies[it.Key]
	serversOwn := found.Fingerprint == "" || accepted[found.Fingerprint] || reply.Fingerprint == found.Fingerprint
	if it.current = serversOwn; serversOwn {
		it.fingerprint, it.dropped = found.Fingerprint, found.Missing
	}
	switch probeAt := reply.At.Add(probeInterval); {
	case live.Set() == "":
		it.do(Apply, report.Update, intent, "taken over from another installer")
	case !serversOwn:
		it.do(Apply, report.Repair, intent, "changed in the cluster: "+listSome(found.Fields))
		it.action.Drift = found.Fields
	case !intent.Marked(live):
		it.do(Apply, report.Update, intent, "it now comes from "+it.From.File)
	case len(it.dropped) > 0 && p.Now.Before(probeAt):
		p.wakeAt(probeAt)
	case len(it.dropped) > 0:
		it.do(Probe, report.Update, intent, "the server now takes "+listSome(it.dropped))
	}
}

func listSome(items []string) string {
	const shown = 3
	if len(items) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
	}
	return strings.Join(items, ", ")
}

// heedSetbacks holds back the actions that failed a moment ago, and turns a refused change of an
// immutable field into a recreate where that is allowed.
func (p *planner) heedSetbacks() {
	for _, it := range p.items {
		setback, found := p.Setbacks[it.Key]
		if it.action == nil || !found || setback.Digest != it.Digest || setback.UID != uidOf(it.live) {
			continue
		}
		message, passing := setback.Message, setback.Passing
		if len(setback.Immutable) > 0 {
			fields := strings.Join(setback.Immutable, ", ")
			obstacle := p.recreateObstacle(it)
			if obstacle == "" {
				it.do(Recreate, report.Recreate, it.action.Intent, fields+" cannot change in place")
				continue
			}
			message = fields + " is immutable; " + obstacle
			passing = it.Kind == object.Job && !it.live.Health.Finished
		}
		if p.Now.Before(setback.RetryAt) {
			p.wakeAt(setback.RetryAt)
			it.action, it.passing, it.retried = nil, passing, true
			it.fail("%s", message)
			if it.UnknownField != nil && strings.Contains(message, "unknown field") {
				it.failure = it.UnknownField
			}
		}
	}
}

func uidOf(o *object.Object) string {
	if o == nil {
		return ""
	}
	return o.UID
}

func (p *planner) recreateObstacle(it *item) string {
	switch {
	case object.HoldsData(it.Kind):
		return fmt.Sprintf("a %s is never recreated, even with %s", it.Kind.Kind, object.RecreateAnnotation)
	case !it.Is(object.RecreateAnnotation) && (it.Kind != object.Job || !it.live.Health.Finished):
		return fmt.Sprintf(`add the annotation %s: "true" to have the object deleted and created`, object.RecreateAnnotation)
	case !it.Is(object.RecreateAnnotation) && it.live.KeptBy() != "":
		return fmt.Sprintf(`%s keeps the Job; add the annotation %s: "true" to replace it`, it.live.KeptBy(), object.RecreateAnnotation)
	case !p.Prune:
		return "--prune=false keeps " + object.RecreateAnnotation + " from deleting it"
	case p.LedgerFault != "":
		return "nothing is deleted while " + p.LedgerFault
	case merge.InHandover(it.live):
		return "it is recreated once its handover has ended"
	}
	return ""
}

// jobHasRun is true for a Job that deleted itself after running this version of its manifest.
func (p *planner) jobHasRun(it *item) bool {
	if it.Workload == nil || !it.Workload.SelfDeleting {
		return false
	}
	run, recorded := p.jobRecord(it)
	switch {
	case !recorded && p.LedgerFault == "":
		return false
	case !recorded:
		it.fail("it may have run already, which cannot be told while %s", p.LedgerFault)
	case run.Outcome == ledger.JobFailed:
		it.fail("it failed and then deleted itself; change its manifest to run it again")
	default:
		it.current, it.health = true, object.Health{Healthy: true, Finished: true}
	}
	return true
}

// jobRecord returns what is known of this version's run: from the Job itself, else from the ledger.
func (p *planner) jobRecord(it *item) (ledger.Job, bool) {
	seen := it.live
	if seen == nil {
		seen = p.DeletedJobs[it.Key]
	}
	if seen == nil || seen.AppliedDigest != it.Digest {
		run := p.Ledger.Jobs[it.ID()]
		return run, run.Digest == it.Digest
	}
	run := ledger.Job{Digest: it.Digest, Outcome: ledger.JobStarted}
	switch {
	case seen.Health.Failed:
		run.Outcome = ledger.JobFailed
	case seen.Health.Finished:
		run.Outcome = ledger.JobComplete
	}
	return run, true
}
