package prune

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// match pairs each lineage that has no replacement with one new manifest, the most alike first.
// A manifest is new if it came after the object, and as or after that turned stale. One that is
// plainly the same thing may have come up to a grace earlier.
func match(w *model.World, x index, lines []*lineage, came arrivals) {
	offers := findOffers(w, x, lines, came)
	slices.SortStableFunc(offers, bestFirst)
	taken := sets.New[*model.Item]()
	for _, o := range offers {
		if len(o.line.replacements) == 0 && !taken.Has(o.item) {
			o.line.replacements = []*model.Item{o.item}
			taken.Insert(o.item)
			came.take(o.item, o.line)
		}
	}
}

// offer is a manifest that may have come in the place of a lineage.
type offer struct {
	line     *lineage
	item     *model.Item
	likeness likeness
	arrived  time.Time
	// sharedEnds decides between those that are otherwise equal.
	sharedEnds int
}

// bestFirst orders offers.
func bestFirst(a, b offer) int {
	return cmp.Or(b.likeness.compare(a.likeness), b.arrived.Compare(a.arrived), b.sharedEnds-a.sharedEnds)
}

// maxOffers bounds the work for one object in a mass rename. One that is left over tries again in the next plan.
const maxOffers = 16

func findOffers(w *model.World, x index, lines []*lineage, came arrivals) []offer {
	// heirsOf gives the addons into which an addon's workloads may have moved.
	heirsOf := map[string]sets.Set[string]{}
	var earliest time.Time
	var stale []*Stale
	onePerAddon := pickOnePerAddon()
	for _, line := range lines {
		stale = append(stale, line.versions...)
		for _, s := range line.versions {
			earliest = model.Earliest(earliest, earliestArrival(w, s))
			for _, it := range s.Successors.narrowed(onePerAddon) {
				if heirsOf[s.Addon] == nil {
					heirsOf[s.Addon] = sets.New[string]()
				}
				heirsOf[s.Addon].Insert(it.From.Addon)
			}
		}
	}
	// Leftovers stay for good, and must not be compared with every manifest in every plan.
	newer, recent := came.mayBeNewer(stale), pickAll(func(it *model.Item) bool { return !came.at(it).Before(earliest) && !came.taken(it) })
	available := func(list []*model.Item) []*model.Item { return recent(newer(list)) }
	var offers []offer
	for _, line := range lines {
		// Until its last version left the directory, the lineage had no place to fill.
		lost := slices.MaxFunc(line.versions, func(a, b *Stale) int { return a.vacantSince(w.Now).Compare(b.vacantSince(w.Now)) }).vacantSince(w.Now)
		for _, s := range line.versions {
			if len(line.replacements) > 0 || mayStillBeNamed(w, s) {
				continue
			}
			var own []offer
			for _, it := range couldReplace(x, available, s, heirsOf[s.Addon].Union(sets.New(s.Addon))) {
				if at := came.at(it); !at.Before(earliestArrival(w, s)) && came.newer(it, s) && !came.taken(it) && (came.since(it, lost) || sameThing(s, it)) {
					own = append(own, offer{line, it, likenessOf(s, it), at, sharedEnds(s.Name, it.Name)})
				}
			}
			// A leftover may lie for years beside whatever comes, so sharing an addon is not enough.
			if len(own) > 0 && !Prunable(w, s) {
				own = slices.DeleteFunc(own, func(o offer) bool { return !related(s, o.item) })
			}
			slices.SortStableFunc(own, bestFirst)
			offers = append(offers, own[:min(len(own), maxOffers)]...)
		}
	}
	return offers
}

// earliestArrival allows for creation times, which are rounded down to a second.
func earliestArrival(w *model.World, s *Stale) time.Time {
	return s.staleSince(w.Now).Add(-w.Grace - time.Second)
}

// mayStillBeNamed is true for an object that may look stale only because its own file is broken.
func mayStillBeNamed(w *model.World, s *Stale) bool {
	addon := w.Desired.AddonByName[s.Addon]
	return addon != nil && addon.Unreadable || fileComplete(w, s).Keeps()
}

// couldReplace returns a workload's successors, or else the manifests of the same kind nearby.
func couldReplace(x index, available picker, s *Stale, addons sets.Set[string]) []*model.Item {
	found := s.Successors.narrowed(available)
	if object.IsWorkload(s.Kind) {
		return found
	}
	found = slices.DeleteFunc(found, func(it *model.Item) bool { return it.Kind != s.Kind && !catalog.IsCustom(s.Kind) })
	for _, addon := range sets.List(addons) {
		found = append(found, available(x.byKind[kindInAddon{s.Kind, addon}])...)
	}
	return found
}
