package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/object/health"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// Inspect reads the pods of these workloads, and stops following any others'.
func (v *View) Inspect(ctx context.Context, workloads []*object.Object, withEvents bool) health.Evidence {
	var queries []kube.Query
	for _, w := range workloads {
		queries = append(queries, podQueries(w)...)
		if w.Kind == object.DaemonSet && w.Health.Wanted > 0 {
			queries = append(queries, kube.Query{Resource: catalog.Nodes})
		}
		if withEvents && !w.Health.Healthy {
			queries = append(queries, kube.Query{Resource: catalog.Events, Namespace: w.Namespace, Fields: "type=Warning"})
		}
	}
	failed := v.Pods.Select(ctx, queries)
	read := slices.DeleteFunc(slices.Clone(workloads), func(w *object.Object) bool {
		return slices.ContainsFunc(podQueries(w), func(q kube.Query) bool { return failed[q] != nil })
	})
	return health.NewEvidence(read, v.Pods.Objects())
}

func podQueries(w *object.Object) []kube.Query {
	queries := []kube.Query{{Resource: catalog.Pods, Namespace: w.Namespace, Labels: w.Workload.Selector}}
	if w.Kind == object.Deployment {
		queries = append(queries, kube.Query{Resource: catalog.ReplicaSets, Namespace: w.Namespace, Labels: w.Workload.Selector})
	}
	return queries
}

// Contents lists everything in a Namespace, or every object of a CRD.
func Contents(ctx context.Context, client *kube.Client, served *catalog.Catalog, container *object.Object) plan.Contents {
	var queries []kube.Query
	if container.Kind == object.CRD {
		resource, found := served.Preferred(container.Defines)
		if !found {
			return plan.Contents{Fault: fmt.Sprintf("the server does not serve %s", container.Defines)}
		}
		queries = append(queries, kube.Query{Resource: resource})
	} else {
		if len(served.Failed) > 0 {
			return plan.Contents{Fault: fmt.Sprintf("discovery of %s failed", served.Failed[0])}
		}
		for _, resource := range served.All() {
			if resource.Namespaced && resource.Kind != object.Event && resource.Kind.Group != "events.k8s.io" {
				queries = append(queries, kube.Query{Resource: resource, Namespace: container.Name})
			}
		}
	}
	found, failures := make([][]*object.Object, len(queries)), make([]error, len(queries))
	var lists sync.WaitGroup
	for i, q := range queries {
		lists.Go(func() { found[i], failures[i] = client.ListMetadata(ctx, q) })
	}
	lists.Wait()
	if err := cmp.Or(failures...); err != nil {
		return plan.Contents{Fault: kube.UnwrapURLError(err).Error()}
	}
	return plan.Contents{Objects: slices.Concat(found...)}
}
