package plan

import (
	"cmp"
	"maps"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// rekey gives today's digests to what a ledger says of addons with Secrets, so that no release, approval or rollback ends by that.
func rekey(l ledger.Ledger, desired *manifest.Desired) ledger.Ledger {
	renamed := map[string]string{}
	for _, a := range desired.Addons {
		for _, former := range a.FormerDigests {
			renamed[former] = a.Digest
		}
	}
	if len(renamed) == 0 {
		return l
	}
	l.Keyed = l.Keyed || desired.Keyed
	update := func(digests ...*string) {
		for _, digest := range digests {
			*digest = cmp.Or(renamed[*digest], *digest)
		}
	}
	l.Addons = edited(l.Addons, func(a *ledger.Addon) { update(&a.Digest, &a.Pending, &a.Approved) })
	l.AddonDigests = edited(l.AddonDigests, func(digest *string) { update(digest) })
	l.Released = edited(l.Released, func(r *ledger.Release) { update(&r.Digest) })
	l.Hooks = edited(l.Hooks, func(run *ledger.HookRun) {
		// The objects of a run that is under way are marked with its version.
		if run.Phase == ledger.HooksDone {
			update(&run.Version)
		}
	})
	l.Histories = edited(l.Histories, func(h *ledger.History) {
		if update(&h.Digest); h.Rollback != nil {
			h.Rollback = new(*h.Rollback)
			update(&h.Rollback.From)
		}
	})
	return l
}

func edited[V ledger.Addon | ledger.Release | ledger.HookRun | ledger.History | string](entries map[string]V, edit func(*V)) map[string]V {
	entries = maps.Clone(entries)
	for key, entry := range entries {
		edit(&entry)
		entries[key] = entry
	}
	return entries
}
