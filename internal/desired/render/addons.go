package render

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

// arrangement is a snapshot with its Addon documents obeyed.
type arrangement struct {
	streams            []*manifest.Stream
	documents          map[string]*manifest.AddonDocument
	disabled           map[string]*manifest.AddonDocument
	problems, warnings []manifest.Problem
	interest           source.Interest
	allowance          manifest.Allowance
}

// declaration is an addon's Addon document.
type declaration struct {
	*manifest.AddonDocument
	file source.File
	// problem keeps all of the addon from being applied, since its manifests depend on the document.
	problem *manifest.Problem
}

func (r *Renderer) arrange() {
	r.arranged = arrangement{documents: map[string]*manifest.AddonDocument{}, disabled: map[string]*manifest.AddonDocument{}}
	r.refreshVariables()
	declared := r.findDeclarations()
	named := r.prepareCharts(declared)
	off := func(addon string) bool { return declared[addon] != nil && declared[addon].isOff() }
	for _, problem := range r.snapshot.Problems {
		if !off(problem.Addon) {
			r.arranged.problems = append(r.arranged.problems, problem)
		}
	}
	for _, addon := range slices.Sorted(maps.Keys(declared)) {
		switch d := declared[addon]; {
		case d.problem != nil:
			r.arranged.problems = append(r.arranged.problems, *d.problem)
		case d.Disabled:
			r.arranged.disabled[addon] = d.AddonDocument
		default:
			r.arranged.documents[addon] = d.AddonDocument
		}
	}
	r.chooseStreams(declared, named)
	r.warnOfUnusedVariables(declared)
}

func (d *declaration) isOff() bool { return d.problem == nil && d.Disabled }

// refreshVariables reads none for a directory that cannot use them, unless the user gave some.
func (r *Renderer) refreshVariables() {
	if len(r.VariablesFiles) == 0 && !slices.ContainsFunc(r.outputs, output.declares) {
		return
	}
	reading := readVariables(r.snapshot, r.VariablesFiles)
	if reading.unfinished && r.reading != nil {
		reading = r.reading
	}
	r.reading = reading
	r.arranged.problems, r.arranged.warnings = slices.Clone(reading.problems), slices.Clone(reading.warnings)
	r.arranged.interest = reading.interest
	if reading.Equal(r.variables) {
		return
	}
	r.variables = &reading.Variables
	for _, variable := range reading.ByName {
		if variable.File != "" {
			r.Mask.Add(variable.Text)
		}
	}
}

func (o output) declares() bool { return o.stream != nil && o.stream.Declares() }

func (r *Renderer) findDeclarations() map[string]*declaration {
	declared := map[string]*declaration{}
	for i, file := range r.snapshot.Files {
		if !r.outputs[i].declares() {
			continue
		}
		addon := file.Origin.Addon
		var found []*manifest.AddonDocument
		problem := r.spendOn(file, r.outputs[i].stream)
		if problem == nil {
			found, problem = r.outputs[i].stream.AddonDocuments(r.variables)
		}
		// A document that is among a kustomization's resources is found twice.
		if first := declared[addon]; first != nil && first.file.Kind == source.Kustomization && file.Kind == source.Beside {
			delete(declared, addon)
		}
		for _, settings := range found {
			if first := declared[addon]; first == nil {
				declared[addon] = &declaration{AddonDocument: settings, file: file}
			} else if problem == nil {
				problem = &manifest.Problem{Origin: settings.From, Message: fmt.Sprintf("an addon has at most one Addon document, and there is one at %s", first.From)}
			}
		}
		if problem != nil && declared[addon] == nil {
			declared[addon] = &declaration{AddonDocument: &manifest.AddonDocument{From: file.Origin}, file: file}
		}
		if problem != nil && declared[addon].problem == nil {
			declared[addon].problem = problem
		}
	}
	return declared
}

// chooseStreams leaves out the files that are no manifests. named holds the locations that Addon documents name.
func (r *Renderer) chooseStreams(declared map[string]*declaration, named sets.Set[string]) {
	a, inChart := &r.arranged, false
	incomplete := r.incompleteAddons()
	for i, file := range r.snapshot.Files {
		stream, d := r.outputs[i].stream, declared[file.Origin.Addon]
		if file.Kind != source.Beside {
			inChart = file.Kind == source.Chart
		}
		switch {
		case r.outputs[i].isPart || named.Has(file.Location) || d != nil && (d.problem != nil || d.Disabled):
		case file.Kind == source.Chart:
			a.warnings = append(a.warnings, unnamedChart(file.Origin))
		case file.Kind == source.Beside && (!inChart || !stream.Declares()):
		case d != nil:
			stream = r.transformed(file, stream)
			a.streams = append(a.streams, stream)
			if chart := r.charts[file.Origin.Addon]; chart != nil && file.Origin == d.file.Origin {
				chart.stream = stream
			}
		case stream.References().Any() && incomplete[file.Origin.Addon] != "":
			message := fmt.Sprintf("it uses variables, and %s, which may hold its Addon document, is blank or cannot be read", incomplete[file.Origin.Addon])
			a.problems = append(a.problems, manifest.Problem{Origin: file.Origin, Message: message})
		default:
			a.streams = append(a.streams, stream)
		}
	}
}

// transformed is for a file of an addon that has an Addon document.
func (r *Renderer) transformed(file source.File, stream *manifest.Stream) *manifest.Stream {
	// The file with the document has had its share.
	if !stream.Declares() {
		if problem := r.spendOn(file, stream); problem != nil {
			return manifest.FailedStream(*problem)
		}
	}
	return stream.With(r.variables)
}

func (r *Renderer) spendOn(file source.File, stream *manifest.Stream) *manifest.Problem {
	if err := r.arranged.allowance.Spend(stream.References(), r.variables); err != nil {
		return problemIn(file.Origin, err)
	}
	return nil
}

// incompleteAddons gives for each addon a file whose text is not known.
func (r *Renderer) incompleteAddons() map[string]string {
	incomplete := map[string]string{}
	for _, problem := range r.snapshot.Problems {
		incomplete[problem.Addon] = problem.File
	}
	for i, file := range r.snapshot.Files {
		if stream := r.outputs[i].stream; stream != nil && !stream.HasText() {
			incomplete[file.Origin.Addon] = file.Origin.File
		}
	}
	return incomplete
}

func unnamedChart(at manifest.Origin) manifest.Problem {
	folder := path.Dir(at.File)
	file := path.Base(folder) + ".yaml at the top of the directory"
	if folder == "." {
		file = "addon.yaml beside it"
	}
	return manifest.Problem{Origin: manifest.Origin{File: at.File}, Message: fmt.Sprintf(
		"this chart is not applied, since no Addon document names it; write in %s: {apiVersion: %s, kind: %s, chart: %s}",
		file, manifest.AddonAPIVersion, manifest.AddonKind, folder)}
}
