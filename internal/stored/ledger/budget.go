package ledger

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
)

// maxBytes leaves some of a ConfigMap's 1 MiB for what the operator's commands add.
const maxBytes = 1000 << 10

// Budget is the bytes that each part of a ledger may take, of those that grow with the set. What a
// person has ordered, or a Job or a Service needs remembered, is never cut, and makes the rest smaller.
type Budget struct{ Stale, Arrivals, Addons int }

// Budget shares out the room.
func (l Ledger) Budget() Budget {
	l.Stale, l.Arrivals, l.Addons, l.AddonDigests, l.Unmarked, l.Accepted = nil, nil, nil, nil, nil, nil
	room := max(0, maxBytes-len(l.Encode()))
	return Budget{Stale: room * 40 / 100, Arrivals: room * 15 / 100, Addons: room * 35 / 100}
}

// EntrySize returns the bytes that one entry of a map takes.
func EntrySize[T Stale | Arrival | Addon | History | string](key string, value T) int {
	data, _ := json.Marshal(map[string]T{key: value})
	return len(data) - len("{}") + len(",")
}

func shortName(addon string) string { return object.Digest(addon)[:10] }

// AddonRecord returns what is remembered of an addon, in whichever form.
func (l *Ledger) AddonRecord(name string) (Addon, bool) {
	record, found := l.Addons[name]
	if !found && len(l.AddonDigests) > 0 {
		record.Digest, found = l.AddonDigests[shortName(name)]
	}
	return record, found
}

// Fit returns the ledger cut to size. Its Stale and Arrivals must be within the Budget already.
func (l Ledger) Fit() Ledger {
	size := len(l.Encode())
	if size <= maxBytes/4 {
		return l
	}
	l.shortenAddons(l.Budget().Addons)
	// Without these, a new process makes one needless request for each object.
	unmarked, accepted := l.Unmarked, l.Accepted
	l.Unmarked, l.Accepted = nil, nil
	room := maxBytes - len(l.Encode())
	l.Unmarked, room = cut(unmarked, room)
	l.Accepted, _ = cut(accepted, room)
	return l
}

func cut(list []string, room int) ([]string, int) {
	for i, item := range list {
		if room -= EntrySize("", item); room < 0 {
			return list[:i], 0
		}
	}
	return list, room
}

// shortenAddons keeps only the digests of too many addons. The whole record stays, as far as there
// is room, for those that a rollout has stopped at, that are approved, or that wait.
func (l *Ledger) shortenAddons(room int) {
	whole := 0
	for name, record := range l.Addons {
		whole += EntrySize(name, record)
	}
	if whole <= room {
		return
	}
	all, names := l.Addons, slices.Sorted(maps.Keys(l.Addons))
	kept, digests := map[string]Addon{}, map[string]string{}
	keep := func(matters func(Addon) bool) {
		for _, name := range names {
			if _, found := kept[name]; !found && matters(all[name]) && EntrySize(name, all[name]) <= room {
				kept[name], room = all[name], room-EntrySize(name, all[name])
			}
		}
	}
	keep(func(a Addon) bool { return a.Unproven || a.Approved != "" })
	for _, name := range names {
		short, digest := shortName(name), all[name].Digest
		if size := EntrySize(short, digest); size <= room {
			digests[short], room = digest, room-size
		}
	}
	keep(func(a Addon) bool { return a.Pending != "" })
	l.Addons, l.AddonDigests = kept, digests
}
