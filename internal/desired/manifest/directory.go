package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Contents is a directory as it was read and rendered.
type Contents struct {
	// Name stands for the directory in a problem that concerns all of it.
	Name     string
	Revision Revision
	Streams  []*Stream
	// Problems lists what is wrong outside the streams.
	Problems []Problem
	Warnings []Problem
	// Documents, Charts and ChartSources are by addon.
	Documents    map[string]*AddonDocument
	Charts       map[string]*Chart
	ChartSources map[string]ChartSource
	// Disabled holds the addons with enabled: false.
	Disabled map[string]bool
	// Secrets holds by name the secret variables that could be read.
	Secrets map[string]string
}

// Summary is what a master can tell of its files without a cluster.
type Summary struct {
	Revision Revision
	// Digest is equal for equal files and variables.
	Digest string
	// Secrets holds by name the secret variables that could be read.
	Secrets map[string]string
	// Sensitive is true when the values of a Secret may be in the Digest, which must then be sealed.
	Sensitive bool
	// Fault says why the files are not whole, or is "".
	Fault string
}

// Directory is the result of one reading. It is not changed once it is returned.
type Directory struct {
	Manifests []*Manifest
	// Hooks are the delete, rollback and test hooks of plain files. They are never applied.
	Hooks []*Manifest
	// Problems lists what could not be read. With any of them, Manifests may be incomplete.
	Problems []Problem
	// Warnings hold nothing back.
	Warnings []Problem
	// Documents holds each addon's Addon document, and Charts what its chart gave, unless that failed.
	Documents map[string]*AddonDocument
	Charts    map[string]*Chart
	// ChartSources also covers the charts that failed, and those of disabled addons.
	ChartSources map[string]ChartSource
	// Blank lists the files that hold nothing, not even a comment.
	Blank []Origin
	// Addons holds every addon that has a file, readable or not, except those in Disabled.
	Addons, Disabled map[string]bool
	Revision         Revision
	// Secrets holds by name the secret variables that could be read.
	Secrets map[string]string
}

// NewDirectory parses the streams that are not parsed yet. If the result equals previous, which
// may be nil, it returns previous itself.
func NewDirectory(contents Contents, previous *Directory) *Directory {
	d := &Directory{
		Problems: slices.Clone(contents.Problems), Warnings: slices.Clone(contents.Warnings), Addons: map[string]bool{}, Revision: contents.Revision,
		Documents: contents.Documents, ChartSources: contents.ChartSources, Disabled: contents.Disabled, Secrets: contents.Secrets,
	}
	if err := Parse(contents.Streams); err != nil {
		d.Problems = append(d.Problems, Problem{Origin{File: contents.Name}, err.Error()})
	} else {
		for _, s := range contents.Streams {
			d.add(s)
		}
		d.addCharts(contents)
	}
	for _, problem := range d.Problems {
		if problem.Addon != "" {
			d.Addons[problem.Addon] = true
		}
	}
	if previous != nil && d.equal(previous) {
		return previous
	}
	return d
}

func (d *Directory) add(s *Stream) {
	d.Addons[s.origin.Addon] = true
	for _, m := range s.manifests {
		if !neverRuns(m) {
			d.Manifests = append(d.Manifests, m)
			continue
		}
		d.Hooks = append(d.Hooks, m)
		d.Warnings = append(d.Warnings, Problem{m.From, fmt.Sprintf("%s is skipped: it is a Helm %s hook", m.Key, strings.Join(m.words(HookAnnotation), " and "))})
	}
	d.Warnings = append(d.Warnings, s.warnings...)
	if s.problem != nil {
		d.Problems = append(d.Problems, *s.problem)
	}
	if s.blank {
		d.Blank = append(d.Blank, s.origin)
	}
}

func (d *Directory) addCharts(contents Contents) {
	d.Charts = contents.Charts
	for _, addon := range slices.Sorted(maps.Keys(contents.Documents)) {
		d.Addons[addon] = true
		if chart := d.Charts[addon]; chart != nil {
			d.Manifests = append(d.Manifests, chart.Manifests...)
		}
	}
	if len(d.Manifests) > maxObjects {
		d.Manifests, d.Charts = nil, nil
		d.Problems = append(d.Problems, Problem{Origin{File: contents.Name}, tooManyObjects + ", with those of the charts"})
	}
}

func (d *Directory) equal(other *Directory) bool {
	return slices.Equal(d.Manifests, other.Manifests) && slices.Equal(d.Problems, other.Problems) &&
		slices.Equal(d.Blank, other.Blank) && d.Revision == other.Revision && maps.Equal(d.Addons, other.Addons) && maps.Equal(d.Disabled, other.Disabled) &&
		slices.Equal(d.Hooks, other.Hooks) && slices.Equal(d.Warnings, other.Warnings) && maps.Equal(d.Documents, other.Documents) && maps.Equal(d.Charts, other.Charts) &&
		maps.EqualFunc(d.ChartSources, other.ChartSources, ChartSource.equal) && maps.Equal(d.Secrets, other.Secrets)
}
