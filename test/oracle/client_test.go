package oracle

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/tree"
)

var errNotSimulated = errors.New("no history should need this request")

// client is the simulated server as the product's executor calls it. The cluster stands still
// during a pass, so no write meets a conflict.
type client struct{ *history }

func (c client) Concurrency() int { return 1 }

func (c client) Get(_ context.Context, r catalog.Resource, _, name string) (*object.Object, error) {
	return c.get(r.Kind, name), nil
}

func (c client) Create(_ context.Context, r catalog.Resource, namespace string, data []byte, options kube.WriteOptions) (*object.Object, error) {
	body, err := tree.Decode(data)
	if err != nil {
		return nil, err
	}
	key := object.Key{Kind: r.Kind, Namespace: namespace, Name: tree.String(body, "metadata", "name")}
	switch {
	case c.find(key.Kind, key.Name) != nil:
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{Resource: r.Plural}, key.Name)
	case options.DryRun:
		return parse(r.Kind, data), validate(key, body)
	}
	created, err := c.create(key, body)
	if err != nil {
		return nil, err
	}
	return created.object(), nil
}

func (c client) Edit(_ context.Context, r catalog.Resource, live *object.Object, patch tree.Map, options kube.WriteOptions) (*object.Object, error) {
	edited := c.find(r.Kind, live.Name)
	if edited == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: r.Plural}, live.Name)
	}
	// The server reads the patch as JSON, whatever Go types it was made of.
	patch, err := tree.Decode(tree.Encode(patch))
	if err != nil {
		return nil, err
	}
	body := tree.Clone(edited.body)
	applyPatch(body, patch)
	if options.DryRun {
		return parse(r.Kind, tree.Encode(body)), validate(edited.Key, body)
	}
	if err := c.update(edited, body); err != nil {
		return nil, err
	}
	return edited.object(), nil
}

func (c client) Delete(_ context.Context, r catalog.Resource, live *object.Object) (*object.Object, error) {
	if r.Kind == object.Pod {
		c.terminate(c.podNamed(live.Name))
	} else if doomed := c.find(r.Kind, live.Name); doomed != nil {
		c.delete(doomed)
	}
	return c.get(r.Kind, live.Name), nil
}

func (c *cluster) podNamed(name string) *pod {
	return c.pods[slices.IndexFunc(c.pods, func(p *pod) bool { return p.name == name })]
}

func (c client) GetWhole(context.Context, catalog.Resource, object.Key) (tree.Map, error) {
	return nil, errNotSimulated
}

func (c client) Patch(context.Context, catalog.Resource, object.Key, types.PatchType, []byte, kube.WriteOptions) (*object.Object, error) {
	return nil, errNotSimulated
}

func (c client) List(context.Context, kube.Query) ([]*object.Object, string, error) {
	return nil, "", errNotSimulated
}

func (c client) Watch(context.Context, kube.Query, string, func(watch.EventType, *object.Object)) error {
	return errNotSimulated
}
