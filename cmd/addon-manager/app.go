package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"

	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/reconcile"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// app holds what all commands share.
type app struct {
	connection      *genericclioptions.ConfigFlags
	connectionFlags *pflag.FlagSet

	set, stateNamespace                  string
	output, logFormat, logFile, logLevel string

	log *slog.Logger
	// started is true once the command line has been understood.
	started bool
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	a.connection = genericclioptions.NewConfigFlags(false)
	a.connectionFlags = pflag.NewFlagSet("connection", pflag.ContinueOnError)
	a.connection.AddFlags(a.connectionFlags)
	a.connectionFlags.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"kubeconfig", "context", "namespace"}, flag.Name)
	})
	a.connectionFlags.Lookup("namespace").Usage = "The namespace of manifests that name none"

	flags := root.PersistentFlags()
	flags.AddFlagSet(a.connectionFlags)
	flags.StringVar(&a.set, "set", reconcile.DefaultSet, "The set, so that several directories can share a cluster")
	flags.StringVar(&a.stateNamespace, "state-namespace", "", "Where the ledger, status and Lease are (default kube-system)")
	flags.StringVarP(&a.output, "output", "o", "text", "The form of results: text or json")
	flags.StringVar(&a.logFormat, "log-format", "text", "The form of logs: text or json")
	flags.StringVar(&a.logFile, "log-file", "", "Append logs to this file as well as to stderr")
	flags.StringVar(&a.logLevel, "log-level", "info", "The least level to log: error, warn, info, or debug for why each pass ran and what it decided")
	offer(root, "log-level", "debug", "info", "warn", "error")
	offer(root, "output", "text", "json")
	offer(root, "log-format", "text", "json")
	_ = root.RegisterFlagCompletionFunc("set", a.completeSets)
}

func offer(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
}

func (a *app) start(*cobra.Command, []string) error {
	for flag, value := range map[string]string{"--output": a.output, "--log-format": a.logFormat} {
		if value != "text" && value != "json" {
			return fmt.Errorf("%s must be text or json, not %q", flag, value)
		}
	}
	level, known := logLevels[strings.ToLower(a.logLevel)]
	if !known {
		return fmt.Errorf("--log-level must be debug, info, warn or error, not %q", a.logLevel)
	}
	if err := store.CheckSetName(a.set); err != nil {
		return err
	}
	a.started = true
	var out io.Writer = os.Stderr
	if a.logFile != "" {
		file, err := os.OpenFile(a.logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
		if err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
		out = io.MultiWriter(os.Stderr, file)
	}
	a.log = output.NewLogger(out, level, a.logFormat == "json")
	return a.takeKubectlOptions(os.Getenv("KUBECTL_OPTS"))
}

func (a *app) fatal(err error) {
	if a.log != nil && (a.logFormat == "json" || a.logFile != "") {
		a.log.Error("stopped", "reason", err.Error())
		return
	}
	fmt.Fprintln(os.Stderr, text.Printable("addon-manager: "+err.Error()))
}

// takeKubectlOptions sets the connection flags that the command line has not.
func (a *app) takeKubectlOptions(options string) error {
	given := map[string]bool{}
	a.connectionFlags.VisitAll(func(flag *pflag.Flag) { given[flag.Name] = flag.Changed })
	// kubectl has flags, such as -v, that mean nothing here.
	a.connectionFlags.ParseErrorsAllowlist.UnknownFlags = true
	a.connectionFlags.SetOutput(io.Discard)
	err := a.connectionFlags.ParseAll(strings.Fields(options), func(flag *pflag.Flag, value string) error {
		if given[flag.Name] {
			return nil
		}
		return flag.Value.Set(value)
	})
	if err != nil {
		return usagef("KUBECTL_OPTS: %w", err)
	}
	return nil
}

// restConfig reads the kubeconfig afresh at each call.
func (a *app) restConfig() (*rest.Config, error) {
	config, err := a.connection.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	config.UserAgent = "addon-manager/" + version()
	return config, nil
}

func (a *app) namespace() string {
	namespace, _, err := a.connection.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return cmp.Or(*a.connection.Namespace, "default")
	}
	return namespace
}

func (a *app) address(set string) store.Address {
	return store.Address{Set: set, Namespace: a.stateNamespace, Fallback: a.namespace()}
}

func (a *app) client() (*kube.Client, error) {
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	return kube.New(config, a.restConfig, reconcile.DefaultOptions().Concurrency, a.log)
}

func (a *app) wantsJSON() bool { return a.output == "json" }

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func printerFor(file *os.File) output.Printer {
	return output.Printer{Out: file, Color: isTerminal(file) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func printJSON[T any](result T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// printJSONLine is for a stream of results.
func printJSONLine(result report.Report) error { return json.NewEncoder(os.Stdout).Encode(result) }
