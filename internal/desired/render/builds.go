package render

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/kustomize"
	"github.com/addonmanager/addon-manager/internal/desired/render/worker"
	"github.com/addonmanager/addon-manager/internal/desired/source"
)

// build is one kustomization, and its last build.
type build struct {
	// inputs are those of the task or, with none, of the output.
	inputs *source.Inputs
	task   *task[built]
	retry  retry
	// timedOut is true if the machine may just have been busy.
	timedOut bool

	// last is the output of the last build that ended, made from lastInputs.
	last       output
	lastInputs *source.Inputs
}

type built struct {
	kustomize.Output
	err error
}

// refreshBuild starts a build unless the last one has the same inputs. That one is killed if it still runs.
func (r *Renderer) refreshBuild(file source.File, previous output) output {
	b := cmp.Or(previous.build, &build{})
	if b.inputs != nil && b.inputs.Unchanged(file.FS, file.Location) && !b.retry.due() {
		return previous
	}
	b.task.stop()
	inputs := source.NewInputs(file.FS, file.Location)
	b.inputs, b.timedOut = inputs, false
	b.task = start(&r.scheduler, func(ctx context.Context) (b built) {
		b.Output, b.err = kustomize.Build(ctx, &r.scheduler.pool, file.Location, inputs)
		return b
	})
	return output{build: b, stream: failedBuild(file, "it is still being built")}
}

// collectBuild returns the output of a build that has ended.
func (r *Renderer) collectBuild(file source.File, b *build) output {
	result := b.task.out
	b.task, b.timedOut = nil, errors.Is(result.err, worker.ErrTimeLimit)
	if errors.Is(result.err, worker.ErrLost) {
		b.retry.later(&r.scheduler)
	} else {
		b.retry = retry{}
	}
	if result.Unfinished && b.lastInputs != nil {
		b.inputs = b.lastInputs
		return b.last
	}
	out := output{build: b, built: source.Hash(result.YAML), isPart: result.IsPart}
	switch {
	case result.err != nil:
		out.stream = failedBuild(file, "kustomize: "+result.err.Error())
	case result.Failure != "":
		out.stream = failedBuild(file, "kustomize: "+file.FS.Display(result.Failure))
	default:
		out.stream = manifest.GeneratedStream(file.Origin, result.YAML, result.LacksInput)
	}
	for _, warning := range result.Warnings {
		if r.Log != nil && !slices.Contains(r.logged, warning) {
			r.logged = append(r.logged, warning)
			r.Log.Warn("kustomize warns", "warning", warning)
		}
	}
	b.last, b.lastInputs = out, b.inputs
	return out
}

func failedBuild(file source.File, message string) *manifest.Stream {
	return manifest.FailedStream(manifest.Problem{Origin: file.Origin, Message: message})
}
