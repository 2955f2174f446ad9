// Command addon-manager keeps a Kubernetes cluster's addons equal to a directory of manifests.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	_ "github.com/addonmanager/addon-manager/cmd/addon-manager/untranslated"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/reconcile"
)

// The exit codes.
const (
	exitDone    = 0
	exitFailed  = 1
	exitUsage   = 2
	exitChanges = 3
)

// usageError is a mistake in the command line or the environment.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errChanges is plan --exit-code's way to say that there are changes.
var errChanges = errors.New("there are changes")

func main() {
	reconcile.IsolateRendering()
	// What client-go logs, it also returns as errors, which we report once and without secrets.
	klog.SetLogger(logr.Discard())
	// Helm's notes go to the default loggers, and quote values.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	boundGarbage()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:]))
}

func execute(ctx context.Context, args []string) int {
	app := &app{stdout: os.Stdout, stderr: os.Stderr}
	defer app.flush()
	root := app.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, errChanges):
		return exitChanges
	case !app.started || errors.As(err, new(usageError)):
		for line := range strings.Lines("addon-manager: " + err.Error()) {
			_, _ = fmt.Fprintln(os.Stderr, text.Printable(strings.Trim(line, "\t\n")))
		}
		_, _ = fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
		return exitUsage
	}
	app.fatal(kube.Explain(err))
	return exitFailed
}

func (a *app) rootCommand() *cobra.Command {
	root := a.runCommand()
	root.Use = "addon-manager"
	root.Short = "Keep a cluster's addons equal to a directory of manifests"
	root.Long = `addon-manager keeps a Kubernetes cluster's addons equal to a directory of manifests.
It applies what the directory names, and prunes what it no longer names, once the
successors work. With no command, it does what "run" does.`
	root.Example = `  addon-manager validate ./addons
  addon-manager plan --set mine ./addons
  addon-manager sync --set mine ./addons
  addon-manager status --set mine`
	// Without a rule of our own, cobra takes a word for a misspelt command and suggests one.
	root.Args, root.ValidArgsFunction = nil, nil
	root.Version = version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentPreRunE = a.start
	a.addGlobalFlags(root)
	root.AddCommand(
		a.runCommand(), a.syncCommand(), a.planCommand(), a.statusCommand(), a.validateCommand(), a.renderCommand(),
		a.historyCommand(), a.rollbackCommand(), a.pauseCommand(), a.resumeCommand(), a.approveCommand(), a.releaseCommand(), a.deleteCommand(),
		a.versionCommand(),
	)
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "{{if .HasHelpSubCommands}}", connectionHelp+"{{if .HasHelpSubCommands}}", 1))
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		if command.Name() == "completion" {
			command.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
		}
	}
	return root
}

const connectionHelp = `

kubectl's other connection flags work too, such as --server, --token, --as and --request-timeout.`
