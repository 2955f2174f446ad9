package plan

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/parallel"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// probeInterval is how often the server is asked about a field that it dropped.
const probeInterval = 30 * time.Second

const takenOver = "taken over from another installer"

// compareBatch is how many unchanged manifests are worth another core.
const compareBatch = 512

// compareManifests finds for each manifest what would bring its live object up to date.
func compareManifests(w *model.World, failures backoff.Failures, diffs *diff.Cache) model.Items {
	items := newItems(w.Desired)
	compare(w, failures, diffs, items.All, autoscaleTargets(w))
	for _, addon := range items.Addons {
		explainRollback(w, addon)
	}
	return items
}

// compare fills in items that have only their entries. scaled holds the workloads that an autoscaler targets.
func compare(w *model.World, failures backoff.Failures, diffs *diff.Cache, items []*model.Item, scaled sets.Set[object.Key]) {
	pairs := make([]diff.Pair, len(items))
	parallel.For(len(items), compareBatch, func(i int) {
		it := items[i]
		it.Live, it.Autoscaled = w.Live[it.Key], scaled.Has(it.Key) || mayBeAutoscaled(w, it.Entry)
		intent := diff.Intent{Manifest: it.Manifest, Set: w.Set, Autoscaled: it.Autoscaled}
		if !w.Released(it.From.Addon) {
			*it = compareVersion(w, failures, *it, intent)
		}
		// Only an object whose manifest was the last to be applied can have drifted.
		if it.Managed && it.Change == nil {
			pairs[i] = diff.Pair{Intent: intent, Live: it.Live}
		}
	})
	found, accepted := diffs.Compare(pairs), sets.New(w.Ledger.Accepted...)
	parallel.For(len(items), compareBatch, func(i int) {
		if pairs[i].Live != nil {
			*items[i] = compareFields(*items[i], pairs[i].Intent, found[i], accepted, failures, w.Now)
		}
	})
}

// newItems returns an item for each entry, with nothing compared yet.
func newItems(desired *manifest.Desired) model.Items {
	all := make([]model.Item, 0, len(desired.Entries))
	items := model.Items{All: make([]*model.Item, 0, cap(all)), Addons: make([]model.AddonItems, 0, len(desired.Addons))}
	for _, addon := range desired.Addons {
		for _, entry := range addon.Entries {
			all = append(all, model.Item{Entry: entry, Index: len(all)})
			items.All = append(items.All, &all[len(all)-1])
		}
		items.Addons = append(items.Addons, model.AddonItems{Addon: addon, Items: items.All[len(all)-len(addon.Entries):]})
	}
	return items
}

// explainRollback gives its reason to each change that a rollback makes.
func explainRollback(w *model.World, addon model.AddonItems) {
	if addon.Restored == nil {
		return
	}
	for _, it := range addon.Items {
		if it.NewVersion && (it.Live != nil || w.Changed(addon.Addon)) {
			it.Change.Reason = model.RolledBackTo(addon.Restored.Number)
		}
	}
}

// compareEdited compares again the manifests that are applied otherwise than they are written.
func compareEdited(w *model.World, failures backoff.Failures, items model.Items, edited map[*model.Item]*manifest.Entry) model.Items {
	replaced := map[int]*model.Item{}
	for old, entry := range edited {
		intent := diff.Intent{Manifest: entry.Manifest, Set: w.Set}
		it := compareVersion(w, failures, model.Item{Entry: entry, Index: old.Index, Live: old.Live}, intent)
		if it.Change == nil {
			it = compareFields(it, intent, intent.Compare(it.Live), sets.New(w.Ledger.Accepted...), failures, w.Now)
		} else if it.NewVersion {
			it.Change.Reason = "it must go on serving the old version"
		}
		replaced[it.Index] = &it
	}
	return items.With(replaced)
}

// autoscaleTargets counts the directory's autoscalers too, so that the change that adds one does not scale down.
func autoscaleTargets(w *model.World) sets.Set[object.Key] {
	targets := sets.New[object.Key]()
	for _, entry := range w.Desired.Entries {
		if entry.Kind == object.Autoscaler && entry.Usable() && !w.Released(entry.From.Addon) {
			targets.Insert(entry.Target)
		}
	}
	for key, o := range w.Live {
		if key.Kind == object.Autoscaler {
			targets.Insert(o.Target)
		}
	}
	return targets
}

func mayBeAutoscaled(w *model.World, entry *manifest.Entry) bool {
	return entry.Workload != nil && w.UnreadKinds[object.Autoscaler] != nil
}

func failureOf(entry *manifest.Entry, message string) *model.Failure {
	return &model.Failure{Problem: manifest.Problem{Origin: entry.From, Message: message}}
}

// compareVersion finds whether the cluster has this version of the manifest.
func compareVersion(w *model.World, failures backoff.Failures, it model.Item, intent diff.Intent) model.Item {
	switch {
	case it.Skipped != "":
	case it.Unserved && awaitsDefinition(w, failures, it.Entry):
		it.Change, it.NewVersion = it.NewAction(model.Create, report.Create, intent, "it is missing; its CRD goes first"), true
	case it.Fault != nil:
		it.Blocked = &model.Failure{Problem: *it.Fault, Retried: it.Unserved}
	case w.Unread[it.Key] != nil:
		it.Blocked = failureOf(it.Entry, fmt.Sprintf("cannot read the live object: %v", w.Unread[it.Key]))
		it.Blocked.Transient, it.Blocked.Retried = w.UnreadKinds[it.Kind] != nil, true
	case it.Live != nil:
		return compareExisting(w, it, intent)
	default:
		var hasRun bool
		if hasRun, it.Blocked = jobHasRun(w, it.Entry); hasRun {
			it.Current, it.JobDone = it.Blocked == nil, it.Blocked == nil
		} else {
			it.Change, it.NewVersion = it.NewAction(model.Create, report.Create, intent, "it is missing"), true
		}
	}
	return it
}

// awaitsDefinition is true while the directory's own CRD for the kind is not yet in force.
func awaitsDefinition(w *model.World, failures backoff.Failures, entry *manifest.Entry) bool {
	definition := w.Desired.Defined[entry.Kind]
	if definition == nil || !definition.Usable() || failures.Failed(definition) {
		return false
	}
	if entry.Invalid != nil || !slices.Contains(definition.DefinesVersions, entry.Version) {
		return false
	}
	live := w.Live[definition.Key]
	return live == nil || !live.Health.Healthy && !live.Health.Failed || definition.Mode == object.Reconcile && live.AppliedDigest != definition.Digest
}

// compareExisting also decides whose the live object is.
func compareExisting(w *model.World, it model.Item, intent diff.Intent) model.Item {
	live := it.Live
	owner, foreign := live.Set(), w.Foreign(live)
	it.PausedObject = !foreign && (live.Paused() || owner != "" && w.Ledger.NameOf(live.Addon()) != it.From.Addon && w.Paused(live.Addon()))
	switch {
	case live.Deleting:
	case foreign && it.Kind == object.Namespace:
		it.Current = true
	case foreign && owner != "":
		it.Blocked = failureOf(it.Entry, fmt.Sprintf("it belongs to the set %q, and is left alone; move it with: addon-manager release %s --set %s --to-set %s",
			owner, text.ShellWord(live.Addon()), text.ShellWord(owner), w.Set))
	case it.Mode == object.EnsureExists:
		it.Current = true
		if mode := live.Mode(); !foreign && !it.PausedObject && mode != object.EnsureExists && (owner != "" || mode == object.Reconcile) {
			it.Change = it.NewAction(model.Relabel, report.Update, intent, "its mode is now EnsureExists")
		}
	case foreign:
		it.Blocked = failureOf(it.Entry, fmt.Sprintf("it exists, and the set %q did not create it; pass --adopt to take it over", w.Set))
	case w.OtherRelease(it.Entry, live) != "":
		it.Blocked = failureOf(it.Entry, "it "+w.OtherRelease(it.Entry, live))
	case it.PausedObject:
		it.Current = live.AppliedDigest == it.Digest
	case live.AppliedDigest == it.Digest:
		it.Managed = true
	default:
		reason := "its manifest changed"
		if owner == "" {
			reason = takenOver
		}
		it.Change = it.NewAction(model.Apply, report.Update, intent, reason)
		it.Managed, it.NewVersion = true, true
	}
	return it
}

// compareFields looks for drift in an object whose manifest was the last to be applied.
func compareFields(it model.Item, intent diff.Intent, found diff.Comparison, accepted sets.Set[string], failures backoff.Failures, now time.Time) model.Item {
	var reply backoff.Reply
	if found.Fingerprint != "" {
		reply = failures.LastReply(it.Entry)
	}
	it.Current = found.Fingerprint == "" || accepted.Has(found.Fingerprint) || reply.Fingerprint == found.Fingerprint
	if it.Current {
		it.Fingerprint, it.Dropped = found.Fingerprint, found.Missing
	}
	switch {
	case it.Live.Set() == "":
		it.Change = it.NewAction(model.Apply, report.Update, intent, takenOver)
	case !it.Current:
		it.Change = it.NewAction(model.Apply, report.Repair, intent, "changed in the cluster: "+text.ListSome(found.Fields))
		it.Change.Drift = found.Fields
	case it.Live.Addon() != it.From.Addon && it.Live.Source() == it.From.File:
		it.Change = it.NewAction(model.Apply, report.Update, intent, "it now belongs to the addon "+it.From.Addon)
	case !intent.Marked(it.Live):
		it.Change = it.NewAction(model.Apply, report.Update, intent, "it now comes from "+it.From.File)
	case len(it.Dropped) == 0:
	case now.Before(reply.At.Add(probeInterval)):
		it.ProbeAt = reply.At.Add(probeInterval)
	default:
		it.Change = it.NewAction(model.Probe, report.Update, intent, "the server now takes "+text.ListSome(it.Dropped))
	}
	return it
}
