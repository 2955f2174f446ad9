package validate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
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

func (r *Result) compare(desired *manifest.Desired, o Options) {
	previous, _ := load(o.Previous, o)
	for _, problem := range previous.Directory.Problems {
		problem.Message = "in the previous directory: " + problem.Message
		r.fail(problem, object.Key{})
	}
	if now, before := desired.Directory.Revision, previous.Directory.Revision; now.OlderThan(before) {
		r.warn(manifest.Origin{File: ".revision"}, object.Key{}, fmt.Sprintf("the revision goes back from %s to %s, so the directory will be refused", before, cmp.Or(now, "none")))
	}
	r.Previous = &Comparison{Added: []Edit{}, Changed: []Edit{}, Removed: []Removal{}, Handovers: []Handover{}}
	for _, e := range desired.Entries {
		edit := Edit{Object: e.Key.Ref(), Addon: e.From.Addon}
		switch old := previous.ByKey[e.Key]; {
		case e.Skipped != "":
		case old == nil || old.Skipped != "":
			r.Previous.Added = append(r.Previous.Added, edit)
		case old.Digest != e.Digest && e.Mode == object.Reconcile:
			edit.Immutable = diff.ImmutableChanges(e.Kind, old.Tree(), e.Tree())
			edit.Recreated = len(edit.Immutable) > 0 && o.Prune && !object.HoldsData(e.Kind) && (e.Is(object.RecreateAnnotation) || e.Kind == object.Job)
			r.Previous.Changed = append(r.Previous.Changed, edit)
		}
	}
	r.Previous.addRemovals(previous, desired, o)
}

// addRemovals asks the planner itself, about a cluster that holds just the previous directory.
func (c *Comparison) addRemovals(previous, desired *manifest.Desired, o Options) {
	in := plan.Input{Settings: o.Settings, Desired: desired, Live: map[object.Key]*object.Object{}, Contents: map[object.Key]plan.Contents{}}
	in.Grace = 0
	var applied []catalog.Resource
	var kinds []object.Kind
	for _, e := range previous.Entries {
		// A removed API version was served when the previous directory was applied.
		if live, _, err := object.Parse(e.GVK(), tree.Encode(diff.Intent{Manifest: e.Manifest, Set: o.Set}.Body())); err == nil && e.Skipped == "" {
			live.UID, live.Health = e.ID(), object.Health{Healthy: true, Observed: true}
			in.Live[e.Key] = live
			if !slices.Contains(kinds, e.Kind) {
				kinds, applied = append(kinds, e.Kind), append(applied, catalog.Resource{Kind: e.Kind, Version: e.Version, Stored: true})
			}
		}
	}
	for key, container := range in.Live {
		if plan.IsContainer(key.Kind) {
			in.Contents[key] = contentsOf(container, in.Live)
		}
	}
	in.Whitelist, _ = plan.ResolveWhitelist(o.Whitelist, catalog.BuiltIn(o.KubeMinor, applied), kinds)
	successors := plan.IndexSuccessors(desired)
	for _, stale := range plan.Make(in).Report.Stale {
		old := in.Live[object.KeyOf(stale.Object)]
		removal := Removal{Object: stale.Object, Addon: stale.Addon, Successors: []report.Object{}}
		if removal.Pruned = o.Prune && (stale.Rule == 0 || stale.Rule == report.RuleGrace || stale.Rule == report.RuleSuccessors); !removal.Pruned {
			removal.Rule, removal.Reason = stale.Rule, stale.Reason
		}
		for _, next := range successors.Of(old, old.Addon()) {
			removal.Successors = append(removal.Successors, next.Key.Ref())
			if port, shared := old.Workload.SharedHostPort(next.Workload); shared && removal.Pruned && old.Kind == object.DaemonSet && next.Kind == object.DaemonSet {
				c.Handovers = append(c.Handovers, Handover{From: stale.Object, To: next.Key.Ref(), Port: port.String()})
			}
		}
		c.Removed = append(c.Removed, removal)
	}
}

func contentsOf(container *object.Object, all map[object.Key]*object.Object) plan.Contents {
	var contents plan.Contents
	for _, o := range all {
		if container.Contains(o.Key) {
			contents.Objects = append(contents.Objects, o)
		}
	}
	return contents
}
