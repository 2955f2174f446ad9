// Package reconcile keeps a cluster's addons equal to a directory of manifests.
//
// It is the engine of the addon-manager command, and the module's only public API: options
// in, reports out. [Reconciler.Plan] says what would change, [Reconciler.Sync] converges once,
// and [Reconciler.Run] does so for as long as its context lasts.
package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/engine"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// The parts of a report. Their JSON form is that of the command's -o json.
type (
	// Report describes a set after a pass, a sync or a plan.
	Report = report.Report
	// Addon sums up one top-level file or folder.
	Addon = report.Addon
	// Change is one write and its reason.
	Change = report.Change
	// Problem is a failure or a warning.
	Problem = report.Problem
	// Stale is a live object that the set owns and no manifest names.
	Stale = report.Stale
	// Pause is a paused set, addon or object.
	Pause = report.Pause
	// Waiting is something that Sync waits for.
	Waiting = report.Wait
	// Object identifies a Kubernetes object.
	Object = report.Object
	// PruneSettings are the prune options as a report states them.
	PruneSettings = report.PruneSettings
	// State is Healthy, Skipped, Unhealthy, Waiting, Failed, Paused or Released.
	State = report.State
	// Verb is create, update, repair, recreate, handover, roll or prune.
	Verb = report.Verb
)

// Errors to test for with [errors.Is].
var (
	// ErrNotConverged means that something failed or is held. The report says what.
	ErrNotConverged = errors.New("not converged")
	// ErrDaemonRunning means that Sync did nothing more because a daemon holds the set's Lease.
	ErrDaemonRunning = errors.New("a daemon is running")
	// ErrOtherDirectory means that [Options.GuardDefaultSet] refused the directory.
	ErrOtherDirectory = engine.ErrOtherDirectory
	// ErrOlderRevision means that the directory would downgrade the cluster.
	ErrOlderRevision = engine.ErrOlderRevision
)

// Reconciler manages one set in one cluster. Call one of Plan, Sync and Run at a time.
type Reconciler struct {
	options Options
	client  *kube.Client
	metrics *output.Metrics
	probes  probes
}

// New checks the options. It makes no request, so the API server need not be up.
func New(config *rest.Config, options Options) (*Reconciler, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	var err error
	for _, path := range []*string{&options.Directory, &options.AdmissionControls} {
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
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.Prune.Whitelist = slices.Clone(options.Prune.Whitelist)
	if options.OnPass == nil {
		options.OnPass = func(Report) {}
	}
	client, err := kube.New(config, options.ReloadConfig, options.Concurrency, options.Logger)
	if err != nil {
		return nil, err
	}
	return &Reconciler{options: options, client: client, metrics: output.NewMetrics(options.Set)}, nil
}

func (r *Reconciler) engineConfig(command string) engine.Config {
	o := r.options
	flags := ""
	if o.Set != DefaultSet {
		flags = " --set " + o.Set
	}
	if o.StateNamespace != "" {
		flags += " --state-namespace " + o.StateNamespace
	}
	return engine.Config{
		Settings: plan.Settings{
			Set: o.Set, Adopt: o.Adopt, Serial: o.Rollout == RolloutSerial, Causes: true, CommandFlags: flags,
			Prune: o.Prune.Enabled, PruneInherited: o.Prune.Inherited, AllowEmpty: o.Prune.AllowEmpty,
			Grace: o.Prune.Grace, LimitPercent: o.Prune.LimitPercent,
		},
		Files: o.files(), StateNamespace: o.StateNamespace,
		Whitelist: o.Prune.Whitelist, Guard: o.GuardDefaultSet && o.Set == DefaultSet, AllowOlder: o.AllowOlder,
		Publisher: command + " on " + o.Hostname, Client: r.client, Log: o.Logger, Metrics: r.metrics,
	}
}

// Plan changes nothing. Its report lists the changes that Sync would start with, and what
// would then be pruned or held. The error is [ErrNotConverged] if Sync could not succeed.
func (r *Reconciler) Plan(ctx context.Context) (Report, error) {
	e := engine.New(r.engineConfig("plan"))
	defer e.Close()
	p, err := e.Forecast(ctx)
	if err != nil {
		return Report{}, explain(err)
	}
	// A hold for health may well end with the changes.
	lasting := len(p.Report.Changes) == 0 ||
		slices.ContainsFunc(p.Report.Stale, func(s Stale) bool { return s.Rule == report.RuleComplete || s.Rule == report.RuleMassDeletion })
	return p.Report, verdict(p.Report, p.Held && lasting)
}

func verdict(outcome Report, held bool) error {
	switch {
	case len(outcome.Failures) > 0:
		return fmt.Errorf("%w: %s", ErrNotConverged, text.Count(len(outcome.Failures), "failure"))
	case held:
		return fmt.Errorf("%w: a change or a deletion is held", ErrNotConverged)
	}
	return nil
}

// explain says of a failure to connect that it is one.
func explain(err error) error {
	if kube.Unreachable(err) {
		return fmt.Errorf("cannot reach the API server: %w", kube.UnwrapURLError(err))
	}
	return err
}
