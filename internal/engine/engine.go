// Package engine is the loop: it reads the files and the cluster, asks the planner, carries the plan
// out and publishes the report. It reaches the server only through Cluster and Election.
package engine

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/desired/render"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/plan/addon"
	"github.com/addonmanager/addon-manager/internal/plan/backoff"
	"github.com/addonmanager/addon-manager/internal/plan/diff"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/internal/stored/applied"
	"github.com/addonmanager/addon-manager/internal/stored/history"
	"github.com/addonmanager/addon-manager/internal/stored/ledger"
	"github.com/addonmanager/addon-manager/internal/stored/memory"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Files is the directory. *desired.Loader documents the methods.
type Files interface {
	Watch(changed func(path string), log *slog.Logger)
	Read()
	Desired(served *catalog.Catalog) *manifest.Desired
	UseNamespace(namespace string)
	UseKey(key string)
	UseInstallations(known map[string]manifest.Installation)
	Connect(ctx context.Context, cluster render.Cluster, wake func())
	Busy() bool
	Digest() manifest.Summary
	Summary() manifest.Summary
	Unsaved() []memory.Update
	Saved(update memory.Update, secret *object.Object, err error)
	Invalidate()
	Close()
}

// Cluster is one set's view of a cluster. Its reads come from a cache, unless they say otherwise.
type Cluster interface {
	// Watch keeps what has been read current, until ctx ends or Reset is called.
	Watch(ctx context.Context)
	// Reset ends the watches, and forgets all that was read.
	Reset()
	// Resync is Reset, but for the watches whose lists grow with the cluster.
	Resync(ctx context.Context)

	// Served returns what the last Discover found, or nil.
	Served() *catalog.Catalog
	Discover(ctx context.Context) error
	// Observe returns the objects in a scope, and what could not be read.
	Observe(ctx context.Context, scope model.Scope) model.Snapshot
	// Fetch reads what these needs lack, and stops following any others. A failed read is retried.
	Fetch(ctx context.Context, needs []model.Need)
	// Facts returns the answers to the needs of the last Fetch, as they are now.
	Facts(ctx context.Context) model.Facts
	// Refresh reads afresh what some deletions rest on.
	Refresh(ctx context.Context, actions []*model.Action) error

	// OpenLedger reads the ledger for a new pass, and reports whether it came straight from the server.
	OpenLedger(ctx context.Context, watch bool) (fresh bool, err error)
	// ReloadLedger asks the server.
	ReloadLedger(ctx context.Context) (changed bool, err error)
	// Ledger returns the ledger as it was last read or saved.
	Ledger() ledger.State
	// SaveLedger reports false when someone else wrote first or the write failed.
	SaveLedger(ctx context.Context, next ledger.Ledger) (saved bool, err error)

	// Execute carries out actions side by side. Its writes show in the next Observe.
	Execute(ctx context.Context, actions []*model.Action) []model.Result
	// DryRun asks side by side what the server would make of some creates and updates.
	DryRun(ctx context.Context, actions []*model.Action) []model.Result
	// AwaitDefinitions returns when the CRDs just written serve these manifests, or will not soon.
	AwaitDefinitions(ctx context.Context, written []*model.Action, unserved []*manifest.Entry)

	Status(ctx context.Context) (report.Report, error)
	WriteStatus(ctx context.Context, status report.Report) error
	RecordEvents(ctx context.Context, events []store.Event) error
	// The histories of the addons are always read from the server. store.Histories documents these.
	LoadHistory(ctx context.Context, id string) (history.History, error)
	AddVersion(ctx context.Context, id string, before history.History, v history.Entry) error
	RemoveVersion(ctx context.Context, h history.History, number int) error
	DeleteHistory(ctx context.Context, id string) error
	// The versions in force. store.Records documents these.
	LoadApplied(ctx context.Context) ([]*object.Object, error)
	SaveApplied(ctx context.Context, stored []applied.Secret, copies []*applied.Copy) ([]applied.Secret, error)

	// DigestKey returns "" if the set has none, unless it may create one.
	DigestKey(ctx context.Context, create bool) (string, error)

	// CheckNoDaemon fails with lease.ErrHeld while a daemon holds the set's Lease.
	CheckNoDaemon(ctx context.Context) error
}

// Config says what an engine manages, and how.
type Config struct {
	Options   model.Options
	Candidate plan.Candidate
	// Publisher names the command and the host in reports.
	Publisher string

	// OpenFiles and OpenCluster are called once for each sync, plan or term as leader.
	OpenFiles   func() Files
	OpenCluster func(watch bool, changed func(object.Key)) (Cluster, Charts)

	Clock   clock.Clock
	Log     *slog.Logger
	Metrics *output.Metrics
	// Mask knows the secrets that the files have read. Every report goes through it.
	Mask *secret.Mask
	// OnPass gets the report of each pass.
	OnPass func(report.Report)

	contact *contact
}

// engine makes passes, for one goroutine. All that it remembers can be found again in the cluster
// or by trying, so a new engine goes on where an old one stopped.
type engine struct {
	Config
	files   Files
	cluster Cluster
	charts  Charts
	// watch is true when the files and the cluster are followed between passes.
	watch bool
	// mayWrite is asked before each round of writes. Its error ends the pass.
	mayWrite func(context.Context) error
	// oneShot is true for a sync.
	oneShot  bool
	triggers *triggers

	failures backoff.Failures
	diffs    *diff.Cache
	// directory is the reading that the last plan was made from.
	directory *manifest.Directory
	// standIn is nil unless the last plan was made without the files, since the set has moved on from them.
	standIn *manifest.Desired
	// unmarked is the last plan's list of the objects that no label finds, stored or not.
	unmarked []string
	unsaved  *unsavedLedger
	// choice is the last plan's. It is zero before the first.
	choice    addon.Choice
	versions  versions
	inForce   inForce
	key       digestKey
	discovery discovery
	published published
}

// newEngine makes no request. close ends what the passes start.
func newEngine(config Config, watch bool) *engine {
	config.contact = cmp.Or(config.contact, &contact{})
	e := &engine{Config: config, files: config.OpenFiles(), watch: watch, triggers: newTriggers(), failures: backoff.Failures{}, diffs: &diff.Cache{}}
	e.cluster, e.charts = config.OpenCluster(watch, func(key object.Key) { e.triggers.add(describeChange(key)) })
	if watch {
		e.files.Watch(func(path string) { e.triggers.add(path + " may have changed") }, config.Log)
	}
	e.triggers.add("start")
	return e
}

func (e *engine) close() {
	e.files.Close()
	e.charts.Reset()
	e.cluster.Reset()
}

// resync makes the next pass read the files and the set's objects afresh.
func (e *engine) resync(ctx context.Context) {
	e.cluster.Resync(ctx)
	e.charts.Reset()
	e.files.Invalidate()
	e.diffs, e.key = &diff.Cache{}, digestKey{}
	e.versions.restored, e.standIn = nil, nil
	e.inForce.loaded = false
	e.failures.Expire(e.Clock.Now())
	e.triggers.add("resync")
}

// await returns when a file or an object may have changed, or at the given time.
func (e *engine) await(ctx context.Context, until time.Time) {
	timer := e.Clock.NewTimer(until.Sub(e.Clock.Now()))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C():
		e.triggers.add("a timer")
	case <-e.triggers.pending:
	}
}

// awaitOrResync waits for a reason to make a pass, and returns the time of the next resync.
func (e *engine) awaitOrResync(ctx context.Context, requeueAt, resyncAt time.Time, interval time.Duration) time.Time {
	e.await(ctx, model.Earliest(requeueAt, resyncAt))
	if e.Clock.Now().Before(resyncAt) {
		return resyncAt
	}
	e.resync(ctx)
	return e.Clock.Now().Add(interval)
}

func (c *Config) sleep(ctx context.Context, duration time.Duration) {
	timer := c.Clock.NewTimer(duration)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C():
	}
}

func (e *engine) startWatches(ctx context.Context) {
	if e.watch {
		e.cluster.Watch(ctx)
	}
}

// passRetries returns the delays after failed passes.
func passRetries() wait.DelayFunc {
	return wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.3, Steps: 10, Cap: 2 * time.Second}.DelayFunc()
}
