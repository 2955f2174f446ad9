// Package render turns the files of a snapshot into streams of documents, each with its origin.
package render

import (
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/source"
	"github.com/addonmanager/addon-manager/internal/secret"
)

// Renderer renders one source again and again. While a file's inputs stay the same it hands on
// the same stream, which is therefore not parsed again. The zero value is ready to use.
type Renderer struct {
	// VariablesFiles are on disk. Later ones win.
	VariablesFiles []string
	// Mask, which may be nil, is told every secret that is read.
	Mask *secret.Mask
	// Wake, if set, lets a slow build go on in the background, and is called when Prepare should be.
	Wake func()

	snapshot source.Snapshot
	// outputs has one element for each of the snapshot's files.
	outputs   []output
	variables *manifest.Variables
	// reading is what the variables were made from.
	reading  *variablesReading
	arranged arrangement

	// charts is by addon.
	charts map[string]*chartRun
	// ended is signalled by each render that ends, and waiting is true while that is waited for.
	ended   chan struct{}
	waiting atomic.Bool
}

// output is what one file gave, and what it was made from.
type output struct {
	// stream is nil for a chart.
	stream *manifest.Stream
	// stamp is set for a plain file. inputs is for a build, and built is the hash of its result.
	built  uint64
	stamp  source.Stamp
	inputs *source.Inputs
	// building gets the result of a build that goes on in the background. isPart is true for a folder that is no addon by itself.
	building chan output
	isPart   bool
}

type outputKey struct {
	origin manifest.Origin
	kind   source.Kind
}

// Prepare does all the work that needs no discovery, and returns the streams that it gave.
func (r *Renderer) Prepare(snapshot source.Snapshot) []*manifest.Stream {
	previous := make(map[outputKey]output, len(r.outputs))
	for i, file := range r.snapshot.Files {
		previous[outputKey{file.Origin, file.Kind}] = r.outputs[i]
	}
	r.snapshot, r.outputs = snapshot, make([]output, len(snapshot.Files))
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0))
	for i, file := range snapshot.Files {
		r.outputs[i] = previous[outputKey{file.Origin, file.Kind}]
		// Most files are untouched, and not worth a goroutine.
		if file.Untouched(r.outputs[i].stamp) {
			continue
		}
		workers.Go(func() error {
			r.outputs[i] = r.prepare(file, r.outputs[i])
			return nil
		})
	}
	_ = workers.Wait()
	r.arrange()
	return r.arranged.streams
}

func (r *Renderer) prepare(file source.File, previous output) output {
	switch file.Kind {
	case source.Kustomization:
		return renderKustomization(file, previous, r.Wake)
	case source.Chart:
		return output{}
	case source.Beside:
		return renderBeside(file, previous)
	default:
		return renderPlain(file, previous)
	}
}

// Render returns what the prepared snapshot holds, with the charts as RunCharts left them for this target.
func (r *Renderer) Render(target Target) manifest.Contents {
	a := r.arranged
	contents := manifest.Contents{
		Name: r.snapshot.Name, Revision: r.snapshot.Revision, Streams: slices.Clone(a.streams), Problems: slices.Clone(a.problems), Warnings: a.warnings,
		Documents: a.documents, Disabled: map[string]bool{}, Charts: map[string]*manifest.Chart{}, ChartSources: map[string]manifest.ChartSource{},
		Secrets: r.variables.Secrets(),
	}
	for addon, document := range a.disabled {
		contents.Disabled[addon] = true
		if document.Chart.Name != "" {
			contents.ChartSources[addon] = target.sourceOf(document)
		}
	}
	for _, addon := range slices.Sorted(maps.Keys(r.charts)) {
		run := r.charts[addon]
		contents.ChartSources[addon] = run.source(target)
		// A file is applied whole or not at all, with the chart that it names.
		switch problem := run.problem(); {
		case problem != nil:
			contents.Problems = append(contents.Problems, *problem)
			contents.Streams = slices.DeleteFunc(contents.Streams, func(s *manifest.Stream) bool { return s == run.stream && !s.Failed() })
		case run.stream == nil || !run.stream.Failed():
			contents.Charts[addon] = run.out.Chart
		}
	}
	return contents
}

// Interest says where on disk a change may change the result.
func (r *Renderer) Interest() (interest source.Interest) {
	interest.Add(r.snapshot.Interest)
	interest.Add(r.arranged.interest)
	for _, out := range r.outputs {
		if out.inputs != nil {
			interest.Add(out.inputs.Interest())
		}
	}
	return interest
}

// Invalidate makes the next Prepare look at the content of every file.
func (r *Renderer) Invalidate() {
	for i := range r.outputs {
		r.outputs[i].stamp.Invalidate()
	}
	for _, run := range r.charts {
		run.invalidate()
		run.recheck = true
	}
}

// Close ends the renders that are under way.
func (r *Renderer) Close() {
	for _, run := range r.charts {
		run.stop()
	}
}
