package reconcile

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/desired"
	"github.com/addonmanager/addon-manager/internal/desired/manifest"
	"github.com/addonmanager/addon-manager/internal/engine"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// Options configure a Reconciler. Start from [DefaultOptions].
type Options struct {
	// Directory holds the manifests. It may be a link, a .tar.gz of a folder, or one file.
	Directory string
	// FS, if set, is read in place of the disk, so that a program can embed its addons. A relative
	// Directory is then a path inside it; an empty or absolute one, such as the default, means its
	// root. So with "//go:embed all:addons", set Directory to "addons". Without "all:", .revision,
	// .vars.yaml, hidden folders and a chart's _helpers.tpl are left out.
	FS fs.FS
	// AdmissionControls is a path on disk. If it exists, it is applied before the addons and never pruned.
	AdmissionControls string
	// VariablesFiles are YAML files on disk whose variables override those of the directory's
	// .vars.yaml. Later ones win. Run watches them, and the files of the secrets that they name.
	VariablesFiles []string
	// Set names what the directory manages, so that several can share a cluster. The set "default"
	// is for a cluster's own addons. It alone inherits objects from older installers.
	Set string
	// Namespace is given to manifests that name none.
	Namespace string
	// KeepNamespace is for a Namespace that nobody chose, such as that of the current context. It is
	// then used only by a set that has none yet, and a set that has one keeps it.
	KeepNamespace bool
	// StateNamespace holds the ledger, the status and the Lease. If it is empty, that is where the set has
	// its ledger; for a new set, kube-system or, for a user who may not read there, Namespace.
	StateNamespace string

	// GuardDefaultSet is for a directory that a person may have named by mistake. The default set
	// is then refused if another directory manages it, and inherits only objects with a successor.
	GuardDefaultSet bool
	// Adopt lets a named set change objects that it did not create.
	Adopt bool
	// AllowOlder applies a directory whose revision is lower than the cluster's.
	AllowOlder bool

	Prune   PruneOptions
	Rollout Rollout

	// Rollback puts an addon's last healthy version back when a change of it goes HealthTimeout with
	// neither health nor progress. An Addon document's "rollback" overrides it.
	Rollback bool
	// HealthTimeout is how long Sync, or a change that may be rolled back, waits without progress.
	HealthTimeout time.Duration
	// Resync is how often Run reads everything afresh.
	Resync time.Duration
	// Election decides which of several daemons writes.
	Election Election
	// Hostname names this machine in the Lease and the status. If it is empty, it is the system's.
	Hostname string
	// Concurrency is the most requests in flight, watches aside.
	Concurrency int

	// ReloadConfig, if set, is called now and then, so that rotated credentials are picked up.
	// A config that names another server, or has lost its credentials, is not used.
	// Files that the config names are read again in any case.
	ReloadConfig func() (*rest.Config, error)
	// Logger may be nil. Run logs each change and each new problem once. At the debug level,
	// every pass says why it ran and what it decided.
	Logger *slog.Logger
	// OnPass, if set, gets the report of each pass of Run or Sync, with that pass's changes.
	// The loop waits for it.
	OnPass func(report.Report)
}

// PruneOptions decide what is deleted.
type PruneOptions struct {
	// Enabled must be true for anything to be deleted, in handovers and recreates too.
	Enabled bool
	// Whitelist entries are Kind, Kind.group, group/version/Kind, "upstream" or "all".
	Whitelist []string
	// Grace is how long all the other rules must have let an object go, without a break.
	Grace time.Duration
	// LimitPercent is the share of the set's objects that may go at once with no successor.
	LimitPercent int
	// Inherited lets the default set prune what older installers left.
	Inherited bool
	// AllowEmpty prunes even when the directory names no object.
	AllowEmpty bool
}

// Rollout says how many addons change at once.
type Rollout string

// The rollouts.
const (
	// RolloutParallel changes independent addons at once.
	RolloutParallel Rollout = "parallel"
	// RolloutSerial changes one addon at a time, and stops at one that does not become healthy.
	RolloutSerial Rollout = "serial"
)

// Election is a way to choose a leader.
type Election string

// The elections.
const (
	// ElectionLease uses one Lease for each set.
	ElectionLease Election = "lease"
	// ElectionControllerManager leads on the host where kube-controller-manager does.
	ElectionControllerManager Election = "controller-manager"
	// ElectionOff always leads.
	ElectionOff Election = "off"
)

var modes = map[Election]engine.Mode{
	ElectionLease: engine.ByLease, ElectionControllerManager: engine.ByControllerManager, ElectionOff: engine.Always,
}

// Wait says what Sync waits for.
type Wait string

// The waits.
const (
	// WaitHealthy waits until every object is healthy and every grace has ended.
	WaitHealthy Wait = "true"
	// WaitApplied waits for the API server, and until it has accepted every object.
	WaitApplied Wait = "applied"
	// WaitNone makes one pass.
	WaitNone Wait = "false"
)

var goals = map[Wait]engine.Goal{WaitHealthy: engine.AllHealthy, WaitApplied: engine.AllApplied, WaitNone: engine.OnePass}

// DefaultOptions returns the command's defaults.
func DefaultOptions() Options {
	return Options{
		Directory: "/etc/kubernetes/addons", Set: object.DefaultSet, Namespace: "default",
		Prune: PruneOptions{
			Enabled: true, Whitelist: []string{"ReplicationController", "Deployment", "DaemonSet"},
			Grace: time.Minute, LimitPercent: 50, Inherited: true,
		},
		Rollout: RolloutParallel, HealthTimeout: 5 * time.Minute, Resync: 10 * time.Minute,
		Election: ElectionLease, Concurrency: 16,
	}
}

// Validate reports the first option that is wrong. [New] calls it.
func (o Options) Validate() error {
	switch {
	case o.Directory == "" && o.FS == nil:
		return errors.New("the directory must not be empty")
	case slices.Contains(o.VariablesFiles, ""):
		return errors.New("the name of a variables file must not be empty")
	case o.Rollout != RolloutParallel && o.Rollout != RolloutSerial:
		return fmt.Errorf("the rollout %q is not parallel or serial", o.Rollout)
	case o.Election != ElectionLease && o.Election != ElectionControllerManager && o.Election != ElectionOff:
		return fmt.Errorf("the election %q is not lease, controller-manager or off", o.Election)
	case o.Prune.Grace < 0:
		return errors.New("the prune grace must not be negative")
	case o.Prune.LimitPercent < 0 || o.Prune.LimitPercent > 100:
		return errors.New("the prune limit must be from 0% to 100%")
	case o.HealthTimeout <= 0:
		return errors.New("the health timeout must be more than 0")
	case o.Resync <= 0:
		return errors.New("the resync interval must be more than 0")
	case o.Concurrency < 1:
		return errors.New("the concurrency must be at least 1")
	}
	for _, namespace := range []string{o.Namespace, o.StateNamespace} {
		if problems := validation.IsDNS1123Label(namespace); namespace != "" && len(problems) > 0 {
			return fmt.Errorf("the namespace %q is not valid: %s", namespace, strings.Join(problems, "; "))
		}
	}
	return errors.Join(store.CheckSetName(o.Set), manifest.CheckWhitelist(o.Prune.Whitelist))
}

func (o Options) files() desired.Config {
	return desired.Config{FS: o.FS, Directory: o.Directory, AdmissionControls: o.AdmissionControls, Namespace: o.Namespace, Set: o.Set, VariablesFiles: o.VariablesFiles}
}

func (o Options) planOptions() model.Options {
	flags := ""
	if o.Set != object.DefaultSet {
		flags = " --set " + o.Set
	}
	if o.StateNamespace != "" {
		flags += " --state-namespace " + o.StateNamespace
	}
	return model.Options{
		Set: o.Set, Namespace: o.Namespace, KeepNamespace: o.KeepNamespace, Adopt: o.Adopt, Serial: o.Rollout == RolloutSerial, CommandFlags: flags,
		Prune: o.Prune.Enabled, PruneInherited: o.Prune.Inherited, AllowEmpty: o.Prune.AllowEmpty,
		Whitelist: o.Prune.Whitelist, Grace: o.Prune.Grace, LimitPercent: o.Prune.LimitPercent,
		Rollback: o.Rollback, HealthTimeout: o.HealthTimeout,
	}
}
