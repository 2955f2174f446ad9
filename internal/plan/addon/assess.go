package addon

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/addon/hooks"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// Observed is how an addon stands, before it is decided whether it may change.
type Observed struct {
	model.AddonItems
	Condition Condition

	// complete is false while its files may lack something.
	complete bool
	// changes is true when its files are a new version that needs a write or a hook.
	changes bool
	// run is how its hooks stand if it may change, or nil if it has none.
	run   *hooks.Run
	chart *ledger.Chart
	// refused is true while a write of the new version fails.
	refused bool
	healths model.Healths
	// stale holds the stale objects of the versions that it replaces.
	stale []*prune.Stale
	// leftovers holds the ShortUIDs of those that an earlier change had replaced already. It is nil if none is known.
	leftovers sets.Set[string]

	// waitsFor says why the rollout holds its change back. stopsRollout is true if the rollout waits for the addon itself.
	waitsFor     string
	stopsRollout bool
	room         room
}

// assessor holds what the assessments of all addons share.
type assessor struct {
	Input
	w          *model.World
	reader     *model.Reader
	stale      staleIndex
	blockersOf func(*manifest.Entry) []*object.Object
}

func (s *assessor) assess(a model.AddonItems) *Observed {
	record := s.w.Ledger.Addons[a.Name]
	o := &Observed{AddonItems: a, healths: s.Healths}
	if record.Released != nil {
		return o
	}
	o.stale, o.leftovers = s.stale.of(s.w, a)
	o.complete = a.Restored != nil || !a.Unreadable && !slices.ContainsFunc(o.stale, func(old *prune.Stale) bool { return a.HasBlankFile && isFromBlankFile(s.w, old) })
	isNew := !record.Target.Same(a.Version)
	if o.complete {
		s.assessHooks(o, record)
		o.changes = isNew && (!o.run.Over() || slices.ContainsFunc(a.Items, func(it *model.Item) bool { return it.NewVersion }))
	} else if o.changes = s.changesWhatIsLeft(a); o.changes && (record.Hooks.Phase != "" || hooks.Any(a.Addon)) {
		o.run = &hooks.Run{Reason: "its hooks wait until all of its files can be read"}
	}
	// A refused write counts until it is made, also while it is being tried again.
	o.refused = slices.ContainsFunc(a.Items, func(it *model.Item) bool {
		return it.NewVersion && (record.Partial || s.Failures.LastFailure(it.Change) != nil)
	})
	o.Condition = s.conditionOf(o)
	return o
}

func isFromBlankFile(w *model.World, s *prune.Stale) bool {
	return slices.ContainsFunc(w.Desired.Directory.Blank, func(blank manifest.Origin) bool { return blank.File == s.Source() })
}

// changesWhatIsLeft tells an edit of the files that can still be read from an object that was deleted.
func (s *assessor) changesWhatIsLeft(a model.AddonItems) bool {
	return slices.ContainsFunc(a.Items, func(it *model.Item) bool {
		return it.NewVersion && (it.Live != nil || !s.InForce.has(s.w, a.Addon, it.Key))
	})
}

// assessHooks begins a run for a new version, and takes the run as far as it can go.
func (s *assessor) assessHooks(o *Observed, record ledger.Record) {
	last, hasHooks := record.Hooks, hooks.Any(o.Addon)
	begins := hasHooks && (last.Phase == "" || !last.Version.Same(o.Version))
	applied := begins && last.Phase == "" && isApplied(record, o.AddonItems)
	found := findInstallation(s.w, record, o.AddonItems, o.stale, begins && !applied, s.reader)
	o.chart = withDefault(found.chart, o.Addon, record.Chart)
	switch {
	case !hasHooks:
		return
	case applied:
		last = ledger.HookRun{Version: o.Version, Number: 1, Phase: ledger.HooksDone}
	case begins && found.obstacle != "":
		o.chart, o.run = nil, &hooks.Run{Reason: found.obstacle, Failed: found.stuck, Stuck: found.stuck}
		return
	case begins:
		last = hooks.Begin(s.w, o.Addon, last, o.chart != nil && o.chart.Installed)
	}
	o.run = hooks.Continue(s.w, o.AddonItems, last, s.Failures, s.reader)
}

// staleIndex holds the stale objects by their own addon, and by the addon that is about to create their heir.
type staleIndex struct{ own, succeededIn map[string][]*prune.Stale }

func indexStale(stale []*prune.Stale) staleIndex {
	index := staleIndex{map[string][]*prune.Stale{}, map[string][]*prune.Stale{}}
	for _, s := range stale {
		name := s.Addon
		index.own[name] = append(index.own[name], s)
		// Replacements come first, and the other heirs may be very many.
		if len(s.Heirs) > 0 && s.Heirs[0].Live == nil && s.Heirs[0].From.Addon != name {
			addon := s.Heirs[0].From.Addon
			index.succeededIn[addon] = append(index.succeededIn[addon], s)
		}
	}
	return index
}

// of returns an addon's own stale objects, and those that it succeeds. Where that leaves another addon with no files, all of that addon's count.
func (index staleIndex) of(w *model.World, a model.AddonItems) (stale []*prune.Stale, leftovers sets.Set[string]) {
	names := []string{a.Name}
	for _, s := range index.succeededIn[a.Name] {
		if name := s.Addon; name == "" || w.Desired.AddonByName[name] != nil {
			stale = append(stale, s)
		} else if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		stale = append(stale, index.own[name]...)
		if past := w.Ledger.Addons[name].History; past != nil {
			leftovers = leftovers.Union(sets.New(past.Leftovers...))
		}
	}
	return stale, leftovers
}
