package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/pkg/reconcile"
	"github.com/addonmanager/addon-manager/pkg/report"
)

func (a *app) syncCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "sync [DIR]",
		Short: "Converge once: apply, wait for health and the grace, prune, exit",
		Example: `  addon-manager sync --set mine ./addons

  # In a boot script: wait for the API server, but not for pods
  addon-manager sync --wait=applied`,
	}
	s := newSettings(command).withCluster()
	flags := command.Flags()
	wait := flags.String("wait", string(reconcile.WaitHealthy), "true; false for one pass; applied to wait until all is accepted, healthy or not")
	flags.Lookup("wait").NoOptDefVal = string(reconcile.WaitHealthy)
	waits := []string{string(reconcile.WaitHealthy), string(reconcile.WaitNone), string(reconcile.WaitApplied)}
	offer(command, "wait", waits...)

	command.RunE = func(command *cobra.Command, args []string) error {
		if !slices.Contains(waits, *wait) {
			return usagef("--wait must be true, false or applied, not %q", *wait)
		}
		if flags.Changed("wait") && len(args) > 0 && slices.Contains(waits, args[0]) {
			return usagef("write --wait=%s, with the equals sign", args[0])
		}
		if *wait == string(reconcile.WaitApplied) {
			ctx, cancel := context.WithTimeout(command.Context(), s.HealthTimeout)
			defer cancel()
			_, err := s.resolve(a, args)
			if err == nil {
				err = a.awaitKubeconfig(ctx)
			}
			if err != nil {
				return err
			}
		}
		out := printerFor(os.Stdout)
		progress := a.startProgress()
		defer progress.stop()
		reconciler, err := s.reconciler(a, args, func(o *reconcile.Options) {
			o.OnPass = func(r report.Report) {
				progress.show(r.Waiting, func() {
					if !a.wantsJSON() {
						out.Changes(r.Changes)
					}
				})
			}
		})
		if err != nil {
			return err
		}
		outcome, err := reconciler.Sync(command.Context(), reconcile.Wait(*wait))
		progress.stop()
		return a.conclude(outcome, err, "Sync: ")
	}
	return command
}

// conclude prints the end of a sync or a plan, and returns its error.
func (a *app) conclude(outcome report.Report, err error, heading string) error {
	finished := err == nil || errors.Is(err, reconcile.ErrNotConverged)
	if a.wantsJSON() {
		if !finished {
			changes := outcome.Changes
			outcome = report.New(a.set)
			outcome.Changes, outcome.Failures = append(outcome.Changes, changes...), []report.Problem{{Message: err.Error()}}
		}
		return errors.Join(printJSON(outcome), err)
	}
	if out := printerFor(os.Stdout); finished {
		out.Findings(outcome, time.Now())
		out.Text(heading + output.Summary(outcome) + ".")
	}
	return err
}

func (a *app) planCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "plan [DIR]",
		Short: "Print what sync would do and why, with a diff; change nothing",
		Example: `  addon-manager plan --set mine ./addons
  addon-manager plan --summary

  # Exit 3 if the cluster differs from the directory
  addon-manager plan --exit-code -o json`,
	}
	s := newSettings(command).withCluster()
	exitCode := command.Flags().Bool("exit-code", false, "Exit 3 when there are changes")
	summary := command.Flags().Bool("summary", false, "Print a line for each addon, and no diffs")
	command.RunE = func(command *cobra.Command, args []string) error {
		reconciler, err := s.reconciler(a, args, func(*reconcile.Options) {})
		if err != nil {
			return err
		}
		forecast, err := reconciler.Plan(command.Context())
		switch {
		case *summary && a.wantsJSON():
			for i := range forecast.Changes {
				forecast.Changes[i].Diff = ""
			}
		case *summary:
			printerFor(os.Stdout).ChangesByAddon(forecast)
		case !a.wantsJSON():
			printerFor(os.Stdout).Changes(forecast.Changes)
		}
		later := slices.ContainsFunc(forecast.Stale, func(s report.Stale) bool { return s.Command != "" && s.Rule >= report.RuleGrace }) ||
			slices.ContainsFunc(forecast.Addons, func(a report.Addon) bool { return a.State == report.Waiting })
		if err = a.conclude(forecast, err, "Plan: "); err == nil && *exitCode && (later || len(forecast.Changes) > 0) {
			return errChanges
		}
		return err
	}
	return command
}
