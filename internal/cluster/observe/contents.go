package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// Contents lists everything in a Namespace, events aside, or every object of a CRD.
func Contents(ctx context.Context, client *kube.Client, served *catalog.Catalog, container *object.Object) model.Answer {
	queries, err := contentQueries(served, container)
	if err != nil {
		return model.Answer{Err: err}
	}
	found, failures := make([][]*object.Object, len(queries)), make([]error, len(queries))
	var lists sync.WaitGroup
	for i, q := range queries {
		lists.Go(func() { found[i], failures[i] = client.ListMetadata(ctx, q) })
	}
	lists.Wait()
	// The first in order, where errgroup gives the first in time: the status must not change with each look.
	if err := cmp.Or(failures...); err != nil {
		return Failed(err)
	}
	return model.Answer{Objects: slices.Concat(found...)}
}

func contentQueries(served *catalog.Catalog, container *object.Object) ([]kube.Query, error) {
	if container.Kind == object.CRD {
		resource, found := served.Preferred(container.Defines)
		if !found {
			return nil, fmt.Errorf("the server does not serve %s", container.Defines)
		}
		return []kube.Query{{Resource: resource}}, nil
	}
	if len(served.Failed) > 0 {
		return nil, fmt.Errorf("discovery of %s failed", served.Failed[0])
	}
	var queries []kube.Query
	for _, resource := range served.All() {
		if resource.Namespaced && resource.Kind != object.Event && resource.Kind.Group != "events.k8s.io" {
			queries = append(queries, kube.Query{Resource: resource, Namespace: container.Name})
		}
	}
	return queries, nil
}
