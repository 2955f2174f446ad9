package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/pkg/reconcile"
)

// shutdownTimeout ends the daemon even if a read of a dead file system never returns.
const shutdownTimeout = 4 * time.Second

func (a *app) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run [DIR]",
		Short: "Keep the cluster equal to the directory, until stopped",
		Long: `Run the daemon. It acts on file events and cluster events, and outlasts bad files and an
absent API server. DIR defaults to $ADDON_PATH, else /etc/kubernetes/addons.`,
		Example: `  # On a master: the cluster's own addons
  addon-manager run --kubeconfig /etc/kubernetes/admin.conf

  # From a laptop: a set of your own, on the current context
  addon-manager run --set mine ./addons`,
	}
	s := newSettings(command).withCluster()
	flags := command.Flags()
	flags.DurationVar(&s.Resync, "resync", s.Resync, "How often to read everything afresh")
	flags.StringVar((*string)(&s.Election), "leader-elect", string(s.Election), "lease, controller-manager or off")
	listen := flags.String("listen", "", "Serve /healthz, /readyz and /metrics at this address, such as 127.0.0.1:10287")
	offer(command, "leader-elect", string(reconcile.ElectionLease), string(reconcile.ElectionControllerManager), string(reconcile.ElectionOff))

	command.RunE = func(command *cobra.Command, args []string) error {
		var directory string
		reconciler, err := s.reconciler(a, args, func(o *reconcile.Options) {
			directory, o.OnPass = o.Directory, a.afterPass()
		})
		if err != nil {
			return err
		}
		a.announceTarget(directory)
		if *listen != "" {
			listener, err := net.Listen("tcp", *listen)
			if err != nil {
				return fmt.Errorf("--listen: %w", err)
			}
			server := &http.Server{Handler: reconciler.Handler(), ReadHeaderTimeout: 10 * time.Second}
			defer func() { _ = server.Close() }()
			go func() { _ = server.Serve(listener) }()
			a.log.Info("listening", "address", listener.Addr().String())
		}
		return runUntilStopped(command.Context(), reconciler)
	}
	return command
}

// announceTarget says which cluster is about to be changed.
func (a *app) announceTarget(directory string) {
	config, err := a.restConfig()
	if err != nil {
		return
	}
	raw, _ := a.connection.ToRawKubeConfigLoader().RawConfig()
	a.log.Info("managing the cluster", "server", config.Host, "context", cmp.Or(*a.connection.Context, raw.CurrentContext),
		"set", a.set, "directory", directory, "version", version())
}

func runUntilStopped(ctx context.Context, reconciler *reconcile.Reconciler) error {
	done := make(chan error, 1)
	go func() { done <- reconciler.Run(ctx) }()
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
func (a *app) afterPass() func(reconcile.Report) {
	// Go would keep for minutes the memory that a burst of work has used.
	const idleAfter = 2 * time.Second
	shrink := time.AfterFunc(idleAfter, debug.FreeOSMemory)
	var last reconcile.Report
	return func(r reconcile.Report) {
		shrink.Reset(idleAfter)
		if !a.wantsJSON() {
			return
		}
		status := store.Bounded(r)
		if len(r.Changes) > 0 || !store.Same(status, last) {
			_ = printJSONLine(r)
		}
		last = status
	}
}
