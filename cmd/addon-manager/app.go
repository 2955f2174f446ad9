package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// app holds what all commands share.
type app struct {
	connection      *genericclioptions.ConfigFlags
	connectionFlags *pflag.FlagSet
	contextIsPinned bool

	set, stateNamespace                  string
	output, logFormat, logFile, logLevel string

	log *slog.Logger
	// A daemon's stdout and stderr are queues, so that no reader can stop it.
	stdout, stderr io.Writer
	queues         []*output.Queue
	// started is true once the command line has been understood.
	started bool
}

func (a *app) addGlobalFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	a.addConnectionFlags(flags)
	flags.StringVar(&a.set, "set", object.DefaultSet, "The set, so that several directories can share a cluster")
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

func (a *app) start(command *cobra.Command, _ []string) error {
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
	isDaemon := command.Annotations[daemonAnnotation] != ""
	if isDaemon || command.Name() == "sync" {
		// Otherwise a closed pipe would end it in mid-change.
		signal.Ignore(syscall.SIGPIPE)
	}
	stream := func(name string, file *os.File) io.Writer {
		if !isDaemon {
			return file
		}
		queue := output.NewQueue(file, func(dropped int) {
			a.log.Warn("output was not read in time", "reason", text.Count(dropped, "line")+" dropped", "stream", name)
		})
		a.queues = append(a.queues, queue)
		return queue
	}
	a.stdout, a.stderr = stream("stdout", os.Stdout), stream("stderr", os.Stderr)
	out := a.stderr
	if a.logFile != "" {
		file, err := os.OpenFile(a.logFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
		if err != nil {
			return fmt.Errorf("--log-file: %w", err)
		}
		out = io.MultiWriter(stream(a.logFile, file), a.stderr)
	}
	a.log = output.NewLogger(out, level, a.logFormat == "json")
	return a.takeKubectlOptions(os.Getenv("KUBECTL_OPTS"))
}

func (a *app) fatal(err error) {
	if a.log != nil && (a.logFormat == "json" || a.logFile != "") {
		a.log.Error("stopped", "reason", err.Error())
		return
	}
	_, _ = fmt.Fprintln(a.stderr, text.Printable("addon-manager: "+err.Error()))
}

// flush gives the last lines a moment to be read.
func (a *app) flush() {
	deadline := time.Now().Add(time.Second / 2)
	for _, queue := range a.queues {
		queue.Flush(deadline)
	}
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
func printJSONLine(out io.Writer, result report.Report) error {
	return json.NewEncoder(out).Encode(result)
}
