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

// feed is one selection. err and version are guarded by the cache's mutex.
type feed struct {
	query    kube.Query
	selector labels.Selector
	stop     context.CancelFunc
	// err is why the feed's objects are not current.
	err     error
	version string
}

func (f *feed) selects(o *object.Object) bool {
	q := f.query
	return o.Kind == q.Resource.Kind && (q.Namespace == "" || q.Namespace == o.Namespace) &&
		(q.Name == "" || q.Name == o.Name) && f.selector.Matches(labels.Set(o.Labels))
}

// Select makes the cache hold these selections and no others. It lists the new ones, and
// returns the error of each selection that is not current.
func (c *Cache) Select(ctx context.Context, queries []kube.Query) map[kube.Query]error {
	var lists sync.WaitGroup
	for _, f := range c.replaceFeeds(queries) {
		lists.Go(func() { c.list(ctx, f) })
	}
	lists.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	failed := map[kube.Query]error{}
	for query, f := range c.feeds {
		if f.err != nil {
			failed[query] = f.err
		}
	}
	return failed
}

func (c *Cache) replaceFeeds(queries []kube.Query) (added []*feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	dropped := c.feeds
	c.feeds, c.pinned = make(map[kube.Query]*feed, len(queries)), map[object.Key]string{}
	for _, query := range queries {
		if c.feeds[query] != nil {
			continue
		}
		f := dropped[query]
		if f == nil {
			selector, err := labels.Parse(query.Labels)
			if err != nil {
				selector = labels.Nothing()
			}
			f = &feed{query: query, selector: selector}
			added = append(added, f)
		}
		c.feeds[query] = f
		delete(dropped, query)
		if query.Name != "" {
			c.pinned[object.Key{Kind: query.Resource.Kind, Namespace: query.Namespace, Name: query.Name}] = query.Resource.Version
		}
	}
	for _, f := range dropped {
		if f.stop != nil {
			f.stop()
		}
		c.forget(f.selects)
	}
	return added
}

// forget drops the matching objects that no feed keeps current.
func (c *Cache) forget(matches func(*object.Object) bool) {
	for key, o := range c.objects {
		if matches(o) && !c.selected(o) {
			delete(c.objects, key)
			delete(c.touched, key)
		}
	}
}

func (c *Cache) selected(o *object.Object) bool {
	for _, f := range c.feeds {
		if f.selects(o) {
			return true
		}
	}
	return false
}

// Relist reads again the selections that match, so that nothing rests on a lagging watch.
func (c *Cache) Relist(ctx context.Context, matches func(kube.Query) bool) {
	var lists sync.WaitGroup
	for query, f := range c.feeds {
		if matches(query) {
			lists.Go(func() { c.list(ctx, f) })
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
	c.gone, c.feeds = map[object.Key]tombstone{}, map[kube.Query]*feed{}
}

// accepts is false for an object in another API version than the one that it is pinned to.
func (c *Cache) accepts(f *feed, o *object.Object) bool {
	version, pinned := c.pinned[o.Key]
	return c.feeds[f.query] == f && (!pinned || version == o.Version)
}

func (c *Cache) list(ctx context.Context, f *feed) {
	c.mu.Lock()
	started := c.clock
	c.mu.Unlock()
	objects, version, err := c.client.List(ctx, f.query)

	c.mu.Lock()
	defer c.mu.Unlock()
	if f.err = err; err != nil || c.feeds[f.query] != f {
		return
	}
	f.version = version
	listed := make(map[object.Key]bool, len(objects))
	for _, o := range objects {
		listed[o.Key] = true
		switch {
		case !c.accepts(f, o):
		case c.touched[o.Key] <= started:
			c.store(o)
		default:
			c.update(o)
		}
	}
	maps.DeleteFunc(c.objects, func(key object.Key, o *object.Object) bool {
		if !f.selects(o) || listed[key] || c.touched[key] > started {
			return false
		}
		c.gone[key] = tombstone{last: o}
		return true
	})
}

// Watch keeps every selection current until ctx ends or the selection is dropped.
func (c *Cache) Watch(ctx context.Context) {
	for _, f := range c.feeds {
		if f.stop == nil {
			var feedCtx context.Context
			feedCtx, f.stop = context.WithCancel(ctx)
			c.watchers.Go(func() { c.follow(feedCtx, f) })
		}
	}
}

// Close ends the watches and waits for them.
func (c *Cache) Close() {
	for _, f := range c.feeds {
		if f.stop != nil {
			f.stop()
		}
	}
	c.watchers.Wait()
}

func (c *Cache) state(f *feed) (version string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return f.version, f.err
}

// follow lists again after every broken watch: the server may have been restored from a backup.
func (c *Cache) follow(ctx context.Context, f *feed) {
	delay := firstRetry
	for ctx.Err() == nil {
		version, listErr := c.state(f)
		err := listErr
		if err == nil {
			started := time.Now()
			err = c.client.Watch(ctx, f.query, version, func(event watch.EventType, o *object.Object) { c.receive(f, event, o) })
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
		c.list(ctx, f)
		if _, err := c.state(f); ctx.Err() == nil && (err == nil || listErr == nil) {
			c.options.Changed()
		}
	}
}

func (c *Cache) receive(f *feed, event watch.EventType, o *object.Object) {
	c.mu.Lock()
	f.version = o.ResourceVersion
	matters := false
	switch {
	case event == watch.Bookmark || !c.accepts(f, o):
	case event != watch.Deleted:
		matters = c.update(o)
	default:
		// An equal version means that the object only left this selection, and we have it as it is.
		if held := c.objects[o.Key]; held != nil && newer(o, held) {
			c.bury(tombstone{last: o, final: true})
			matters = true
		}
	}
	c.mu.Unlock()
	if matters {
		c.options.Changed()
	}
}
