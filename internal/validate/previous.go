package validate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/handover"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Comparison is what a change of the directory would do to a cluster that is at the previous one.
type Comparison struct {
	Added     []Edit     `json:"added"`
	Changed   []Edit     `json:"changed"`
	Removed   []Removal  `json:"removed"`
	Handovers []Handover `json:"handovers"`
}

// Edit is a new or changed manifest.
type Edit struct {
	Object report.Object `json:"object"`
	Addon  string        `json:"addon"`
	// Immutable lists the well-known immutable fields that it changes.
	Immutable []string `json:"immutable,omitempty"`
	// Recreated is true when the object may be deleted and created for their sake.
	Recreated bool `json:"recreated,omitempty"`
}

// Removal is an object whose manifest is gone.
type Removal struct {
	Object     report.Object   `json:"object"`
	Addon      string          `json:"addon"`
	Successors []report.Object `json:"successors"`
	// Pruned is true when only the grace and its successors' health stand in the way.
	Pruned bool `json:"pruned"`
	// Rule and Reason say otherwise what keeps it.
	Rule   int    `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Handover is a host port that moves between DaemonSets.
type Handover struct {
	From report.Object `json:"from"`
	To   report.Object `json:"to"`
	Port string        `json:"port"`
}

// loadAfter reads the directory as a cluster would that has the previous one, where a renamed chart keeps its release.
func (o reading) loadAfter(previous *manifest.Desired) (*manifest.Desired, *catalog.Catalog) {
	desired, served := o.load(o.Directory)
	w := worldAt(previous, desired, o.Options)
	if identified := addon.Identify(&w, nil); !identified.Fits {
		o.installations = identified.Choice.Installations
		return o.load(o.Directory)
	}
	return desired, served
}

func (r *Result) compare(previous, desired *manifest.Desired, o reading) {
	for _, problem := range previous.Directory.Problems {
		problem.Message = "in the previous directory: " + problem.Message
		r.fail(problem, object.Key{})
	}
	if now, before := desired.Directory.Revision, previous.Directory.Revision; now.OlderThan(before) {
		r.warn(manifest.Origin{File: ".revision"}, object.Key{}, fmt.Sprintf("the revision goes back from %s to %s, so the directory will be refused", before, cmp.Or(now, "none")))
	}
	w := worldAt(previous, desired, o.Options)
	r.Previous = &Comparison{Added: []Edit{}, Changed: []Edit{}, Removed: []Removal{}, Handovers: []Handover{}}
	r.Previous.addEdits(previous, &w)
	r.Previous.addRemovals(plan.Make(plan.Input{World: w}).Verdicts, o.Prune)
}

// asApplied returns the object that a manifest makes, healthy or complete. It is nil for one that is skipped.
func asApplied(e *manifest.Entry, set string) *object.Object {
	if e == nil || e.Skipped != "" {
		return nil
	}
	live, _, err := object.Parse(e.GVK(), tree.Encode(diff.Intent{Manifest: e.Manifest, Set: set}.Body()))
	if err != nil {
		return nil
	}
	live.UID, live.Health = e.ID(), object.Health{Healthy: true, Observed: true, RolledOut: true, Finished: e.Kind == object.Job}
	return live
}

// worldAt imagines a cluster that was at the previous directory, and in which the new one has been
// applied and works. The planner's own rules can then say what is pruned.
func worldAt(previous, desired *manifest.Desired, o Options) model.World {
	w := model.World{Options: o.Options, Desired: desired, Now: time.Unix(0, 0)}
	w.Grace, w.Live = 0, map[object.Key]*object.Object{}
	w.Facts = model.Facts{Answers: map[model.NeedID]model.Answer{}, Offline: true}
	var applied []catalog.Resource
	for _, e := range slices.Concat(previous.Entries, desired.Entries) {
		// A removed API version was served when the previous directory was applied.
		live := asApplied(e, o.Set)
		if live == nil {
			continue
		}
		if previous.ByKey[e.Key] == nil {
			live.Created = w.Now
		}
		w.Live[e.Key] = live
		if !slices.Contains(w.Ledger.Kinds, e.Kind.String()) {
			w.Ledger.Kinds, applied = append(w.Ledger.Kinds, e.Kind.String()), append(applied, catalog.Resource{Kind: e.Kind, Version: e.Version, Stored: true})
		}
	}
	for _, container := range w.Live {
		if object.IsContainer(container.Kind) {
			contents := slices.DeleteFunc(slices.Collect(maps.Values(w.Live)), func(o *object.Object) bool { return !container.Contains(o.Key) })
			w.Facts.Answers[model.ContentsOf(container).ID()] = model.Answer{Objects: contents}
		}
	}
	w.Ledger.Ledger = w.Ledger.WithAddons(addon.RecordsOf(previous))
	target := plan.FindTarget(o.Options, desired, w.Ledger.Ledger, catalog.BuiltIn(o.KubeMinor, applied))
	w.Whitelisted, w.WhitelistedFor = target.Whitelisted, target.WhitelistedFor
	return w
}

func (c *Comparison) addEdits(previous *manifest.Desired, w *model.World) {
	for _, e := range w.Desired.Entries {
		edit := Edit{Object: e.Ref(), Addon: e.From.Addon}
		switch old := previous.ByKey[e.Key]; {
		case e.Skipped != "":
		case old == nil || old.Skipped != "":
			c.Added = append(c.Added, edit)
		case old.Digest != e.Digest && e.Mode == object.Reconcile:
			edit.Immutable = diff.ImmutableChanges(e.Kind, old.Tree(), e.Tree())
			if live := asApplied(old, w.Set); live != nil && len(edit.Immutable) > 0 {
				edit.Recreated = prune.RecreateObstacle(w, e, live) == ""
			}
			c.Changed = append(c.Changed, edit)
		}
	}
}

func (c *Comparison) addRemovals(verdicts []prune.Verdict, prunes bool) {
	for _, v := range verdicts {
		removal := Removal{Object: v.Ref(), Addon: v.Addon, Successors: []report.Object{}}
		lasting, kept := v.Lasting()
		switch {
		case kept:
			removal.Rule, removal.Reason = lasting.Rule, lasting.Reason
		case !prunes:
			removal.Reason = prune.Disabled
		default:
			removal.Pruned = true
		}
		for _, next := range v.Successors.All() {
			removal.Successors = append(removal.Successors, next.Ref())
			if port, shared := handover.SharedPort(v.Object, next.Entry); shared && removal.Pruned {
				c.Handovers = append(c.Handovers, Handover{From: removal.Object, To: next.Ref(), Port: port.String()})
			}
		}
		c.Removed = append(c.Removed, removal)
	}
}
