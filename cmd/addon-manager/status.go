package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/admin"
	"github.com/addonmanager/addon-manager/internal/plan/masters"
	"github.com/addonmanager/addon-manager/pkg/report"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show who leads, and what the last run or sync published",
		Example: `  addon-manager status
  addon-manager status --set mine --watch

  # In a script: exit 1 unless all is well
  addon-manager status --check`,
		Args: setByFlagOnly,
	}
	watch := command.Flags().BoolP("watch", "w", false, "Print the status again whenever it changes")
	check := command.Flags().Bool("check", false, "Exit 1 unless someone leads, the masters agree, and every addon is healthy in one version, with nothing failed or held")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *watch && *check {
			return usagef("--check and --watch cannot be used together")
		}
		client, err := a.client()
		if err != nil {
			return err
		}
		ctx := command.Context()
		reader, err := admin.OpenStatus(ctx, client, a.address(a.set))
		if err != nil {
			return err
		}
		if *watch {
			return a.watchStatus(ctx, reader)
		}
		status, err := reader.Read(ctx)
		if err != nil {
			return err
		}
		if a.wantsJSON() {
			err = printJSON(status)
		} else {
			printerFor(os.Stdout).Status(status, time.Now())
		}
		if faults := masters.Check(status, time.Now()); *check && len(faults) > 0 {
			return errors.Join(err, fmt.Errorf("the check fails: %s", strings.Join(faults, "; ")))
		}
		return err
	}
	return command
}

func (a *app) watchStatus(ctx context.Context, reader admin.StatusReader) error {
	out := printerFor(os.Stdout)
	return reader.Watch(ctx, func(status report.Report) error {
		if a.wantsJSON() {
			return printJSONLine(os.Stdout, status)
		}
		out.Status(status, time.Now())
		out.Text("")
		return nil
	})
}
