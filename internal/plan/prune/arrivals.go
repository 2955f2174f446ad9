package prune

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

const (
	// arrivalMemory is how long before an object turns stale a newer one still counts as its heir.
	arrivalMemory = 24 * time.Hour
	// oneInstall is how far apart two objects may be created, and still have come together.
	oneInstall = time.Minute
)

// arrivals tells which manifests are newer than which objects. Creation times alone cannot:
// they are in whole seconds, and one install takes many.
type arrivals map[object.Key]ledger.Arrival

// byID returns them as the ledger has them. Beyond its budget, creation times must do: those that
// have replaced something stay first, and then those that are applied last, such as workloads.
func (a arrivals) byID(w *model.World) map[string]ledger.Arrival {
	stored := make(map[string]ledger.Arrival, len(a))
	if len(a) == 0 {
		return stored
	}
	room := w.Ledger.Budget().Arrivals
	for _, key := range slices.SortedFunc(maps.Keys(a), func(x, y object.Key) int {
		return cmp.Or(order(a[x].Replaced != "", a[y].Replaced != ""), cmp.Compare(object.StageOf(y.Kind), object.StageOf(x.Kind)), x.Compare(y))
	}) {
		if room -= ledger.EntrySize(key.ID(), a[key]); room < 0 {
			break
		}
		stored[key.ID()] = a[key]
	}
	return stored
}

// noteArrivals dates the manifests that are new in this plan, and those that have come back in
// the place of their own replacement.
func noteArrivals(w *model.World, items model.Items, stale []*Stale) arrivals {
	came := keptArrivals(w, stale)
	if len(w.Ledger.Addons) == 0 && len(stale) == 0 {
		return came
	}
	now := w.Now.UnixMilli()
	for _, arrival := range came {
		now = max(now, arrival.At+1)
	}
	for _, addon := range items.Addons {
		changed := w.Changed(addon.Addon)
		if !changed && len(w.Ledger.Stale) == 0 {
			continue
		}
		for _, it := range addon.Items {
			if it.Live != nil && len(w.Ledger.Stale[it.Live.UID].ReplacedBy) > 0 {
				came[it.Key] = ledger.Arrival{At: now, Replaced: formerReplacement(w, it.Live)}
			} else if it.Live == nil && changed && w.Unread[it.Key] == nil && came[it.Key].At == 0 {
				came[it.Key] = ledger.Arrival{At: now}
			}
		}
	}
	return came
}

// formerReplacement returns the UID of a version that came after this one. If none exists, it
// returns the object's own, so that its return excuses nothing.
func formerReplacement(w *model.World, back *object.Object) string {
	ids := w.Ledger.Stale[back.UID].ReplacedBy
	for _, id := range ids {
		if key, _ := object.ParseID(id); w.Live[key] != nil {
			return w.Live[key].UID
		}
	}
	for _, uid := range slices.Sorted(maps.Keys(w.Ledger.Stale)) {
		if uid != back.UID && slices.Equal(w.Ledger.Stale[uid].ReplacedBy, ids) {
			return uid
		}
	}
	return back.UID
}

// keptArrivals drops the old ones only when an addon changes, so that a set at rest writes nothing.
func keptArrivals(w *model.World, stale []*Stale) arrivals {
	kept := make(arrivals, len(w.Ledger.Arrivals))
	if len(w.Ledger.Arrivals) == 0 {
		return kept
	}
	var oldest time.Time
	if slices.ContainsFunc(w.Desired.Addons, w.Changed) {
		oldest = w.Now
		for _, s := range stale {
			oldest = model.Earliest(oldest, s.staleSince(w.Now))
		}
	}
	partial := SawOnlyPart(w)
	for id, arrival := range w.Ledger.Arrivals {
		key, _ := object.ParseID(id)
		exists := partial || w.Desired.ByKey[key] != nil || w.Live[key] != nil
		if exists && !time.UnixMilli(arrival.At).Before(oldest.Add(-arrivalMemory)) {
			kept[key] = arrival
		}
	}
	return kept
}

// at returns when a manifest arrived, as far as is known.
func (a arrivals) at(it *model.Item) time.Time {
	if arrival, noted := a[it.Key]; noted {
		return time.UnixMilli(arrival.At)
	}
	if it.Live == nil {
		return time.Time{}
	}
	return it.Live.Created
}

// since reports whether a manifest came at a moment or later, as far as its date can tell.
func (a arrivals) since(it *model.Item, moment time.Time) bool {
	if arrival, noted := a[it.Key]; noted {
		return arrival.At >= moment.UnixMilli()
	}
	return !a.at(it).Before(moment.Add(-time.Second))
}

// newer reports whether a manifest came after a stale object.
func (a arrivals) newer(it *model.Item, s *Stale) bool {
	if arrival, noted := a[it.Key]; noted {
		return arrival.At > a[s.Key].At
	}
	return it.Live != nil && it.Live.Created.Sub(s.Created) > oneInstall
}

// taken reports whether a manifest has replaced something.
func (a arrivals) taken(it *model.Item) bool { return a[it.Key].Replaced != "" }

// take records that a manifest has replaced something, so that it excuses nothing else.
func (a arrivals) take(it *model.Item, line *lineage) {
	arrival, noted := a[it.Key]
	if !noted && it.Live != nil {
		arrival.At = it.Live.Created.UnixMilli()
	}
	arrival.Replaced = cmp.Or(arrival.Replaced, line.versions[0].UID)
	a[it.Key] = arrival
}

// mayBeNewer returns a picker of the manifests that may have come after any of some stale objects.
func (a arrivals) mayBeNewer(stale []*Stale) picker {
	oldest := slices.MinFunc(stale, func(x, y *Stale) int { return x.Created.Compare(y.Created) })
	return pickAll(func(it *model.Item) bool {
		_, noted := a[it.Key]
		return noted || it.Live != nil && it.Live.Created.Sub(oldest.Created) > oneInstall
	})
}
