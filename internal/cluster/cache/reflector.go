package cache

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/object"
)

const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 5 * time.Second
	// refusedRetry is the wait after a Forbidden or NotFound, which seldom mend by themselves.
	refusedRetry = 2 * time.Minute
)

// reflector is one selection. err and version are guarded by the cache's mutex.
type reflector struct {
	query    kube.Query
	selector labels.Selector
	stop     context.CancelFunc
	// err is why the reflector's objects are not current.
	err     error
	version string
}

func (r *reflector) selects(o *object.Object) bool {
	q := r.query
	return o.Kind == q.Resource.Kind && (q.Namespace == "" || q.Namespace == o.Namespace) &&
		(q.Name == "" || q.Name == o.Name) && r.selector.Matches(labels.Set(o.Labels))
}

// Select makes the cache hold these selections and no others. It lists the new ones, and
// returns the error of each selection that is not current.
func (c *Cache) Select(ctx context.Context, queries []kube.Query) map[kube.Query]error {
	var lists sync.WaitGroup
	for _, r := range c.replaceReflectors(queries) {
		lists.Go(func() { c.list(ctx, r) })
	}
	lists.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	failed := map[kube.Query]error{}
	for query, r := range c.reflectors {
		if r.err != nil {
			failed[query] = r.err
		}
	}
	return failed
}

func (c *Cache) replaceReflectors(queries []kube.Query) (added []*reflector) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dropped := c.reflectors
	c.reflectors, c.pinned = make(map[kube.Query]*reflector, len(queries)), map[object.Key]string{}
	for _, query := range queries {
		if c.reflectors[query] != nil {
			continue
		}
		r := dropped[query]
		if r == nil {
			selector, err := labels.Parse(query.Labels)
			if err != nil {
				selector = labels.Nothing()
			}
			r = &reflector{query: query, selector: selector}
			added = append(added, r)
		}
		c.reflectors[query] = r
		delete(dropped, query)
		if query.Name != "" {
			c.pinned[object.Key{Kind: query.Resource.Kind, Namespace: query.Namespace, Name: query.Name}] = query.Resource.Version
		}
	}
	for _, r := range dropped {
		if r.stop != nil {
			r.stop()
		}
		c.forget(r.selects)
	}
	return added
}

// forget drops the matching objects that no reflector keeps current.
func (c *Cache) forget(matches func(*object.Object) bool) {
	for key, o := range c.objects {
		if matches(o) && !c.selected(o) {
			delete(c.objects, key)
			delete(c.touched, key)
		}
	}
}

func (c *Cache) selected(o *object.Object) bool {
	for _, r := range c.reflectors {
		if r.selects(o) {
			return true
		}
	}
	return false
}

// Relist reads again the selections that match, so that nothing rests on a lagging watch.
func (c *Cache) Relist(ctx context.Context, matches func(kube.Query) bool) {
	var lists sync.WaitGroup
	for query, r := range c.reflectors {
		if matches(query) {
			lists.Go(func() { c.list(ctx, r) })
		}
	}
	lists.Wait()
}

// Reset makes the next Select list everything afresh, and drops what nothing keeps current.
func (c *Cache) Reset() {
	c.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects, c.touched = map[object.Key]*object.Object{}, map[object.Key]uint64{}
	c.tombstones, c.reflectors = map[object.Key]tombstone{}, map[kube.Query]*reflector{}
}

// accepts is false for an object in another API version than the one that it is pinned to.
func (c *Cache) accepts(r *reflector, o *object.Object) bool {
	version, pinned := c.pinned[o.Key]
	return c.reflectors[r.query] == r && (!pinned || version == o.Version)
}

func (c *Cache) list(ctx context.Context, r *reflector) {
	c.mu.Lock()
	started := c.changes
	c.mu.Unlock()
	objects, version, err := c.client.List(ctx, r.query)

	c.mu.Lock()
	defer c.mu.Unlock()
	if r.err = err; err != nil || c.reflectors[r.query] != r {
		return
	}
	r.version = version
	listed := make(map[object.Key]bool, len(objects))
	for _, o := range objects {
		listed[o.Key] = true
		switch {
		case !c.accepts(r, o):
		case c.touched[o.Key] <= started:
			c.store(o)
		default:
			c.update(o)
		}
	}
	maps.DeleteFunc(c.objects, func(key object.Key, o *object.Object) bool {
		if !r.selects(o) || listed[key] || c.touched[key] > started {
			return false
		}
		c.tombstones[key] = tombstone{last: o}
		return true
	})
}

// Watch keeps every selection current until ctx ends or the selection is dropped.
func (c *Cache) Watch(ctx context.Context) {
	for _, r := range c.reflectors {
		if r.stop == nil {
			var running context.Context
			running, r.stop = context.WithCancel(ctx)
			c.watchers.Go(func() { c.follow(running, r) })
		}
	}
}

// Close ends the watches and waits for them.
func (c *Cache) Close() {
	for _, r := range c.reflectors {
		if r.stop != nil {
			r.stop()
		}
	}
	c.watchers.Wait()
}

func (c *Cache) state(r *reflector) (version string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return r.version, r.err
}

// follow lists again after every broken watch: the server may have been restored from a backup.
func (c *Cache) follow(ctx context.Context, r *reflector) {
	delay := firstRetry
	for ctx.Err() == nil {
		version, listErr := c.state(r)
		err := listErr
		if err == nil {
			started := time.Now()
			err = c.client.Watch(ctx, r.query, version, func(event watch.EventType, o *object.Object) { c.receive(r, event, o) })
			if time.Since(started) > lastRetry {
				delay = firstRetry
				if err == nil {
					continue
				}
			}
		}
		pause := delay
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) {
			// Even these start short: a server that has just started refuses everyone.
			delay = min(2*delay, refusedRetry)
		} else {
			delay = min(2*delay, lastRetry)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(pause, 0.5)):
		}
		c.list(ctx, r)
		if _, err := c.state(r); ctx.Err() == nil && (err == nil || listErr == nil) {
			c.options.Changed()
		}
	}
}

func (c *Cache) receive(r *reflector, event watch.EventType, o *object.Object) {
	c.mu.Lock()
	r.version = o.ResourceVersion
	matters := false
	switch {
	case event == watch.Bookmark || !c.accepts(r, o):
	case event != watch.Deleted:
		matters = c.update(o)
	default:
		// An equal version means that the object only left this selection, and we have it as it is.
		if held := c.objects[o.Key]; held != nil && newer(o, held) {
			c.markDeleted(tombstone{last: o, final: true})
			matters = true
		}
	}
	c.mu.Unlock()
	if matters {
		c.options.Changed()
	}
}
