package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/chart"
	"github.com/addonmanager/addon-manager/internal/object"
)

// Summary describes the prepared snapshot, whose streams must have been parsed. It renders no chart.
func (r *Renderer) Summary() manifest.Summary {
	var parts []string
	for i, file := range r.snapshot.Files {
		parts = append(parts, file.Origin.File, fmt.Sprint(r.outputs[i].stamp.Hash(), r.outputs[i].built))
	}
	var fault *manifest.Problem
	if len(r.arranged.problems) > 0 {
		fault = &r.arranged.problems[0]
	}
	for _, stream := range r.arranged.streams {
		fault = cmp.Or(fault, stream.Fault())
	}
	for _, addon := range slices.Sorted(maps.Keys(r.charts)) {
		run := r.charts[addon]
		parts, fault = append(parts, run.digest()), cmp.Or(fault, run.unreadable, run.checkUnpacks())
	}
	if r.variables != nil && len(r.arranged.documents) > 0 {
		for _, name := range slices.Sorted(maps.Keys(r.variables.ByName)) {
			if variable := r.variables.ByName[name]; variable.File == "" {
				parts = append(parts, name, fmt.Sprint(variable.Text, variable.Value))
			}
		}
	}
	summary := manifest.Summary{Revision: r.snapshot.Revision, Digest: object.Digest(parts...)}
	// Any file that is not a plain manifest in use may hold one.
	summary.Sensitive = len(r.charts) > 0 || len(r.arranged.streams) < len(r.outputs) || slices.ContainsFunc(r.arranged.streams, (*manifest.Stream).MayHoldSecret)
	if fault != nil {
		summary.Fault = fault.Origin.String() + ": " + fault.Message
	}
	return summary
}

func (c *chartFiles) digest() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(c.stamps)) {
		stamp := c.stamps[name]
		parts = append(parts, name, fmt.Sprint(stamp.Hash()))
	}
	for _, stamp := range c.valuesStamps {
		parts = append(parts, fmt.Sprint(stamp.Hash()))
	}
	return object.Digest(parts...)
}

// checkUnpacks finds an archive that is cut short, once for each version of the files.
func (c *chartRun) checkUnpacks() *manifest.Problem {
	if c.unreadable != nil || c.frozen || !c.changed && c.out != nil && c.out.Err == nil {
		return nil
	}
	if digest := c.digest(); digest != c.checked {
		files, err := c.readFiles()
		if err == nil {
			err = chart.CheckArchives(files)
		}
		c.checked, c.damage = digest, err
	}
	if c.damage == nil {
		return nil
	}
	return &manifest.Problem{Origin: c.document.Chart.At, Message: fmt.Sprintf("chart %s: %v", c.document.Chart.Name, c.damage)}
}
