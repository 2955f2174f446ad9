// Package render turns the files of a snapshot into streams of documents, each with its origin.
package render

import (
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"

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
	// Log, which may be nil, gets each of kustomize's warnings once.
	Log    *slog.Logger
	logged []string

	scheduler scheduler
	snapshot  source.Snapshot
	// outputs has one element for each of the snapshot's files.
	outputs   []output
	variables *manifest.Variables
	// reading is what the variables were made from.
	reading  *variablesReading
	arranged arrangement

	// charts is by addon.
	charts map[string]*chartRun
}

// Connect makes renders end with ctx. With wake, which may be nil, a slow render goes on in the
// background, and wake is called when Prepare and RunCharts should be.
func (r *Renderer) Connect(ctx context.Context, wake func()) {
	if r.scheduler.ctx = ctx; wake == nil {
		r.scheduler.wake.Store(nil)
	} else {
		r.scheduler.wake.Store(&wake)
	}
}

// output is what one file gave, and what it was made from.
type output struct {
	// stream is nil for a chart.
	stream *manifest.Stream
	// stamp is set for a plain file.
	stamp source.Stamp
	// The rest is for a kustomization. built is the hash of its result, and isPart is true for a folder that is no addon by itself.
	build  *build
	built  uint64
	isPart bool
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
		delete(previous, outputKey{file.Origin, file.Kind})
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
	for _, gone := range previous {
		gone.stop()
	}
	r.scheduler.await()
	for i, out := range r.outputs {
		if out.build != nil && out.build.task.hasEnded() {
			r.outputs[i] = r.collectBuild(snapshot.Files[i], out.build)
		}
	}
	r.arrange()
	return r.arranged.streams
}

func (r *Renderer) prepare(file source.File, previous output) output {
	switch file.Kind {
	case source.Kustomization:
		return r.refreshBuild(file, previous)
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
		if out.build != nil && out.build.inputs != nil {
			interest.Add(out.build.inputs.Interest())
		}
	}
	return interest
}

// Invalidate makes the next Prepare look at the content of every file.
func (r *Renderer) Invalidate() {
	for i, out := range r.outputs {
		r.outputs[i].stamp.Invalidate()
		if out.build != nil && out.build.timedOut {
			out.build.inputs = nil
		}
	}
	for _, run := range r.charts {
		run.invalidate()
		run.recheck = true
	}
}

// Busy reports whether a build or a render is under way, or waits with some hope to be tried again.
func (r *Renderer) Busy() bool {
	for _, run := range r.charts {
		if run.task != nil || run.retry.pending() && run.hopeful {
			return true
		}
	}
	return slices.ContainsFunc(r.outputs, func(out output) bool { return out.build != nil && (out.build.task != nil || out.build.retry.pending()) })
}

// Close ends the renders that are under way, and their processes.
func (r *Renderer) Close() {
	for _, run := range r.charts {
		run.stop()
	}
	for _, out := range r.outputs {
		out.stop()
	}
	r.scheduler.pool.Close()
}

func (o output) stop() {
	if o.build != nil {
		o.build.task.stop()
	}
}
