package engine

import (
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/model"
)

// discovery says when to ask again what the server serves, while the set needs more.
type discovery struct {
	lastAt time.Time
	// delay is the present wait, and delays gives the longer ones after it. It is nil at the start.
	delay  time.Duration
	delays wait.DelayFunc
	// kindVanished is true when a list found that a kind is no longer served.
	kindVanished bool
}

func (d *discovery) restartBackoff() {
	d.delays = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: 30 * time.Second}.DelayFunc()
	d.delay = d.delays()
}

func (d *discovery) nextAt() time.Time { return d.lastAt.Add(d.delay) }

func (e *engine) discover(ctx context.Context) error {
	err := e.cluster.Discover(ctx)
	if err == nil {
		e.discovery.lastAt = e.Clock.Now()
	}
	return err
}

// bind returns the desired objects, and when to repeat the discovery for their sake, or zero.
func (e *engine) bind(ctx context.Context, namespace string) (*manifest.Desired, time.Time, error) {
	desired := e.desiredIn(namespace)
	if rebind, err := e.readKey(ctx, desired.NeedsKey()); err != nil {
		return nil, time.Time{}, err
	} else if rebind {
		desired = e.desiredIn(namespace)
	}
	if desired.Directory != e.directory {
		e.directory = desired.Directory
		e.discovery.restartBackoff()
		e.failures.RetryNow()
	}
	if !e.discovery.kindVanished && !plan.NeedsDiscovery(desired, e.cluster.Ledger().Ledger, e.cluster.Served()) {
		return desired, time.Time{}, nil
	}
	if !e.Clock.Now().Before(e.discovery.nextAt()) {
		if err := e.discover(ctx); err != nil {
			return nil, time.Time{}, err
		}
		e.discovery.delay = e.discovery.delays()
	}
	return e.files.Desired(e.cluster.Served()), e.discovery.nextAt(), nil
}

func (e *engine) awaitDefinitions(ctx context.Context, written []*model.Action) {
	entries := e.files.Desired(e.cluster.Served()).WithHooks()
	e.cluster.AwaitDefinitions(ctx, written, slices.DeleteFunc(slices.Clone(entries), func(entry *manifest.Entry) bool { return !entry.Unserved }))
	e.discovery.lastAt = e.Clock.Now()
	e.discovery.restartBackoff()
}
