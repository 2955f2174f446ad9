// Package execute carries out a plan's actions. It decides nothing, and every write is
// conditional on the version of the object that the plan saw.
package execute

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
)

// Executor writes to the cluster, and keeps the caches level with what it wrote.
type Executor struct {
	Client  *kube.Client
	Catalog *catalog.Catalog
	// Objects holds the set's objects, and Pods the pods that were inspected.
	Objects, Pods *cache.Cache
}

// Result is the outcome of one action.
type Result struct {
	*plan.Action
	// Wrote is true when the cluster changed.
	Wrote bool
	// Applied is the object as the server returned it for the manifest, with its comparison.
	Applied    *object.Object
	Comparison diff.Comparison
	// Err is ErrOutdated when the action needs planning again.
	Err error
}

// ErrOutdated means that the object was not as the plan saw it. The cache has been put right.
var ErrOutdated = errors.New("the object keeps changing while it is being written")

// Stage orders actions: admission controls, then the apply order, then deletions in reverse.
func Stage(a *plan.Action) int {
	const stages = int(object.Interceptors) + 1
	stage := int(object.StageOf(a.Key.Kind))
	switch {
	case a.Operation == plan.Prune:
		return 3*stages - 1 - stage
	case a.Addon == object.AdmissionAddon:
		return stage
	}
	return stages + stage
}

// Run carries out actions stage by stage, and concurrently within a stage.
func (x Executor) Run(ctx context.Context, actions []*plan.Action) []Result {
	results := make([]Result, len(actions))
	byStage := map[int][]*Result{}
	for i, action := range actions {
		results[i].Action = action
		byStage[Stage(action)] = append(byStage[Stage(action)], &results[i])
	}
	var failedPrune error
	for _, stage := range slices.Sorted(maps.Keys(byStage)) {
		var workers errgroup.Group
		workers.SetLimit(x.Client.Concurrency())
		for _, result := range byStage[stage] {
			if result.Operation == plan.Prune && failedPrune != nil && (plan.IsContainer(result.Key.Kind) || errors.Is(failedPrune, ErrOutdated)) {
				// What was meant to go first has not, and may now be kept or need this object.
				result.Err = ErrOutdated
				continue
			}
			workers.Go(func() error { result.Err = x.run(ctx, result); return nil })
		}
		_ = workers.Wait()
		for _, result := range byStage[stage] {
			if result.Operation == plan.Prune && result.Err != nil {
				failedPrune = errors.Join(failedPrune, result.Err)
			}
		}
	}
	slices.SortStableFunc(results, func(a, b Result) int { return Stage(a.Action) - Stage(b.Action) })
	return results
}

func (x Executor) run(ctx context.Context, r *Result) error {
	switch r.Operation {
	case plan.Create:
		return x.create(ctx, r)
	case plan.Apply:
		return x.update(ctx, r)
	case plan.Probe:
		return x.probe(ctx, r)
	case plan.Recreate:
		return x.recreate(ctx, r)
	case plan.Relabel:
		return x.edit(ctx, r, func(*object.Object) tree.Map {
			return tree.Map{"metadata": tree.Map{"labels": tree.Map{object.ModeLabel: string(object.EnsureExists)}}}
		})
	case plan.SetPosture:
		return x.edit(ctx, r, func(o *object.Object) tree.Map { return diff.PosturePatch(o, r.Posture) })
	case plan.DeletePod:
		return x.delete(ctx, r, x.Pods)
	default:
		return x.delete(ctx, r, x.Objects)
	}
}

func (x Executor) resourceOf(o *object.Object) (catalog.Resource, error) {
	resource, served := x.Catalog.Find(o.GVK())
	if !served {
		return resource, errors.New(x.Catalog.WhyUnserved(o.GVK()))
	}
	return resource, nil
}

func options(a *plan.Action) kube.WriteOptions {
	// A field that we do not know is misspelt or new, and only the server can tell which.
	return kube.WriteOptions{Strict: a.Entry.UnknownField != nil}
}

func (x Executor) applied(r *Result, reply *object.Object) {
	x.Objects.Put(reply)
	r.Applied, r.Comparison = reply, r.Intent.Compare(reply)
}

func (x Executor) create(ctx context.Context, r *Result) error {
	body := r.Intent.Body()
	if r.Posture == diff.Parked {
		diff.ParkBody(body)
	}
	reply, err := x.Client.Create(ctx, r.Entry.Resource, r.Key.Namespace, tree.Encode(body), options(r.Action))
	if err == nil {
		r.Wrote = true
		x.applied(r, reply)
		return nil
	}
	// Our lists miss an object without our labels, and it can cause nearly any refusal.
	if kube.Answered(err) && !apierrors.IsTooManyRequests(err) {
		if found, _ := x.Objects.Refresh(ctx, r.Entry.Resource, r.Key); found != nil || apierrors.IsAlreadyExists(err) {
			return ErrOutdated
		}
	}
	return err
}

// withFresh tries a write again while the object changes only in ways that the plan does not
// rest on, as a workload's status does all through a rollout.
func (x Executor) withFresh(ctx context.Context, r *Result, objects *cache.Cache, write func(catalog.Resource, *object.Object) error) error {
	resource, err := x.resourceOf(r.Live)
	if err != nil {
		return err
	}
	const attempts = 5
	current := r.Live
	for range attempts {
		if err = write(resource, current); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		before := current
		fresh, getErr := objects.Refresh(ctx, resource, r.Key)
		switch current = fresh; {
		case getErr != nil:
			return getErr
		case fresh == nil || !sameDecision(r, fresh):
			return ErrOutdated
		case fresh.ResourceVersion == before.ResourceVersion && apierrors.IsNotFound(err):
			return err
		}
	}
	return err
}

func sameDecision(r *Result, fresh *object.Object) bool {
	planned := r.Live
	if r.Deletes() {
		return fresh.ResourceVersion == planned.ResourceVersion
	}
	return fresh.UID == planned.UID && !fresh.Deleting && fresh.AppliedDigest == planned.AppliedDigest &&
		maps.Equal(fresh.Labels, planned.Labels) && maps.Equal(fresh.Annotations, planned.Annotations)
}

func (x Executor) edit(ctx context.Context, r *Result, patch func(*object.Object) tree.Map) error {
	return x.withFresh(ctx, r, x.Objects, func(resource catalog.Resource, current *object.Object) error {
		reply, err := x.Client.Edit(ctx, resource, current, patch(current), kube.WriteOptions{})
		if r.Wrote = err == nil; r.Wrote {
			x.Objects.Put(reply)
		}
		return err
	})
}

func (x Executor) delete(ctx context.Context, r *Result, objects *cache.Cache) error {
	return x.withFresh(ctx, r, objects, func(resource catalog.Resource, current *object.Object) error {
		lingering, err := x.Client.Delete(ctx, resource, current)
		switch r.Wrote = err == nil; {
		case lingering != nil:
			objects.Put(lingering)
		case err == nil:
			objects.Remove(current)
		}
		return err
	})
}
