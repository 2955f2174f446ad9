package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/admin"
	"github.com/addonmanager/addon-manager/internal/output"
)

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "history [ADDON]",
		Short:             "List the versions of an addon, or of all",
		Example:           "  addon-manager history dns\n  addon-manager history -o json",
		Args:              oneAddonAtMost,
		ValidArgsFunction: a.completeAddons,
		RunE: func(command *cobra.Command, args []string) error {
			set, err := a.openSet(command.Context(), a.set)
			if err != nil {
				return err
			}
			history, err := set.History(command.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			if a.wantsJSON() {
				return printJSON(history)
			}
			printHistory(printerFor(os.Stdout), history)
			return nil
		},
	}
}

func printHistory(out output.Printer, history admin.HistoryResult) {
	rows := [][]string{{"ADDON", "VERSION", "APPLIED", "REVISION", "OUTCOME", "CHANGE"}}
	for _, v := range history.Versions {
		number, applied, change := strconv.Itoa(v.Number), "-", v.Change
		if v.Current {
			number += " (current)"
		}
		if !v.Time.IsZero() {
			applied = v.Time.UTC().Format(time.RFC3339)
		}
		if v.Restores > 0 {
			change = fmt.Sprintf("back to version %d: %s", v.Restores, change)
		}
		if v.Cause != "" {
			change = strings.TrimSpace(change + " (" + v.Cause + ")")
		}
		rows = append(rows, []string{v.Addon, number, applied, cmp.Or(v.Revision, "-"), string(v.Outcome), change})
	}
	out.Table(rows)
	out.Problems("warning", history.Warnings)
}

func (a *app) rollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback ADDON [--to N]",
		Short: "Put an earlier version of an addon back",
		Long: `Put an earlier version of an addon back: by default, its last healthy one. It stays until
the addon's files change, or until "approve ADDON --hold=rollback".`,
		Example: "  addon-manager rollback dns --dry-run\n  addon-manager rollback dns\n  addon-manager rollback dns --to 3",
	}
	to := command.Flags().Int("to", 0, "The version, as history numbers it (default the last healthy one)")
	command.PreRunE = func(command *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return usagef("name the addon")
		case command.Flags().Changed("to") && *to < 1:
			return usagef("--to must be a version from history, and those start at 1")
		}
		return nil
	}
	return a.operatorCommand(command, func(ctx context.Context, set *admin.Set, addon string) (admin.Result, error) {
		return set.Rollback(ctx, addon, *to)
	})
}
