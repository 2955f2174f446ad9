package plan

import (
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/plan/prune"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// An addon is named after its file or folder. What a person or a rollout has said of it must
// outlast a rename.

// formerNames finds the new addons whose objects belong to one that no longer has files, or
// are the next version of a paused one.
func formerNames(w *model.World) map[string]string {
	if len(w.Ledger.Pauses) == 0 && !w.Serial {
		return nil
	}
	names, orphans := map[string]string{}, pausedWithoutFiles(w)
	for _, addon := range w.Desired.Addons {
		if w.Ledger.Addons[addon.Name].Digest != "" {
			continue
		}
		for _, entry := range addon.Entries {
			live := w.Live[entry.Key]
			if live == nil || live.Set() != w.Set || w.Desired.AddonByName[live.Addon()] != nil {
				continue
			}
			if _, paused := w.Ledger.Pauses[live.Addon()]; paused || names[addon.Name] == "" {
				names[addon.Name] = live.Addon()
			}
		}
		for _, old := range orphans {
			if slices.ContainsFunc(addon.Entries, func(e *manifest.Entry) bool { return w.Live[e.Key] == nil && prune.Tied(old, e.Object) }) {
				names[addon.Name] = old.Addon()
				break
			}
		}
	}
	return names
}

// pausedWithoutFiles returns the workloads of paused addons whose files are gone.
func pausedWithoutFiles(w *model.World) (workloads []*object.Object) {
	for key, o := range w.Live {
		if _, paused := w.Ledger.Pauses[o.Addon()]; paused && object.IsWorkload(key.Kind) && o.Set() == w.Set && w.Desired.AddonByName[o.Addon()] == nil {
			workloads = append(workloads, o)
		}
	}
	slices.SortFunc(workloads, func(a, b *object.Object) int { return a.Compare(b.Key) })
	return workloads
}

// stillReleased leaves out the released addons whose files have changed, which the set takes back.
// One whose very manifests now have another name stays released under that.
func stillReleased(l ledger.Ledger, desired *manifest.Desired) map[string]ledger.Release {
	kept := make(map[string]ledger.Release, len(l.Released))
	for name, release := range l.Released {
		a := desired.AddonByName[name]
		if a == nil {
			renamed := func(other *manifest.Addon) bool { return other.Digest == release.Digest && len(other.Entries) > 0 }
			if i := slices.IndexFunc(desired.Addons, renamed); i >= 0 {
				name = desired.Addons[i].Name
			}
		} else if len(a.Entries) > 0 && a.Whole() && a.Digest != release.Digest {
			continue
		}
		kept[name] = release
	}
	return kept
}
