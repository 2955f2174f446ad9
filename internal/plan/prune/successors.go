package prune

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// mayRun is true for a workload, and for a custom resource, whose operator may run pods for it.
func mayRun(it *model.Item) bool { return isWorkload(it) || catalog.IsCustom(it.Kind) }

// isWorkload takes a pod template under a kind that is not served for a misspelt workload.
func isWorkload(it *model.Item) bool {
	return it.Workload != nil && (object.IsWorkload(it.Kind) || it.Unserved)
}

// index finds the manifests that are tied to an object. Its lists are in order.
type index struct {
	byKey map[object.Key]*model.Item
	// byName holds every manifest under its own name, and replacing under those that it replaces.
	byName, replacing map[object.Name][]*model.Item
	// byAddon and byApp hold what may run. byKind holds the rest.
	byAddon, byApp map[string][]*model.Item
	byKind         map[kindInAddon][]*model.Item
	// withPorts holds the workloads with a host port, and the Services with a fixed address.
	withPorts []*model.Item
	unions
	// sameKind holds for each kind a picker of its manifests, and of the workloads.
	sameKind map[object.Kind]picker
}

type kindInAddon struct {
	kind  object.Kind
	addon string
}

func newIndex(items model.Items) index {
	x := index{
		byKey: make(map[object.Key]*model.Item, len(items.All)), byName: map[object.Name][]*model.Item{}, replacing: map[object.Name][]*model.Item{},
		byAddon: map[string][]*model.Item{}, byApp: map[string][]*model.Item{}, byKind: map[kindInAddon][]*model.Item{},
		unions: unions{}, sameKind: map[object.Kind]picker{},
	}
	for _, it := range distinct(items.All) {
		x.byKey[it.Key] = it
		for name := range sets.New(it.Replaces()...) {
			x.replacing[name] = append(x.replacing[name], it)
		}
		if hasPorts(it.Object) && (isWorkload(it) || it.Service != nil) {
			x.withPorts = append(x.withPorts, it)
		}
		if !isWorkload(it) {
			x.byKind[kindInAddon{it.Kind, it.From.Addon}] = append(x.byKind[kindInAddon{it.Kind, it.From.Addon}], it)
		}
		if !mayRun(it) {
			continue
		}
		x.byName[it.AsName()] = append(x.byName[it.AsName()], it)
		x.byAddon[it.From.Addon] = append(x.byAddon[it.From.Addon], it)
		for app := range sets.New(it.Apps()...) {
			x.byApp[app] = append(x.byApp[app], it)
		}
	}
	return x
}

func (x index) names(id string) bool {
	key, _ := object.ParseID(id)
	return x.byKey[key] != nil
}

func sharePort(a, b *object.Object) bool {
	_, shared := a.Workload.SharedHostPort(b.Workload)
	return shared || a.Service.SharesAddress(b.Service)
}

// tiedTo returns the manifests that an object must wait for, whenever they came.
func (x index) tiedTo(s *Stale) Successors {
	o := s.Object
	lists := [][]*model.Item{x.byAddon[s.Addon]}
	// The next version may come in the file of a replacement that was never created.
	if !slices.ContainsFunc(s.last.ReplacedBy, x.names) {
		lists = append(lists, x.byAddon[s.last.ReplacedIn])
	}
	for _, app := range o.Apps() {
		lists = append(lists, x.byApp[app])
	}
	// A version that was put back succeeds the one that had replaced it.
	for _, name := range o.Replaces() {
		lists = append(lists, x.byName[name])
	}
	if !object.IsWorkload(o.Kind) {
		if x.sameKind[o.Kind] == nil {
			x.sameKind[o.Kind] = pickAll(func(it *model.Item) bool { return isWorkload(it) || it.Kind == o.Kind })
		}
		for i, list := range lists {
			lists[i] = x.sameKind[o.Kind](list)
		}
	}
	if hasPorts(o) {
		lists = append(lists, slices.DeleteFunc(slices.Clone(x.withPorts), func(it *model.Item) bool { return !sharePort(o, it.Object) }))
	}
	return x.add(Successors{}, append(lists, x.replacing[o.AsName()])...)
}

func hasPorts(o *object.Object) bool {
	return o.Workload != nil && len(o.Workload.HostPorts) > 0 || o.Service != nil && len(o.Service.Addresses) > 0
}

// addFollowers keeps a chain whose versions came too far apart to count as replacements. It adds
// only successors, so it excuses nothing.
func (x index) addFollowers(stale []*Stale) {
	tied := make(map[object.Key]Successors, len(stale))
	for _, s := range stale {
		tied[s.Key] = s.Successors
	}
	for _, s := range stale {
		for _, id := range s.last.FollowedBy {
			key, _ := object.ParseID(id)
			if it := x.byKey[key]; it != nil {
				s.Successors = x.add(s.Successors, []*model.Item{it})
			} else {
				s.Successors = x.add(s.Successors, tied[key].shared, tied[key].own, x.replacing[key.AsName()])
			}
		}
	}
}

// findSuccessors fills in the stale objects, which nothing else has seen yet.
func findSuccessors(w *model.World, items model.Items, stale []*Stale, came arrivals) {
	x := newIndex(items)
	byUID := make(map[string]*Stale, len(stale))
	for _, s := range stale {
		s.Successors, byUID[s.UID] = x.tiedTo(s), s
	}
	x.addFollowers(stale)
	lines := findLineages(x, stale, came)
	for _, line := range lines {
		for _, it := range line.replacements {
			came.take(it, line)
		}
	}
	match(w, x, lines, came)
	newer, untaken := came.mayBeNewer(stale), pickAll(func(it *model.Item) bool { return !came.taken(it) })
	newerAndUntaken := func(list []*model.Item) []*model.Item { return untaken(newer(list)) }
	for _, line := range lines {
		if len(line.replacements) > 0 {
			line.share(w, x.unions, came, byUID, newerAndUntaken)
		} else {
			line.share(w, x.unions, came, byUID, newer)
		}
	}
}
