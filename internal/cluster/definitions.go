package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

const (
	// establishTimeout allows for a busy server and CRDs of nearly a megabyte each.
	establishTimeout = time.Minute
	// discoveryLag is how long after Established a kind may still be missing from discovery.
	discoveryLag = 10 * time.Second
	// rereadInterval spares the server: discovery is cheap to ask for, and a large CRD is not.
	rereadInterval = 2 * time.Second
)

// AwaitDefinitions returns when the CRDs just written are Established, and the kinds of
// the unserved manifests are discovered. One that is not in time shows as unhealthy in the next plan.
func (c *Cluster) AwaitDefinitions(ctx context.Context, written []*model.Action, unserved []*manifest.Entry) {
	pending, rereadAt := slices.Clone(written), c.clock.Now().Add(rereadInterval)
	poll(ctx, establishTimeout, func(ctx context.Context) bool {
		if c.Discover(ctx) != nil {
			return false
		}
		overdue := c.clock.Now().After(rereadAt)
		var reads sync.WaitGroup
		for _, action := range pending {
			if _, served := c.served.Preferred(action.Entry.Defines); (served || overdue) && !c.hasSettled(action) {
				reads.Go(func() { _, _ = c.view.Objects.Refresh(ctx, action.Entry.Resource, action.Key) })
			}
		}
		reads.Wait()
		if overdue {
			rereadAt = c.clock.Now().Add(rereadInterval)
		}
		pending = slices.DeleteFunc(pending, c.hasSettled)
		return len(pending) == 0
	})
	lags := func(entry *manifest.Entry) bool {
		_, served := c.served.Find(entry.Written)
		return !served && slices.ContainsFunc(written, func(a *model.Action) bool {
			crd := c.view.Objects.Get(a.Key)
			return crd != nil && crd.Health.Healthy && crd.Defines == entry.Kind && slices.Contains(crd.DefinesVersions, entry.Version)
		})
	}
	poll(ctx, discoveryLag, func(ctx context.Context) bool {
		if !slices.ContainsFunc(unserved, lags) {
			return true
		}
		_ = c.Discover(ctx)
		return false
	})
}

func (c *Cluster) hasSettled(definition *model.Action) bool {
	crd := c.view.Objects.Get(definition.Key)
	return crd == nil || crd.Health.Healthy || crd.Health.Failed
}

func poll(ctx context.Context, timeout time.Duration, done func(context.Context) bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	backoff := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.2, Steps: 100, Cap: 250 * time.Millisecond}
	_ = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) { return done(ctx), nil })
}
