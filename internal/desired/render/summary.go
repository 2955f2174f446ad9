package render

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/chart"
	"github.com/addonmanager/addon-manager/internal/object"
)

// Digest describes the prepared snapshot, whose streams must have been parsed, but does not look for faults.
func (r *Renderer) Digest() manifest.Summary {
	parts := make([]string, 0, 2*len(r.outputs))
	for i, file := range r.snapshot.Files {
		parts = append(parts, file.Origin.File, strconv.FormatUint(r.outputs[i].stamp.Hash(), 10)+" "+strconv.FormatUint(r.outputs[i].built, 10))
	}
	for _, addon := range slices.Sorted(maps.Keys(r.charts)) {
		parts = append(parts, r.charts[addon].digest())
	}
	if r.variables != nil && len(r.arranged.documents) > 0 {
		for _, name := range slices.Sorted(maps.Keys(r.variables.ByName)) {
			if variable := r.variables.ByName[name]; variable.File == "" {
				parts = append(parts, name, fmt.Sprint(variable.Text, variable.Value))
			}
		}
	}
	summary := manifest.Summary{Revision: r.snapshot.Revision, Digest: object.Digest(parts...)}
	summary.Secrets = r.variables.Secrets()
	// A Secret's values may be in a chart, in a values file, or in a manifest that is not in use.
	hasOtherFiles := len(r.charts) > 0 || len(r.arranged.streams) < len(r.outputs)
	summary.Sensitive = hasOtherFiles || len(summary.Secrets) > 0 || slices.ContainsFunc(r.arranged.streams, (*manifest.Stream).MayHoldSecret)
	return summary
}

// Summary is Digest with the first fault of the files. It renders no chart.
func (r *Renderer) Summary() manifest.Summary {
	var fault *manifest.Problem
	if len(r.arranged.problems) > 0 {
		fault = &r.arranged.problems[0]
	}
	for _, stream := range r.arranged.streams {
		fault = cmp.Or(fault, stream.Fault())
	}
	for _, addon := range slices.Sorted(maps.Keys(r.charts)) {
		run := r.charts[addon]
		fault = cmp.Or(fault, run.unreadable, run.checkUnpacks())
	}
	summary := r.Digest()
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
	for _, file := range c.valuesFiles {
		parts = append(parts, fmt.Sprint(file.stamp.Hash()))
	}
	return object.Digest(parts...)
}

// checkUnpacks finds an archive that is cut short, once for each version of the files.
func (c *chartRun) checkUnpacks() *manifest.Problem {
	if c.unreadable != nil || c.frozen || !c.changed && c.out != nil && c.out.Failure == nil {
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
