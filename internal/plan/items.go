package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/pkg/report"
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
	autoscaled := p.autoscaled()
	all := make([]item, 0, len(p.Desired.Entries))
	p.items = make([]*item, 0, cap(all))
	p.addonOf = make(map[string]*addon, len(p.Desired.Addons))
	// applied holds the items whose manifest was the last to be applied, and pairs their objects.
	applied, pairs := make([]*item, 0, cap(all)), make([]diff.Pair, 0, cap(all))
	for _, desired := range p.Desired.Addons {
		a := &addon{Addon: desired}
		_, a.paused = p.Ledger.PauseOf(a.Name)
		_, a.released = p.plan.Ledger.Released[a.Name]
		for _, entry := range desired.Entries {
			all = append(all, item{Entry: entry, addon: a, live: p.Live[entry.Key]})
			it := &all[len(all)-1]
			p.items = append(p.items, it)
			if a.released || !p.admissible(it) {
				continue
			}
			intent := diff.Intent{Manifest: it.Manifest, Set: p.Set}
			if it.Workload != nil && it.Workload.HasReplicas && p.UnreadKinds[object.Autoscaler] != nil || autoscaled[it.Key] {
				intent.Autoscaled = true
			}
			if p.classify(it, intent); it.managed && it.action == nil {
				applied, pairs = append(applied, it), append(pairs, diff.Pair{Intent: intent, Live: it.live})
			}
		}
		a.items = p.items[len(p.items)-len(desired.Entries):]
		p.addons, p.addonOf[a.Name] = append(p.addons, a), a
	}
	accepted := setOf(p.Ledger.Accepted)
	for i, found := range p.Memo.Compare(pairs) {
		p.judgeDrift(applied[i], pairs[i].Intent, found, accepted)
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
	for key, o := range p.Live {
		if key.Kind == object.Autoscaler {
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
		it.do(Create, report.Create, diff.Intent{Manifest: it.Manifest, Set: p.Set}, "it is missing; its CRD goes first")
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

func (it *item) do(operation Operation, verb report.Verb, intent diff.Intent, reason string) {
	it.action = newAction(operation, verb, it.Key, it.From.Addon, reason)
	it.action.Live, it.action.Entry, it.action.Intent = it.live, it.Entry, intent
}

// classify decides whose the live object is, and whether it has this version of the manifest.
func (p *planner) classify(it *item, intent diff.Intent) {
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
	it.paused = live.Paused() && !foreign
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
	case live.AppliedDigest == it.Digest:
		it.managed = true
	default:
		reason := "its manifest changed"
		if owner == "" {
			reason = takenOver
		}
		it.do(Apply, report.Update, intent, reason)
		it.managed, it.changes = true, true
	}
}

const takenOver = "taken over from another installer"

func (p *planner) judgeDrift(it *item, intent diff.Intent, found diff.Comparison, accepted map[string]bool) {
	live := it.live
	reply := p.Replies[it.Key]
	serversOwn := found.Fingerprint == "" || accepted[found.Fingerprint] || reply.Fingerprint == found.Fingerprint
	if it.current = serversOwn; serversOwn {
		it.fingerprint, it.dropped = found.Fingerprint, found.Missing
	}
	switch probeAt := reply.At.Add(probeInterval); {
	case live.Set() == "":
		it.do(Apply, report.Update, intent, takenOver)
	case !serversOwn:
		it.do(Apply, report.Repair, intent, "changed in the cluster: "+listSome(found.Fields))
		it.action.Drift = found.Fields
	case !intent.Marked(live):
		it.do(Apply, report.Update, intent, "it now comes from "+it.From.File)
	case len(it.dropped) > 0 && p.Now.Before(probeAt):
		p.requeueAt(probeAt)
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
