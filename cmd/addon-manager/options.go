package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/pkg/reconcile"
)

const defaultAdmissionControls = "/etc/kubernetes/admission-controls"

// settings turns flags and kube-addon-manager's variables into options. A flag wins over a
// variable, and an empty variable is unset.
type settings struct {
	reconcile.Options
	command *cobra.Command
	limit   string
	warned  bool
}

// newFileSettings adds the flags that decide what the directory holds.
func newFileSettings(command *cobra.Command) *settings {
	s := &settings{Options: reconcile.DefaultOptions(), command: command}
	s.limit = strconv.Itoa(s.Prune.LimitPercent) + "%"
	command.Args = cobra.MaximumNArgs(1)
	command.Flags().StringArrayVar(&s.VariablesFiles, "vars", nil, "A YAML file of variables, which overrides the directory's .vars.yaml; repeatable, and later ones win")
	return s
}

// newSettings also adds the flags that decide what is pruned.
func newSettings(command *cobra.Command) *settings {
	s := newFileSettings(command)
	flags, prune := command.Flags(), &s.Prune
	flags.BoolVar(&prune.Enabled, "prune", prune.Enabled, "Delete stale objects; false also turns off handovers and recreates")
	flags.StringSliceVar(&prune.Whitelist, "prune-whitelist", prune.Whitelist, "The kinds to prune: Kind, Kind.group, group/version/Kind, upstream or all")
	flags.StringVar(&s.limit, "prune-limit", s.limit, "Hold a deletion of more than this share of the set; 100% lifts the limit")
	flags.BoolVar(&prune.AllowEmpty, "allow-empty", false, "Prune even when the directory names no object")
	return s
}

// withCluster adds the flags of the commands that compare with a cluster.
func (s *settings) withCluster() *settings {
	flags := s.command.Flags()
	flags.DurationVar(&s.Prune.Grace, "prune-grace", s.Prune.Grace, "How long nothing else may have held a stale object before it is pruned")
	flags.BoolVar(&s.Prune.Inherited, "prune-inherited", s.Prune.Inherited, "In the default set, also prune labelled objects that older installers left")
	flags.BoolVar(&s.Adopt, "adopt", false, "Let a named set change objects that it did not create")
	flags.BoolVar(&s.AllowOlder, "allow-older", false, "Apply a directory whose .revision is lower than the cluster's")
	flags.StringVar((*string)(&s.Rollout), "rollout", string(s.Rollout), "parallel, or serial: one addon at a time, stopping at the first that fails")
	flags.BoolVar(&s.Rollback, "rollback", false, "Put an addon's last healthy version back when a change does not become healthy")
	flags.DurationVar(&s.HealthTimeout, "health-timeout", s.HealthTimeout, "How long to wait with neither health nor progress, before sync gives up or a change is rolled back")
	flags.StringVar(&s.AdmissionControls, "admission-controls", defaultAdmissionControls, "A directory that is applied first and never pruned, if it exists; a named set has none unless given")
	flags.IntVar(&s.Concurrency, "concurrency", s.Concurrency, "The most requests in flight")
	offer(s.command, "rollout", string(reconcile.RolloutParallel), string(reconcile.RolloutSerial))
	return s
}

func (s *settings) given(flag string) bool { return s.command.Flags().Changed(flag) }

func (s *settings) resolve(a *app, args []string) (reconcile.Options, error) {
	o := s.Options
	o.Set, o.StateNamespace, o.Namespace, o.Logger = a.set, a.stateNamespace, a.namespace(), a.log
	o.KeepNamespace = *a.connection.Namespace == ""
	o.Directory, o.Hostname = cmp.Or(os.Getenv("ADDON_PATH"), o.Directory), os.Getenv("HOSTNAME")
	if len(args) > 0 {
		o.Directory, o.GuardDefaultSet = args[0], !s.given("set")
	}
	if o.Set != object.DefaultSet && !s.given("admission-controls") {
		o.AdmissionControls = ""
	}
	percent, isPercent := strings.CutSuffix(s.limit, "%")
	var err error
	if o.Prune.LimitPercent, err = strconv.Atoi(percent); err != nil || !isPercent {
		return o, usagef("--prune-limit must be a whole percentage such as 50%%, not %q", s.limit)
	}
	if s.given("prune-whitelist") {
		o.Prune.Whitelist = strings.Fields(strings.Join(o.Prune.Whitelist, " "))
	} else if inherited := whitelistFromVariables(); len(inherited) > 0 {
		o.Prune.Whitelist = inherited
	}
	s.warnOfOverrides(a.log)
	if err := s.takeDaemonVariables(&o); err != nil {
		return o, err
	}
	if err := o.Validate(); err != nil {
		return o, usageError{err}
	}
	return o, nil
}

// warnOfOverrides speaks once, since a variable that is ignored may be what spared an object.
func (s *settings) warnOfOverrides(log *slog.Logger) {
	if s.warned {
		return
	}
	s.warned = true
	for _, pair := range [][2]string{
		{"prune-whitelist", "KUBECTL_PRUNE_WHITELIST_OVERRIDE"}, {"prune-whitelist", "KUBECTL_EXTRA_PRUNE_WHITELIST"},
		{"resync", "TEST_ADDON_CHECK_INTERVAL_SEC"}, {"leader-elect", "ADDON_MANAGER_LEADER_ELECTION"},
	} {
		if flag, variable := pair[0], pair[1]; s.given(flag) && os.Getenv(variable) != "" && os.Getenv(variable) != "true" {
			log.Warn("a variable is ignored", "reason", fmt.Sprintf("--%s overrides %s=%s", flag, variable, os.Getenv(variable)))
		}
	}
}

func whitelistFromVariables() []string {
	override, extra := strings.Fields(os.Getenv("KUBECTL_PRUNE_WHITELIST_OVERRIDE")), strings.Fields(os.Getenv("KUBECTL_EXTRA_PRUNE_WHITELIST"))
	if len(override) == 0 && len(extra) > 0 {
		override = []string{"upstream"}
	}
	return slices.Concat(override, extra)
}

func (s *settings) takeDaemonVariables(o *reconcile.Options) error {
	if s.command.Flags().Lookup("resync") == nil {
		return nil
	}
	if text := os.Getenv("TEST_ADDON_CHECK_INTERVAL_SEC"); text != "" && !s.given("resync") {
		var err error
		if o.Resync, err = time.ParseDuration(text + "s"); err != nil || o.Resync <= 0 || strings.ContainsFunc(text, unicode.IsLetter) {
			return usagef("TEST_ADDON_CHECK_INTERVAL_SEC must be a number of seconds, not %q", text)
		}
	}
	if os.Getenv("ADDON_MANAGER_LEADER_ELECTION") == "false" && !s.given("leader-elect") {
		o.Election = reconcile.ElectionOff
	}
	return nil
}

// reconciler builds one from the command line. adjust may add to the options.
func (s *settings) reconciler(a *app, args []string, adjust func(*reconcile.Options)) (*reconcile.Reconciler, error) {
	options, err := s.resolve(a, args)
	if err != nil {
		return nil, err
	}
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	options.ReloadConfig = a.restConfig
	adjust(&options)
	return reconcile.New(config, options)
}
