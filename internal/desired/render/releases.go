package render

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
)

// This file gives each chart its release, and tells it whether that is installed.

// releaseOf takes the name from the Addon document, else from the first install, else from the addon.
func (t Target) releaseOf(document *manifest.AddonDocument) manifest.Release {
	addon := document.From.Addon
	return manifest.Release{
		Name:      cmp.Or(document.Release, t.Installations[addon].Default, addon),
		Namespace: cmp.Or(document.Namespace, t.Namespace),
	}
}

// installed is nil if the set knows nothing of the document's release.
func (t Target) installed(document *manifest.AddonDocument) *bool {
	if known := t.Installations[document.From.Addon]; known.Release == t.releaseOf(document) {
		return &known.Installed
	}
	return nil
}

func (t Target) sourceOf(document *manifest.AddonDocument) manifest.ChartSource {
	location := document.Chart.Name
	if !path.IsAbs(location) {
		location = path.Join(path.Dir(document.From.File), location)
	}
	return manifest.ChartSource{Path: location, Release: t.releaseOf(document), NamedInFile: document.Release != ""}
}

func (c *chartRun) source(target Target) manifest.ChartSource {
	source := target.sourceOf(c.document)
	if c.out != nil && c.unreadable == nil {
		source.Name, source.Digest = c.out.Name, c.out.Digest
		source.Add(c.written)
	}
	return source
}

// checkReleases refuses the charts whose release cannot be used, and reports whether that has changed
// for any. Of two addons that ask for one release, the one that has installed it keeps it.
func (r *Renderer) checkReleases(target Target) (changed bool) {
	names, owners := slices.Sorted(maps.Keys(r.charts)), map[manifest.Release]*chartRun{}
	for _, addon := range names {
		run := r.charts[addon]
		release := target.releaseOf(run.document)
		if first := owners[release]; first == nil || target.installed(first.document) == nil && target.installed(run.document) != nil {
			owners[release] = run
		}
	}
	for _, addon := range names {
		run := r.charts[addon]
		release := target.releaseOf(run.document)
		refusal := target.Installations[addon].Refusal
		if err := manifest.CheckReleaseName(release.Name); err != nil {
			refusal = cmp.Or(refusal, err.Error())
		} else if owner := owners[release]; owner != run {
			refusal = cmp.Or(refusal, fmt.Sprintf("%s has the same release and namespace (%s); give this one another name with release:", owner.document.From, &release))
		}
		changed = changed || refusal != run.refusal
		run.refusal = refusal
	}
	return changed
}

// installChanged reports whether the render would now choose otherwise between an install and an
// upgrade. A version that was rendered as an install stays one once its memory is stored.
func (c *chartRun) installChanged(installed *bool) bool {
	switch {
	case installed == nil || c.installed != nil && *c.installed == *installed:
		return false
	case c.out == nil:
		return c.installed != nil || *installed
	case c.out.Failure != nil:
		return true
	case *installed:
		return c.out.Update != nil && !c.out.Chart.Installed
	}
	return c.out.Memory.Upgrade
}
