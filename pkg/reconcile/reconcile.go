// Package reconcile keeps a cluster's addons equal to a directory of manifests.
//
// It is the engine of the addon-manager command: options in, and a [report.Report] out.
// [Reconciler.Plan] says what would change, [Reconciler.Sync] converges once,
// and [Reconciler.Run] does so for as long as its context lasts.
package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"

	"github.com/addonmanager/addon-manager/internal/cluster"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/lease"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/render/worker"
	"github.com/addonmanager/addon-manager/internal/engine"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/secret"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotConverged means that something failed or is held. The report says what.
	ErrNotConverged = engine.ErrNotConverged
	// ErrDaemonRunning means that Sync did nothing more because a daemon holds the set's Lease.
	ErrDaemonRunning = lease.ErrHeld
	// ErrOtherDirectory means that [Options.GuardDefaultSet] refused the directory.
	ErrOtherDirectory = plan.ErrOtherDirectory
	// ErrOlderRevision means that the directory would downgrade the cluster.
	ErrOlderRevision = plan.ErrOlderRevision
)

// Reconciler manages one set in one cluster. Call one of Plan, Sync, Run and Monitor at a time.
type Reconciler struct {
	options    Options
	client     *kube.Client
	locator    *store.Locator
	metrics    *output.Metrics
	probes     engine.Probes
	ping       ping
	mask       *secret.Mask
	needsLease atomic.Bool
}

// New checks the options. It makes no request, so the API server need not be up.
func New(config *rest.Config, options Options) (*Reconciler, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	var err error
	onDisk := []*string{&options.AdmissionControls}
	options.VariablesFiles = slices.Clone(options.VariablesFiles)
	for i := range options.VariablesFiles {
		onDisk = append(onDisk, &options.VariablesFiles[i])
	}
	if options.FS == nil {
		onDisk = append(onDisk, &options.Directory)
	}
	for _, path := range onDisk {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return nil, err
			}
		}
	}
	if options.Hostname == "" {
		if options.Hostname, err = os.Hostname(); err != nil {
			return nil, err
		}
	}
	options.Namespace = cmp.Or(options.Namespace, "default")
	mask := &secret.Mask{}
	options.Logger = output.MaskedLogger(cmp.Or(options.Logger, slog.New(slog.DiscardHandler)), mask)
	options.Prune.Whitelist = slices.Clone(options.Prune.Whitelist)
	if options.OnPass == nil {
		options.OnPass = func(report.Report) {}
	}
	client, err := kube.New(config, options.ReloadConfig, options.Concurrency, options.Logger)
	if err != nil {
		return nil, err
	}
	locator := &store.Locator{Address: store.Address{Set: options.Set, Namespace: options.StateNamespace, Fallback: options.Namespace}}
	return &Reconciler{options: options, client: client, locator: locator, metrics: output.NewMetrics(options.Set), mask: mask}, nil
}

func (r *Reconciler) engineConfig(command string) engine.Config {
	o, now := r.options, clock.RealClock{}
	files := o.files()
	files.Mask, files.Log = r.mask, o.Logger
	return engine.Config{
		Options:   o.planOptions(),
		Candidate: plan.Candidate{Directory: o.files().Name(), Guard: o.GuardDefaultSet && o.Set == object.DefaultSet, AllowOlder: o.AllowOlder},
		Publisher: command + " on " + o.Hostname,
		OpenFiles: func() engine.Files { return desired.NewLoader(files) },
		OpenCluster: func(watch bool, changed func(object.Key)) (engine.Cluster, engine.Charts) {
			opened := cluster.New(r.client, r.locator, now, changed)
			return opened, opened.Charts(watch, changed)
		},
		Clock: now, Log: o.Logger, Metrics: r.metrics, Mask: r.mask, OnPass: o.OnPass,
	}
}

// Plan changes nothing, and asks the server by dry runs where it may. Its report lists the changes that Sync would start with, and what
// would then be pruned or held. The error is [ErrNotConverged] if Sync could not succeed.
func (r *Reconciler) Plan(ctx context.Context) (report.Report, error) {
	return engine.Forecast(ctx, r.engineConfig("plan"))
}

// Sync converges once. Its report lists every change that it made, even with an error.
// The error is [ErrNotConverged] when something failed, is held or timed out.
func (r *Reconciler) Sync(ctx context.Context, until Wait) (report.Report, error) {
	goal, known := goals[until]
	if !known {
		return report.Report{}, fmt.Errorf("the wait %q is not true, false or applied", until)
	}
	return engine.Sync(ctx, r.engineConfig("sync"), goal, r.options.HealthTimeout)
}

// Run keeps the cluster equal to the directory until ctx ends, and then returns nil. It acts on
// file events and cluster events, and outlasts bad files and an absent API server. Its only
// error of note is [ErrOtherDirectory].
func (r *Reconciler) Run(ctx context.Context) error {
	o := r.options
	r.needsLease.Store(o.Election != ElectionOff)
	daemon := engine.Daemon{
		Config: r.engineConfig("run"), Resync: o.Resync, Mode: modes[o.Election], Probes: &r.probes,
		Election: cluster.NewElection(r.client, r.locator, o.Hostname, o.Logger),
	}
	daemon.Candidate.Master = o.Hostname + ":" + daemon.Candidate.Directory
	return daemon.Run(ctx)
}

// Monitor is Run without a write: it takes no Lease, and needs only the rights to read. It logs what
// Run would do, and the Changes that OnPass gets are those.
func (r *Reconciler) Monitor(ctx context.Context) error {
	return engine.Monitor(ctx, r.engineConfig("run --dry-run"), r.options.Resync, &r.probes)
}

// IsolateRendering makes charts and kustomizations render in child processes of this program, with limits on
// memory and time, so that a bad one cannot end it. Call it first in main: in such a child it never returns.
// Without it they render in this process, with no limits.
func IsolateRendering() { worker.Main() }
