package prune

import (
	"cmp"
	"slices"
	"time"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/ledger"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

const (
	// arrivalMemory is how long before an object turns stale a newer one still counts as its heir.
	arrivalMemory = 24 * time.Hour
	// oneInstall is how far apart two objects may be created, and still have come together.
	oneInstall = time.Minute
	// maxArrivalBytes keeps the ledger within a ConfigMap's size. Beyond it, creation times must do.
	maxArrivalBytes = 192 << 10
)

// arrivals tells which manifests are newer than which objects. Creation times alone cannot:
// they are in whole seconds, and one install takes many.
type arrivals struct{ byID map[string]ledger.Arrival }

// noteArrivals dates the manifests that are new in this plan, and those that have come back in
// the place of their own replacement.
func noteArrivals(w *model.World, items model.Items, stale []*Stale) arrivals {
	came := arrivals{keptArrivals(w, stale)}
	if len(w.Ledger.Addons) == 0 && len(stale) == 0 {
		return came
	}
	now, size := w.Now.UnixMilli(), 0
	for id, arrival := range came.byID {
		now, size = max(now, arrival.At+1), size+arrivalSize(id)
	}
	var fresh []*model.Item
	for _, addon := range items.Addons {
		changed := w.Ledger.Addons[addon.Name].Digest != addon.Digest
		if !changed && len(w.Ledger.Stale) == 0 {
			continue
		}
		for _, it := range addon.Items {
			if it.Live != nil && len(w.Ledger.Stale[it.Live.UID].ReplacedBy) > 0 {
				fresh = append(fresh, it)
			} else if it.Live == nil && changed && w.Unread[it.Key] == nil && came.byID[it.ID()].At == 0 {
				fresh = append(fresh, it)
			}
		}
	}
	slices.SortStableFunc(fresh, func(a, b *model.Item) int { return cmp.Compare(object.StageOf(b.Kind), object.StageOf(a.Kind)) })
	for _, it := range fresh {
		size += arrivalSize(it.ID())
		if size <= maxArrivalBytes {
			came.byID[it.ID()] = ledger.Arrival{At: now}
		}
	}
	return came
}

func arrivalSize(id string) int {
	const uidLength = 36
	return len(id) + uidLength + len(`"":{"at":1800000000000,"replaced":""},`)
}

// keptArrivals drops the old ones only when an addon changes, so that a set at rest writes nothing.
func keptArrivals(w *model.World, stale []*Stale) map[string]ledger.Arrival {
	kept := make(map[string]ledger.Arrival, len(w.Ledger.Arrivals))
	if len(w.Ledger.Arrivals) == 0 {
		return kept
	}
	var oldest time.Time
	if slices.ContainsFunc(w.Desired.Addons, func(a *manifest.Addon) bool { return w.Ledger.Addons[a.Name].Digest != a.Digest }) {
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
			kept[id] = arrival
		}
	}
	return kept
}

// after returns when a manifest arrived, if it is newer than the stale object and has replaced nothing yet.
func (a arrivals) after(it *model.Item, s *Stale) (at time.Time, newer bool) {
	if arrival, noted := a.byID[it.ID()]; noted {
		return time.UnixMilli(arrival.At), arrival.Replaced == "" && arrival.At > a.byID[s.ID()].At
	}
	if it.Live == nil {
		return time.Time{}, false
	}
	return it.Live.Created, it.Live.Created.Sub(s.Created) > oneInstall
}

// take records that a manifest has replaced something, so that it excuses nothing else.
func (a arrivals) take(it *model.Item, line *lineage) {
	arrival, noted := a.byID[it.ID()]
	if !noted && it.Live != nil {
		arrival.At = it.Live.Created.UnixMilli()
	}
	arrival.Replaced = cmp.Or(arrival.Replaced, line.versions[0].UID)
	a.byID[it.ID()] = arrival
}
