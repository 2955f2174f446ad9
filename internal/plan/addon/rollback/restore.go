package rollback

import (
	"fmt"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
)

// Target is the version that an addon is rolled back to.
type Target struct {
	Addon, ID string
	Number    int
	HasChart  bool
}

// Restoration parses the target's content, or takes the error of reading that. Secret variables get the values
// that they have in files. With no files, the version is as it is stored.
func (t Target) Restoration(content history.Content, err error, files *manifest.Desired) *manifest.Restoration {
	digest := object.Digest(t.ID, fmt.Sprint(t.Number))
	r := &manifest.Restoration{Number: t.Number, Version: manifest.Version{Objects: digest}, Restarts: map[object.Key]string{}, Derived: content.Derived, Err: err}
	if files != nil {
		addon := files.AddonByName[t.Addon]
		rotated := Rotate(content, files, addon, t.HasChart)
		content, r.Revoked = rotated.Content, Revoked(rotated.Content)
		r.Secrets = content.Variables
		var renewed bool
		if content, renewed = withRenewedCertificates(content, files, files.Directory.Charts[t.Addon]); rotated.Changed || renewed {
			r.Version = manifest.Version{Objects: object.Digest(digest, addon.Version.Objects), Open: digest}
		}
	}
	for _, o := range content.Objects {
		if len(o.Manifest) == 0 {
			r.Untouched = append(r.Untouched, o.Key())
			continue
		}
		m, err := manifest.Stored(o.Manifest, manifest.Origin{Addon: t.Addon, File: o.File})
		if err != nil {
			return t.Restoration(history.Content{}, err, nil)
		}
		r.Manifests = append(r.Manifests, m)
		if o.Restart != "" {
			r.Restarts[m.Key] = o.Restart
		}
	}
	return r
}

// Desired returns the files with some addons at earlier versions.
func Desired(files *manifest.Desired, versions map[string]*manifest.Restoration) *manifest.Desired {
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
	return files.Restored(withData)
}

// Restorable is false for what a rollback never writes: what holds data, and what would run again.
func Restorable(o *object.Object) bool {
	return !object.HoldsData(o.Kind) && o.Kind != object.Job && !o.Health.Finished
}

// InPlaceOfFiles makes a copy of the version in force stand in for an addon's files, which a command does not have.
// It returns nil if there is no copy, or if its secret variables are not known.
func InPlaceOfFiles(inForce *applied.Copy) *manifest.Desired {
	if inForce == nil {
		return nil
	}
	content, err := inForce.Content()
	if err != nil || content.Variables == nil {
		return nil
	}
	files := &manifest.Desired{
		Directory: &manifest.Directory{Secrets: content.Variables}, ByKey: map[object.Key]*manifest.Entry{},
		AddonByName: map[string]*manifest.Addon{inForce.Addon: {Secrets: content.Variables}},
	}
	for _, o := range content.Objects {
		if m, err := manifest.Stored(o.Manifest, manifest.Origin{}); err == nil {
			files.ByKey[m.Key] = &manifest.Entry{Manifest: m}
		}
	}
	return files
}
