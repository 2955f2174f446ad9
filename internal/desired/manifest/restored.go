package manifest

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Restoration is an earlier version of an addon, which stands in for its files.
type Restoration struct {
	Number int
	// Version stands in for the addon's.
	Version   Version
	Manifests []*Manifest
	// Derived identifies its lines that depend on a secret.
	Derived []string
	// Restarts holds the restart mark of each workload that had one.
	Restarts map[object.Key]string
	// Untouched lists the objects that are neither written nor pruned meanwhile.
	Untouched []object.Key
	// Revoked lists those of them that would bring back a secret which has been rotated since.
	Revoked []object.Key
	// Secrets is as in Addon.
	Secrets map[string]string
	// Err says why the version cannot be read. The addon then keeps its files' entries, and is left alone.
	Err error
}

// Stored reads the JSON of a manifest that was once applied.
func Stored(data []byte, from Origin) (*Manifest, error) {
	document, err := tree.Decode(data)
	if err != nil || checkIdentity(document) != nil {
		return nil, errors.New("it holds a manifest that cannot be read")
	}
	return newManifest(document, from)
}

// Restored returns what is desired with some addons at earlier versions. They run no hooks. An object
// that another addon names stays that one's.
func (d *Desired) Restored(versions map[string]*Restoration) *Desired {
	next := *d
	next.ByKey, next.Entries = maps.Clone(d.ByKey), nil
	next.Addons, next.AddonByName = slices.Clone(d.Addons), maps.Clone(d.AddonByName)
	next.Kinds, next.Namespaces = slices.Clone(d.Kinds), maps.Clone(d.Namespaces)
	next.unserved, next.Untouched = d.unserved.Clone(), map[object.Key]bool{}
	for _, addon := range d.Addons {
		if version := versions[addon.Name]; version != nil && version.Err == nil {
			for _, e := range addon.Entries {
				delete(next.ByKey, e.Key)
			}
		}
	}
	for i, addon := range d.Addons {
		if version := versions[addon.Name]; version != nil {
			addon = next.restore(addon, version)
			next.Addons[i], next.AddonByName[addon.Name] = addon, addon
		}
		next.Entries = append(next.Entries, addon.Entries...)
	}
	return &next
}

func (d *Desired) restore(files *Addon, version *Restoration) *Addon {
	addon := *files
	addon.Restored, addon.files = version, files
	if version.Err != nil {
		return &addon
	}
	addon.Version, addon.Secrets = version.Version, version.Secrets
	addon.Entries, addon.Hooks = nil, nil
	for _, key := range version.Untouched {
		d.Untouched[key] = true
	}
	for _, e := range files.Entries {
		if e.Skipped != "" || d.shared.Has(e.Key) {
			d.Untouched[e.Key] = true
		}
	}
	for _, m := range version.Manifests {
		if d.ByKey[m.Key] != nil {
			continue
		}
		e := d.BindStored(m)
		d.ByKey[e.Key], addon.Entries = e, append(addon.Entries, e)
		if e.Unserved {
			d.unserved.Insert(kindAndNameOf(e.Key))
		} else if !slices.Contains(d.Kinds, e.Kind) {
			d.Kinds = append(d.Kinds, e.Kind)
		}
		if e.Namespace != "" && addon.Name != object.AdmissionAddon {
			d.Namespaces[e.Namespace] = true
		}
	}
	return &addon
}

// AsWritten returns the addon as its files have it, also while it is rolled back.
func (a *Addon) AsWritten() *Addon { return cmp.Or(a.files, a) }

// BindStored binds a manifest that was once applied to the same server as the files.
func (d *Desired) BindStored(m *Manifest) *Entry {
	return (&Binder{catalog: d.served}).bind(m, nil, nil)
}

// Outdated returns the stand-in for files at this revision that the set has moved on from.
func Outdated(revision Revision, served *catalog.Catalog) *Desired {
	d := (&Binder{}).Bind(&Directory{Revision: revision}, served)
	d.Outdated = true
	return d
}

// WithUnreadable adds addons of which no file could be read.
func (d *Desired) WithUnreadable(names []string) *Desired {
	next := *d
	next.Addons, next.AddonByName = slices.Clone(d.Addons), maps.Clone(d.AddonByName)
	for _, name := range names {
		addon := &Addon{Name: name, Unreadable: true}
		next.Addons, next.AddonByName[name] = append(next.Addons, addon), addon
	}
	return &next
}
