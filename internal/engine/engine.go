// Package engine makes passes: read the files and the cluster, plan, carry the plan out, publish.
package engine

import (
	"context"
	"log/slog"
	"time"

	"github.com/addonmanager/addon-manager/internal/cluster/cache"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/observe"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
)

// Config says what an engine manages, and how.
type Config struct {
	plan.Settings
	Files desired.Config
	// StateNamespace is "" for the default.
	StateNamespace string
	Whitelist      []string
	// Guard refuses a default set that another directory manages.
	Guard      bool
	AllowOlder bool
	// GivesWay is true for a daemon that can hand its Lease to a standby.
	GivesWay bool
	// Watch follows the directory and the cluster between passes.
	Watch     bool
	Publisher string

	Client  *kube.Client
	Log     *slog.Logger
	Metrics *output.Metrics
	// MayWrite is asked before each round of writes. Its error ends the pass.
	MayWrite func(context.Context, store.Home) error
	// OneShot is true for a sync, which asks MayWrite even if there is nothing to write.
	OneShot bool
}

// Engine is used by one goroutine. All that it remembers can be found again in the cluster or
// by trying, so a new engine goes on where an old one stopped.
type Engine struct {
	Config
	// wake is filled when another pass may have something to do.
	wake chan struct{}

	files *desired.Loader
	dir   *manifest.Directory

	catalog      *catalog.Catalog
	discoveredAt time.Time
	// rediscoverIn grows while a kind stays unserved.
	rediscoverIn time.Duration
	// kindVanished is true when a list found that a kind is no longer served.
	kindVanished bool

	view      *observe.View
	inspected []*object.Object
	contents  map[object.Key]plan.Contents
	listedAt  time.Time
	unmarked  []string
	memo      *diff.Memo
	memory    memory

	started   bool
	state     state
	announced announced
}

// New makes no request. Close ends what the passes start.
func New(config Config) *Engine {
	e := &Engine{
		Config: config, wake: make(chan struct{}, 1),
		files: desired.NewLoader(config.Files),
		memo:  &diff.Memo{}, memory: newMemory(), contents: map[object.Key]plan.Contents{},
	}
	changed := cache.Signal(e.wake)
	e.view = observe.New(config.Client, config.Set, changed)
	e.state.cache = cache.New(config.Client, cache.Options{Changed: changed})
	if config.Watch {
		e.files.Watch(changed, config.Log)
	}
	return e
}

// Close ends the watches.
func (e *Engine) Close() {
	e.files.Close()
	e.view.Reset()
	e.state.cache.Close()
}

// Resync makes the next pass trust nothing that was cached.
func (e *Engine) Resync() {
	e.view.Reset()
	e.state.cache.Reset()
	e.files.Invalidate()
	e.catalog, e.memo = nil, &diff.Memo{}
	clear(e.contents)
	e.memory.expire(time.Now())
}

// Await returns when a file or an object may have changed, or at the given time.
func (e *Engine) Await(ctx context.Context, until time.Time) {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-e.wake:
	}
}

func (e *Engine) watch(ctx context.Context) {
	if e.Watch {
		e.view.Objects.Watch(ctx)
		e.view.Pods.Watch(ctx)
		e.state.cache.Watch(ctx)
	}
}
