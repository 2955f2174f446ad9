package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/pkg/reconcile"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// shutdownTimeout ends the daemon even if a read of a dead file system never returns.
const shutdownTimeout = 4 * time.Second

// daemonAnnotation marks the commands that run until they are stopped.
const daemonAnnotation = "daemon"

func (a *app) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [DIR]",
		Short: "Keep the cluster equal to the directory, until stopped",
		Long: `Run the daemon. It acts on file events and cluster events, and outlasts bad files and an
absent API server. DIR defaults to $ADDON_PATH, else /etc/kubernetes/addons.`,
		Example: `  # On a master: the cluster's own addons
  addon-manager run --kubeconfig /etc/kubernetes/admin.conf

  # From a laptop: a set of your own, on the current context
  addon-manager run --set mine ./addons

  # Only watch, and log what it would do
  addon-manager run --dry-run`,
		Annotations: map[string]string{daemonAnnotation: "true"},
	}
	s := newSettings(command).withCluster()
	flags := command.Flags()
	flags.DurationVar(&s.Resync, "resync", s.Resync, "How often to read everything afresh")
	flags.StringVar((*string)(&s.Election), "leader-elect", string(s.Election), "lease, controller-manager or off")
	listen := flags.String("listen", "", "Serve /healthz, /readyz and /metrics at this address, such as 127.0.0.1:10287")
	dryRun := flags.Bool("dry-run", false, "Log what would be done; write nothing, and take no Lease")
	offer(command, "leader-elect", string(reconcile.ElectionLease), string(reconcile.ElectionControllerManager), string(reconcile.ElectionOff))

	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		// A wrong flag must not wait for the kubeconfig.
		if _, err := s.resolve(a, args); err != nil {
			return err
		}
		var handler atomic.Pointer[http.Handler]
		if *listen != "" {
			server, err := a.serve(*listen, &handler)
			if err != nil {
				return err
			}
			defer func() { _ = server.Close() }()
		}
		if a.awaitKubeconfig(ctx) != nil {
			return nil
		}
		var directory string
		reconciler, err := s.reconciler(a, args, func(o *reconcile.Options) {
			directory, o.OnPass = o.Directory, a.afterPass(*dryRun)
		})
		if err != nil {
			return err
		}
		handler.Store(new(reconciler.Handler()))
		if *dryRun {
			a.announceTarget("watching the cluster, and writing nothing", directory)
			return runUntilStopped(ctx, reconciler.Monitor)
		}
		a.announceTarget("managing the cluster", directory)
		return runUntilStopped(ctx, reconciler.Run)
	}
	return command
}

// serve answers at once, so that a daemon that waits for its kubeconfig is alive but not ready.
func (a *app) serve(address string, handler *atomic.Pointer[http.Handler]) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	server := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch current := handler.Load(); {
		case current != nil:
			(*current).ServeHTTP(w, r)
		case r.URL.Path == "/healthz":
			_, _ = fmt.Fprintln(w, "ok")
		default:
			http.Error(w, "waiting for the kubeconfig", http.StatusServiceUnavailable)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	a.log.Info("listening", "address", listener.Addr().String())
	return server, nil
}

// announceTarget says which cluster it is about.
func (a *app) announceTarget(message, directory string) {
	if config, err := a.restConfig(); err == nil {
		a.log.Info(message, "server", config.Host, "context", *a.connection.Context, "set", a.set, "directory", directory, "version", version())
	}
}

func runUntilStopped(ctx context.Context, run func(context.Context) error) error {
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-time.After(shutdownTimeout):
	}
	return nil
}

// afterPass prints each new report if JSON is wanted, and keeps the idle process small.
func (a *app) afterPass(dryRun bool) func(report.Report) {
	// Go would keep for minutes the memory that a burst of work has used.
	const idleAfter = 2 * time.Second
	shrink := time.AfterFunc(idleAfter, debug.FreeOSMemory)
	var last report.Report
	var lastChanges []report.Change
	return func(r report.Report) {
		shrink.Reset(idleAfter)
		if !a.wantsJSON() {
			return
		}
		status := store.Bounded(r)
		// A dry run's changes stay the same from pass to pass.
		if dryRun && !slices.Equal(r.Changes, lastChanges) || !dryRun && len(r.Changes) > 0 || !store.Same(status, last) {
			_ = printJSONLine(a.stdout, r)
		}
		last, lastChanges = status, r.Changes
	}
}
