package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/admin"
	"github.com/addonmanager/addon-manager/internal/cluster/store"
	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/pkg/report"
)

// action is a command on a set. addon is "" when none was named.
type action func(ctx context.Context, set *admin.Set, addon string) (admin.Result, error)

func (a *app) openSet(ctx context.Context, name string) (*admin.Set, error) {
	client, err := a.client()
	if err != nil {
		return nil, err
	}
	return admin.Open(ctx, client, a.address(name))
}

func setByFlagOnly(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("%s takes no argument, and works on a whole set: name the set with --set", command.Name())
	}
	return nil
}

func oneAddonAtMost(command *cobra.Command, args []string) error {
	// An unset shell variable must not come to mean the whole set.
	if len(args) > 0 && args[0] == "" {
		return usagef("the addon's name is empty")
	}
	return cobra.MaximumNArgs(1)(command, args)
}

func (a *app) operatorCommand(command *cobra.Command, act action) *cobra.Command {
	if command.Args == nil {
		command.Args, command.ValidArgsFunction = oneAddonAtMost, a.completeAddons
	}
	dryRun := command.Flags().Bool("dry-run", false, "Say what would happen, and change nothing")
	command.RunE = func(command *cobra.Command, args []string) error {
		set, err := a.openSet(command.Context(), a.set)
		if err != nil {
			return err
		}
		set.DryRun = *dryRun
		result, err := act(command.Context(), set, strings.Join(args, ""))
		switch {
		case err != nil && len(result.Steps) == 0:
			return err
		case a.wantsJSON():
			return errors.Join(printJSON(result), err)
		}
		printResult(printerFor(os.Stdout), result)
		return err
	}
	return command
}

func printResult(out output.Printer, result admin.Result) {
	for _, step := range result.Steps {
		line := report.Problem{Object: step.Object, Message: step.Message}
		switch {
		case step.Action == "pause" || step.Action == "resume":
			continue
		case step.Object.Name == "":
			line.File = step.Addon
		}
		out.Line(step.Action, strings.TrimSuffix(line.String(), ": "))
		out.Diff(step.Diff)
	}
	if result.DryRun {
		out.Text("Dry run: nothing was changed. A real run would end with: " + result.Summary + ".")
	} else if result.Summary != "" {
		out.Text(result.Summary)
	}
}

func (a *app) pauseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "pause [ADDON]",
		Short:   "Keep hands off an addon, or the whole set",
		Example: `  addon-manager pause dns --reason "hotfix for the outage"`,
	}
	reason := command.Flags().String("reason", "", "Why, for whoever reads the status")
	return a.operatorCommand(command, func(ctx context.Context, set *admin.Set, addon string) (admin.Result, error) {
		return set.Pause(ctx, addon, *reason)
	})
}

func (a *app) resumeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "resume [ADDON | --all]",
		Short:   "End a pause, or take a released addon back",
		Example: "  addon-manager resume dns\n\n  # After release --all\n  addon-manager resume --all",
	}
	all := command.Flags().Bool("all", false, "End every pause, and take every released addon back")
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		if *all && len(args) > 0 {
			return usagef("name one addon, or pass --all alone")
		}
		return nil
	}
	return a.operatorCommand(command, func(ctx context.Context, set *admin.Set, addon string) (admin.Result, error) {
		if *all {
			return set.ResumeAll(ctx)
		}
		return set.Resume(ctx, addon)
	})
}

func (a *app) releaseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "release (ADDON [--to-set NAME] | --all)",
		Short: "Give an addon up, with no deletion and no restart",
		Example: `  addon-manager release metrics
  addon-manager release metrics --to-set monitoring

  # The way back to kube-addon-manager or kubectl
  addon-manager release --all`,
	}
	all := command.Flags().Bool("all", false, "Give up every addon, and list what kube-addon-manager would then do")
	toSet := command.Flags().String("to-set", "", "Hand the addon to this set")
	_ = command.RegisterFlagCompletionFunc("to-set", a.completeSets)
	command.PreRunE = func(_ *cobra.Command, args []string) error {
		if *all == (len(args) > 0) || *all && *toSet != "" {
			return usagef("name one addon, or pass --all alone")
		}
		return nil
	}
	return a.operatorCommand(command, func(ctx context.Context, set *admin.Set, addon string) (result admin.Result, err error) {
		if *all {
			return set.ReleaseAll(ctx)
		}
		var to *admin.Set
		if *toSet != "" {
			if to, err = a.openSet(ctx, *toSet); err != nil {
				return result, err
			}
		}
		return set.Release(ctx, addon, to)
	})
}

func (a *app) deleteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "delete --set NAME",
		Short:   "Uninstall a named set",
		Example: "  addon-manager delete --set mine --dry-run\n  addon-manager delete --set mine",
		Args:    setByFlagOnly,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if !command.Flags().Changed("set") {
				return usagef("name the set with --set; the default set is never deleted")
			}
			if a.set == object.DefaultSet {
				return admin.ErrDefaultSet
			}
			return nil
		},
	}
	yes := command.Flags().BoolP("yes", "y", false, "Do not ask")
	timeout := command.Flags().Duration("timeout", 5*time.Minute, "How long to wait for the objects to go")
	return a.operatorCommand(command, func(ctx context.Context, set *admin.Set, _ string) (admin.Result, error) {
		uninstall, err := set.PlanDelete(ctx)
		switch {
		case err != nil:
			return admin.Result{}, err
		case set.DryRun:
			return uninstall.Result, nil
		case !*yes && !confirm(ctx, uninstall.Result):
			return admin.Result{}, errors.New("nothing was deleted; answer yes, or pass --yes")
		}
		return uninstall.Run(ctx, *timeout)
	})
}

func confirm(ctx context.Context, listing admin.Result) bool {
	printResult(printerFor(os.Stderr), listing)
	_, _ = fmt.Fprint(os.Stderr, "Go ahead? [y/N] ")
	answered := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answered <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answered:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

// completing prepares a lookup for the shell, which must be quick and silent.
func (a *app) completing(command *cobra.Command) (context.Context, context.CancelFunc) {
	a.log = slog.New(slog.DiscardHandler)
	return context.WithTimeout(command.Context(), 3*time.Second)
}

func (a *app) completeAddons(command *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := a.completing(command)
	defer cancel()
	if set, err := a.openSet(ctx, a.set); err == nil && len(args) == 0 {
		for _, name := range set.Addons() {
			names = append(names, text.Printable(name))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeSets(command *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := a.completing(command)
	defer cancel()
	if client, err := a.client(); err == nil {
		if home, _, err := store.Locate(ctx, client, a.address(cmp.Or(a.set, object.DefaultSet))); err == nil {
			names = admin.Sets(ctx, client, home.Namespace)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
