package prune

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Stale is a live object that the set owns and no manifest names.
type Stale struct {
	*object.Object
	// Addon is today's name of the object's own or, if it is inherited, its first successor's.
	Addon string
	// Successors are all that it waits for: its heirs, and its neighbours.
	Successors Successors
	// Heirs are its replacements, and the newer successors that may as well be.
	Heirs []*model.Item
	// Replacements came in its place, one for one, or name it in the replaces annotation.
	Replacements []*model.Item

	// mergedInto is set when it has no replacement: the newer successors that replace other objects.
	mergedInto []*model.Item
	// last is its entry in the ledger.
	last ledger.Stale
}

// Replaced reports whether it is an old version of something that runs. It stays one while its
// replacement's file is away, as it is between the two steps of a revert.
func (s *Stale) Replaced() bool {
	return object.IsWorkload(s.Kind) && (slices.ContainsFunc(s.followers(), mayRun) || len(s.last.ReplacedBy)+len(s.last.FollowedBy) > 0)
}

// followers are the successors that may be its next version.
func (s *Stale) followers() []*model.Item { return slices.Concat(s.Heirs, s.mergedInto) }

// FindStale applies rule 2, that no manifest names the object, and rule 4, that the set owns it.
// It also returns the next ledger's arrivals.
func FindStale(w *model.World, items model.Items) ([]*Stale, map[string]ledger.Arrival) {
	stale := unnamed(w, items)
	came := noteArrivals(w, items, stale)
	if len(stale) > 0 {
		findSuccessors(w, items, stale, came)
	}
	return stale, came.byID(w)
}

func unnamed(w *model.World, items model.Items) []*Stale {
	count := len(w.Live)
	for _, it := range items.All {
		if it.Live != nil {
			count--
		}
	}
	if count == 0 {
		return nil
	}
	owns := ownership(w)
	var stale []*Stale
	for key, o := range w.Live {
		if !w.Desired.Names(key) && owns(o) {
			stale = append(stale, &Stale{Object: o, Addon: w.Ledger.NameOf(o.Addon()), last: w.Ledger.Stale[o.UID]})
		}
	}
	slices.SortFunc(stale, func(a, b *Stale) int { return a.Compare(b.Key) })
	return stale
}

// staleSince is now for an object that has only just begun to pass rules 1 to 5.
func (s *Stale) staleSince(now time.Time) time.Time {
	// A time in the future was set by a wrong clock.
	return model.Earliest(s.last.StaleSince, now.UTC())
}

// vacantSince is when its place last became empty. It is only for an object that has no replacement now.
func (s *Stale) vacantSince(now time.Time) time.Time {
	if len(s.last.ReplacedBy) == 0 {
		return s.staleSince(now)
	}
	return model.Earliest(s.last.ReplacedUntil, now.UTC())
}

func (s *Stale) lifted(kind report.HoldKind) bool { return slices.Contains(s.last.Lifted, kind) }

// ownership returns rule 4's test.
func ownership(w *model.World) func(*object.Object) bool {
	released := sets.New[string]()
	if w.Ledger.Inherited != nil {
		released.Insert(w.Ledger.Inherited.UIDs...)
	}
	for _, record := range w.Ledger.Addons {
		if record.Released != nil {
			released.Insert(record.Released.UIDs...)
		}
	}
	return func(o *object.Object) bool {
		switch {
		case released.Has(o.UID):
			return false
		case o.Set() != "":
			return o.Set() == w.Set && !w.Released(o.Addon())
		}
		return w.Set == object.DefaultSet && w.PruneInherited && Inheritable(o, w.Desired.Namespaces)
	}
}

// Inheritable reports whether the default set may take an unmarked object for its own.
// namespaces holds those that the directory uses.
func Inheritable(o *object.Object, namespaces map[string]bool) bool {
	// Marks without a set were copied from a parent with the mode label, or left by a set that gave the object up.
	if o.LabelledSet() != "" || o.Annotations[object.ObjectMark] != "" || o.Mode() != object.Reconcile {
		return false
	}
	if o.Namespace != "" && o.Namespace != "kube-system" && !namespaces[o.Namespace] {
		return false
	}
	return slices.Contains(DefaultKinds, o.Kind) || o.AppliedToItself()
}

// inheritedSafely is the part of rule 4 for a directory that may have been named by mistake.
func inheritedSafely(w *model.World, s *Stale) Obstacle {
	if w.Ledger.Guarded && s.Set() == "" && s.Successors.Len() == 0 {
		return obstacle(report.CauseInherited, "it is inherited and has no successor; pass --set=default if this directory holds all of the cluster's addons")
	}
	return Obstacle{}
}

// Prunable is false for an object that stays whatever the files and its successors do.
func Prunable(w *model.World, s *Stale) bool {
	return !whitelisted(w, s).Keeps() && !unprotected(w, s).Keeps()
}

// NewerVersions returns a function that finds what runs in the place of a stale workload, or nil.
// It also knows a replacement from before the ledger recorded such things, by its age.
func NewerVersions() func(*Stale) *model.Item {
	youngestFirst := once(func(list []*model.Item) []*model.Item {
		live := slices.DeleteFunc(slices.Clone(list), func(it *model.Item) bool { return it.Live == nil })
		slices.SortStableFunc(live, func(a, b *model.Item) int { return b.Live.Created.Compare(a.Live.Created) })
		return live
	})
	onePerKind := pickOneEach(func(it *model.Item) object.Kind { return it.Kind })
	return func(s *Stale) *model.Item {
		for _, it := range s.Replacements {
			if it.Live != nil {
				return it
			}
		}
		for _, it := range distinct(s.Heirs, s.Successors.own, onePerKind(youngestFirst(s.Successors.shared))) {
			if it.Live != nil && it.Kind == s.Kind && (slices.Contains(s.Heirs, it) || it.Live.Created.Sub(s.Created) > oneInstall) {
				return it
			}
		}
		return nil
	}
}
