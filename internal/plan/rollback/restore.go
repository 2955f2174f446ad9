package rollback

import (
	"fmt"
	"maps"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
)

// This file chooses the desired objects. That comes before the cluster is read for them.

// Standing returns the ledger's histories with some rollbacks added, and without those whose files
// have changed. A history follows files that have only been renamed.
func Standing(l ledger.Ledger, files *manifest.Desired, added map[string]ledger.Rollback) map[string]ledger.History {
	histories := maps.Clone(l.Histories)
	var newAddons map[string]string
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		h := histories[name]
		if files.AddonByName[name] == nil {
			if newAddons == nil {
				newAddons = newByDigest(l, files)
			}
			digest := h.Digest
			if h.Rollback != nil {
				digest = h.Rollback.From
			}
			if renamed := newAddons[digest]; renamed != "" {
				delete(histories, name)
				delete(newAddons, digest)
				name = renamed
			}
		}
		if rollback, found := added[name]; found {
			h.Rollback = &rollback
		}
		if a := files.AddonByName[name]; h.Rollback != nil && a != nil && a.Whole() && a.Digest != h.Rollback.From {
			h.Rollback = nil
		}
		histories[name] = h
	}
	return histories
}

func newByDigest(l ledger.Ledger, files *manifest.Desired) map[string]string {
	names := map[string]string{}
	for _, a := range files.Addons {
		if _, hasHistory := l.Histories[a.Name]; !hasHistory && len(a.Entries) > 0 {
			names[a.Digest] = a.Name
		}
	}
	return names
}

// Target is the version that an addon is rolled back to.
type Target struct {
	Addon, ID string
	Number    int
}

// Targets lists the versions that stand in for files.
func Targets(l ledger.Ledger, files *manifest.Desired) (targets []Target) {
	for name, h := range l.Histories {
		if _, released := l.Released[name]; h.Rollback != nil && files.AddonByName[name] != nil && !released {
			targets = append(targets, Target{name, h.ID, h.Rollback.To})
		}
	}
	return targets
}

// Restoration parses the target's content, or takes the error of reading that.
func (t Target) Restoration(content history.Content, err error) *manifest.Restoration {
	r := &manifest.Restoration{Number: t.Number, Digest: object.Digest(t.ID, fmt.Sprint(t.Number)), Restarts: map[object.Key]string{}, Err: err}
	for _, o := range content.Objects {
		if len(o.Manifest) == 0 {
			r.Untouched = append(r.Untouched, o.Key())
			continue
		}
		m, err := manifest.Stored(o.Manifest, manifest.Origin{Addon: t.Addon, File: o.File})
		if err != nil {
			return t.Restoration(history.Content{}, err)
		}
		r.Manifests = append(r.Manifests, m)
		if o.Restart != "" {
			r.Restarts[m.Key] = o.Restart
		}
	}
	return r
}

// Desired returns the files with some addons at earlier versions.
func Desired(files *manifest.Desired, versions map[string]*manifest.Restoration, served *catalog.Catalog) *manifest.Desired {
	if len(versions) == 0 {
		return files
	}
	withData := make(map[string]*manifest.Restoration, len(versions))
	for name, version := range versions {
		kept := *version
		for _, e := range files.AddonByName[name].Entries {
			if object.HoldsData(e.Kind) {
				kept.Untouched = append(slices.Clip(kept.Untouched), e.Key)
			}
		}
		withData[name] = &kept
	}
	return files.Restored(withData, served)
}

// Restorable is false for what a rollback never writes: what holds data, and what would run again.
func Restorable(o *object.Object) bool {
	return !object.HoldsData(o.Kind) && o.Kind != object.Job && !o.Health.Finished
}
