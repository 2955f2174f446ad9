package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/admin"
	"github.com/addonmanager/addon-manager/internal/cluster/kube"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/plan"
	"github.com/addonmanager/addon-manager/pkg/report"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show what the last run or sync published",
		Example: `  addon-manager status
  addon-manager status --set mine --watch`,
		Args: cobra.NoArgs,
	}
	watch := command.Flags().BoolP("watch", "w", false, "Print the status again whenever it changes")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx := command.Context()
		client, err := a.client()
		if err != nil {
			return err
		}
		home, stored, err := store.Locate(ctx, client, a.address(a.set))
		if err != nil {
			return err
		}
		status, err := store.ReadStatus(ctx, client, home)
		switch {
		case errors.Is(err, store.ErrNoStatus):
			return fmt.Errorf("%w: %w", err, admin.UnknownSet(ctx, client, home))
		case err != nil:
			return err
		case *watch:
			return a.watchStatus(ctx, client, home)
		case stored.ConfigMap != nil && stored.Unreadable == nil:
			// With no daemon running, a pause or a resume has not been published yet.
			annotated := slices.DeleteFunc(status.Pauses, func(pause report.Pause) bool { return pause.Object.Name == "" })
			status.Pauses = append(plan.Pauses(stored.Ledger), annotated...)
		}
		if a.wantsJSON() {
			return printJSON(status)
		}
		printerFor(os.Stdout).Status(status, time.Now())
		return nil
	}
	return command
}

func (a *app) watchStatus(ctx context.Context, client *kube.Client, home store.Home) error {
	out := printerFor(os.Stdout)
	return store.WatchStatus(ctx, client, home, func(status report.Report) error {
		if a.wantsJSON() {
			return printJSONLine(status)
		}
		out.Status(status, time.Now())
		out.Text("")
		return nil
	})
}
