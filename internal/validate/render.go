package validate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/tree"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Rendering is what would be applied, with Secrets and secret variables masked.
type Rendering struct {
	Version  int              `json:"version"`
	Objects  []Rendered       `json:"objects"`
	Failures []report.Problem `json:"failures"`
	Warnings []report.Problem `json:"warnings"`
}

// Rendered is one object.
type Rendered struct {
	Addon string `json:"addon"`
	File  string `json:"file"`
	// Hook is true for a chart's install or upgrade hook.
	Hook     bool     `json:"hook,omitempty"`
	Manifest tree.Map `json:"manifest"`
}

// Render returns the objects of one addon or, with "", of all. Its error is for an unknown addon.
func Render(ctx context.Context, options Options, only string) (Rendering, error) {
	o := newReading(ctx, options)
	desired, served := o.load(o.Directory)
	checked := o.check(desired, served)
	elsewhere := func(problem report.Problem) bool { return only != "" && problem.Addon != "" && problem.Addon != only }
	r := Rendering{
		Version: report.Version, Objects: []Rendered{},
		Failures: slices.DeleteFunc(checked.Failures, elsewhere), Warnings: slices.DeleteFunc(checked.Warnings, elsewhere),
	}
	if only != "" && desired.AddonByName[only] == nil && len(r.Failures) == 0 {
		return r, fmt.Errorf("the directory has no addon %q that is enabled; it has: %s", only, strings.Join(slices.Sorted(maps.Keys(desired.AddonByName)), ", "))
	}
	for _, addon := range desired.Addons {
		if only != "" && addon.Name != only {
			continue
		}
		for _, e := range addon.Entries {
			r.add(e, false, o.mask)
		}
		for _, hook := range addon.Hooks {
			if hook.InstallsOrUpgrades() {
				r.add(hook.Entry, true, o.mask)
			}
		}
	}
	secret.Hide(o.mask, &r)
	return r, nil
}

// add takes an unserved kind too: only a cluster can tell.
func (r *Rendering) add(e *manifest.Entry, hook bool, mask *secret.Mask) {
	if e.Skipped != "" || e.Invalid != nil || e.Fault != nil && !e.Unserved {
		return
	}
	fields, _ := tree.Decode(e.JSON)
	if len(e.Annotations) == 0 {
		tree.Set(fields, nil, "metadata", "annotations")
	}
	_, fields = mask.Objects(nil, fields)
	r.Objects = append(r.Objects, Rendered{Addon: e.From.Addon, File: e.From.File, Hook: hook, Manifest: fields})
}
