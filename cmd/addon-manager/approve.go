package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/admin"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/plan/hold"
	"github.com/addonmanager/addon-manager/pkg/report"
)

func (a *app) approveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "approve [ADDON]",
		Short: "Lift a hold, once",
		Long: `Lift what now holds an addon, or the whole set. status prints the narrowest command beside each hold.
With no --hold, it lifts order, grace, successor and mass, and coverage for a stale DaemonSet.`,
		Example: `  addon-manager approve dns --hold=order
  addon-manager approve dns --hold=successor --object Deployment/kube-system/kube-dns

  # Remove what is left of an addon whose files are gone
  addon-manager approve cert-manager --hold=left-behind --dry-run

  # Replace the certificates that a chart generated
  addon-manager approve webhook --hold=certificate

  # End a rollback, and try the files' version again
  addon-manager approve dns --hold=rollback

  # Let a leader apply its files, though the set has moved on from them
  addon-manager approve --hold=outdated`,
	}
	var known []string
	for _, kind := range report.HoldKinds() {
		known = append(known, string(kind))
	}
	holds := command.Flags().StringSlice("hold", nil, "Lift only these: "+strings.Join(known, ", "))
	objects := command.Flags().StringSlice("object", nil, "Only for this object: Kind/namespace/name, or Kind/name")
	offer(command, "hold", known...)

	var approval hold.Approval
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		// An unset shell variable must not come to mean everything.
		for flag, values := range map[string][]string{"hold": *holds, "object": *objects} {
			if command.Flags().Changed(flag) && len(values) == 0 {
				return usagef("--%s is empty", flag)
			}
		}
		for _, kind := range *holds {
			if !slices.Contains(known, kind) {
				return usagef("--hold must be one of %s, not %q", strings.Join(known, ", "), kind)
			}
			approval.Holds = append(approval.Holds, report.HoldKind(kind))
		}
		for _, written := range *objects {
			name, valid := object.ParseName(written)
			if !valid {
				return usagef("--object must be Kind/namespace/name or Kind/name, not %q", written)
			}
			approval.Objects = append(approval.Objects, name)
		}
		return nil
	}
	return a.operatorCommand(command, func(ctx context.Context, set *admin.Set, addon string) (admin.Result, error) {
		approval.Addon = addon
		return set.Approve(ctx, approval)
	})
}
