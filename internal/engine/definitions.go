package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan"
)

const (
	// establishTimeout allows for a busy server and CRDs of nearly a megabyte each.
	establishTimeout = time.Minute
	// discoveryLag is how long after Established a kind may still be missing from discovery.
	discoveryLag = 10 * time.Second
	// rereadInterval spares the server: discovery is cheap to ask for, and a large CRD is not.
	rereadInterval = 2 * time.Second
)

// awaitDefinitions returns when the CRDs just written are Established, and the kinds that
// manifests need are discovered. One that is not in time shows as unhealthy in the next plan.
func (e *Engine) awaitDefinitions(ctx context.Context, written []*plan.Action) {
	pending, rereadAt := slices.Clone(written), time.Now().Add(rereadInterval)
	poll(ctx, establishTimeout, func(ctx context.Context) bool {
		if e.discover(ctx) != nil {
			return false
		}
		overdue := time.Now().After(rereadAt)
		var reads sync.WaitGroup
		for _, action := range pending {
			if _, served := e.catalog.Preferred(action.Entry.Defines); (served || overdue) && !e.hasSettled(action) {
				reads.Go(func() { _, _ = e.view.Objects.Refresh(ctx, action.Entry.Resource, action.Key) })
			}
		}
		if reads.Wait(); overdue {
			rereadAt = time.Now().Add(rereadInterval)
		}
		pending = slices.DeleteFunc(pending, e.hasSettled)
		return len(pending) == 0
	})
	lags := func(entry *manifest.Entry) bool {
		return entry.Unserved && slices.ContainsFunc(written, func(a *plan.Action) bool {
			crd := e.view.Objects.Get(a.Key)
			return crd != nil && crd.Health.Healthy && crd.Defines == entry.Kind && slices.Contains(crd.DefinesVersions, entry.Version)
		})
	}
	poll(ctx, discoveryLag, func(ctx context.Context) bool {
		if !slices.ContainsFunc(e.files.Desired(e.catalog).Entries, lags) {
			return true
		}
		_ = e.discover(ctx)
		return false
	})
	e.rediscoverIn = 0
}

func (e *Engine) hasSettled(definition *plan.Action) bool {
	crd := e.view.Objects.Get(definition.Key)
	return crd == nil || crd.Health.Healthy || crd.Health.Failed
}

func poll(ctx context.Context, timeout time.Duration, done func(context.Context) bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	backoff := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.2, Steps: 100, Cap: 250 * time.Millisecond}
	_ = backoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) { return done(ctx), nil })
}
