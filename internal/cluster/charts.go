package cluster

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
)

// Charts is the cluster as charts read it, and where their memories are kept. render.Cluster and
// engine.Charts document the methods. Only those of chart.Cluster are safe for concurrent use.
type Charts struct {
	client *kube.Client
	cache  *cache.Cache
	// records knows the set's home before any chart is rendered.
	records *store.Records
	watched bool

	home atomic.Pointer[store.Home]

	mu      sync.Mutex
	version string
}

// Charts makes no request. With watch, changed is called when an object that a chart read changes.
func (c *Cluster) Charts(watch bool, changed func(object.Key)) *Charts {
	return &Charts{client: c.client, records: c.Records, watched: watch, cache: cache.New(c.client, cache.Options{Changed: changed})}
}

// Reset ends the watches, and forgets all that was read.
func (c *Charts) Reset() {
	c.cache.Reset()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.version = ""
}

// Version asks the server once.
func (c *Charts) Version(ctx context.Context) (version string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version == "" {
		c.version, err = c.client.Version(ctx)
	}
	return c.version, kube.UnwrapURLError(err)
}

// Get always asks the server.
func (c *Charts) Get(ctx context.Context, r catalog.Resource, key object.Key) (*object.Object, error) {
	o, err := c.cache.Refresh(ctx, r, key)
	return o, kube.UnwrapURLError(err)
}

// List always asks the server.
func (c *Charts) List(ctx context.Context, r catalog.Resource, namespace, labels string) ([]*object.Object, error) {
	objects, _, err := c.client.List(ctx, kube.Query{Resource: r, Namespace: namespace, Labels: labels})
	return objects, kube.UnwrapURLError(err)
}

// MemoryKey identifies the Secret of a memory.
func (c *Charts) MemoryKey(id string) object.Key { return c.currentHome().MemoryKey(id) }

// IsRecord reports whether an object is one of the set's own records.
func (c *Charts) IsRecord(o *object.Object) bool { return c.currentHome().IsRecord(o) }

func (c *Charts) currentHome() store.Home { return *c.home.Load() }

// Follow is called before each render. A watch that is refused leaves the object as it was read.
func (c *Charts) Follow(ctx context.Context, objects map[object.Key]catalog.Resource) {
	c.home.Store(new(c.records.Home()))
	if !c.watched {
		return
	}
	queries := make([]kube.Query, 0, len(objects))
	for key, resource := range objects {
		queries = append(queries, kube.QueryFor(resource, key.Namespace, key.Name))
	}
	c.cache.Select(ctx, queries)
	c.cache.Watch(ctx)
}

// Cached returns an object as it was last seen, or nil.
func (c *Charts) Cached(key object.Key) *object.Object { return c.cache.Get(key) }

// SaveMemory returns neither a Secret nor an error when another writer came first.
func (c *Charts) SaveMemory(ctx context.Context, update memory.Update) (*object.Object, error) {
	saved, err := c.currentHome().SaveMemory(ctx, c.client, update)
	switch {
	case store.IsRace(err):
		return nil, nil
	case err != nil:
		return nil, kube.UnwrapURLError(err)
	}
	c.cache.Put(saved)
	return saved, nil
}

// DeleteMemory does nothing if it is gone already.
func (c *Charts) DeleteMemory(ctx context.Context, id string) error {
	return c.currentHome().DeleteMemory(ctx, c.client, id)
}
