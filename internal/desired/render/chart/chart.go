package chart

import (
	"context"
	"errors"
	"time"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render/worker"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// This file is the caller's side of a render. The rest of the package runs in a worker.

// Input is all that a render is given.
type Input struct {
	Files Files
	// Values is JSON, and ValuesWritten its digest with secret variables counted by name.
	Values        []byte
	ValuesWritten string
	// Secrets holds the values of the secret variables in them.
	Secrets []string
	// Former is the release that the addon had, if that is another.
	Release, Former manifest.Release
	// Installed says whether an install of the release has completed. Unless the set KnowsRelease, the render looks for signs of one.
	KnowsRelease, Installed bool
	Set                     string
	// From is the origin that the objects get.
	From manifest.Origin
	// ChartAddons lists the addons that have a chart.
	ChartAddons []string

	// Served is nil when there is no cluster. lookup then finds nothing.
	Served *catalog.Catalog
	// KubeVersion is asked of the cluster, if there is one.
	KubeVersion string
	// Results, with no cluster, are those of an earlier render, and KeepsResults is true if there will be a later one.
	Results      []memory.Result
	KeepsResults bool
	// Now decides which certificates are due.
	Now time.Time
}

// MergeValues lays each map over those before it, as Helm does with its values files.
func MergeValues(layers ...tree.Map) tree.Map {
	merged := tree.Map{}
	for _, layer := range layers {
		merged = loader.MergeMaps(merged, layer)
	}
	return merged
}

// Output is the objects or the failure, and what either rests on.
type Output struct {
	Chart   *manifest.Chart
	Failure *Failure
	// Name and Digest are those of the chart, as far as it could be loaded.
	Name, Digest string
	// Memory is what the objects were made with, and Update is set while the cluster has another.
	Memory *memory.Memory
	Update *memory.Update

	KubeVersion string
	// Reads holds the fingerprint of each object and list.
	Reads map[Read]string
	// UsesAPIVersions is true when other served kinds may give other objects.
	UsesAPIVersions bool
}

// Failure is why a chart gives no objects.
type Failure struct {
	Message string
	Cause   Cause
}

func (f *Failure) Error() string { return f.Message }

// Cause says whether a failure may end with no change to the chart's inputs.
type Cause int

// The causes.
const (
	// BadInput is the chart or its values.
	BadInput Cause = iota
	// Slow may be a busy machine.
	Slow
	// Refused is the server's refusal, which lasts until a person acts.
	Refused
	// Passing is any other fault of the cluster or the machine.
	Passing
)

// IsRetried is false for a failure that would be as costly the next time, and most likely the same.
func (c Cause) IsRetried() bool { return c == Refused || c == Passing }

// CauseOf sorts an error of the API server.
func CauseOf(err error) Cause {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return Refused
	}
	return Passing
}

// request is the Input with what only the caller can find out.
type request struct {
	Input
	MemoryKey, FormerKey object.Key
}

var renderJob = worker.NewJob("chart", render)

// Render reads the cluster, which may be nil, as far as the chart needs. It writes nothing.
func Render(ctx context.Context, pool *worker.Pool, in Input, cluster Cluster) Output {
	req := request{Input: in}
	var err error
	if cluster != nil {
		req.MemoryKey = cluster.MemoryKey(memory.ID(in.Release.Namespace, in.Release.Name))
		if in.Former.Name != "" {
			req.FormerKey = cluster.MemoryKey(memory.ID(in.Former.Namespace, in.Former.Name))
		}
		if req.KubeVersion, err = cluster.Version(ctx); err != nil {
			return Output{Failure: &Failure{"cannot read the server's version: " + err.Error(), CauseOf(err)}}
		}
	}
	var base *object.Object
	out, err := renderJob.Do(ctx, pool, req, func(ctx context.Context, q question) answer {
		objects, err := q.read(ctx, cluster)
		if q.Key == req.MemoryKey && len(objects) > 0 && base == nil {
			base = objects[0]
		}
		return answerOf(cluster, objects, err)
	})
	switch {
	case errors.Is(err, worker.ErrTimeLimit):
		out = Output{Failure: &Failure{err.Error(), Slow}}
	case errors.Is(err, worker.ErrLost):
		out = Output{Failure: &Failure{err.Error(), Passing}}
	case err != nil:
		out = Output{Failure: &Failure{err.Error(), BadInput}}
	case out.Update != nil:
		out.Update.Next, out.Update.Base = out.Memory, base
	}
	out.KubeVersion = req.KubeVersion
	return out
}

// Outdated asks the cluster about what no watch follows: its version, and the lists.
func (o Output) Outdated(ctx context.Context, in Input, cluster Cluster) bool {
	if o.Failure != nil && o.Failure.Cause == Slow {
		return true
	}
	if version, err := cluster.Version(ctx); err == nil && version != o.KubeVersion {
		return true
	}
	r := newReader(request{Input: in}, func(q question) answer {
		objects, err := q.read(ctx, cluster)
		return answerOf(cluster, objects, err)
	})
	for read, fingerprint := range o.Reads {
		if read.Key.Name == "" {
			if items, err := r.list(read); err == nil && listFingerprint(items) != fingerprint {
				return true
			}
		}
	}
	return false
}
