package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/addonmanager/addon-manager/internal/object"
	"github.com/addonmanager/addon-manager/internal/output"
	"github.com/addonmanager/addon-manager/internal/plan/model"
	"github.com/addonmanager/addon-manager/internal/schema/catalog"
	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/validate"
	"github.com/addonmanager/addon-manager/pkg/report"
)

var kubeVersion = regexp.MustCompile(`^v?1\.(\d{1,3})(\.\d+.*)?$`)

// offlineOptions adds --kube-version, and returns the function that reads the command line.
func (a *app) offlineOptions(s *settings) func(args []string) (validate.Options, error) {
	version := s.command.Flags().String("kube-version", fmt.Sprintf("1.%d", catalog.NewestMinor), "The Kubernetes that charts are rendered for, and whose removed API versions are warned of")
	return func(args []string) (validate.Options, error) {
		o, err := s.resolve(a, args)
		if err != nil {
			return validate.Options{}, err
		}
		parts := kubeVersion.FindStringSubmatch(*version)
		if parts == nil {
			return validate.Options{}, usagef("--kube-version must be like 1.34, not %q", *version)
		}
		minor, _ := strconv.Atoi(parts[1])
		return validate.Options{
			Options:   model.Options{Whitelist: o.Prune.Whitelist, Set: o.Set, Prune: o.Prune.Enabled, AllowEmpty: o.Prune.AllowEmpty, LimitPercent: o.Prune.LimitPercent},
			Directory: o.Directory, Namespace: o.Namespace, VariablesFiles: o.VariablesFiles, Log: a.log,
			KubeMinor: minor, KubeVersion: fmt.Sprintf("1.%d%s", minor, cmp.Or(parts[2], ".0")),
		}, nil
	}
}

func (a *app) validateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "validate [DIR]",
		Short: "Check the files, with no cluster",
		Example: `  addon-manager validate --strict --kube-version 1.34 ./addons

  # Before merging: what will this change add, change and prune?
  addon-manager validate --previous ./old/addons ./addons`,
	}
	offline := a.offlineOptions(newSettings(command))
	flags := command.Flags()
	strict := flags.Bool("strict", false, "Fail on warnings too")
	previous := flags.String("previous", "", "Say what changes from this older directory")

	command.RunE = func(command *cobra.Command, args []string) error {
		options, err := offline(args)
		if err != nil {
			return err
		}
		options.Previous = *previous
		result := validate.Check(command.Context(), options)
		if err := command.Context().Err(); err != nil {
			return err
		}
		if !a.wantsJSON() {
			printValidation(printerFor(os.Stdout), result)
		} else if err := printJSON(result); err != nil {
			return err
		}
		switch {
		case len(result.Failures) > 0:
			return fmt.Errorf("not valid: %s", text.Count(len(result.Failures), "error"))
		case *strict && len(result.Warnings) > 0:
			return fmt.Errorf("not valid under --strict: %s", text.Count(len(result.Warnings), "warning"))
		}
		return nil
	}
	return command
}

func printValidation(out output.Printer, r validate.Result) {
	if r.Previous != nil {
		printComparison(out, r.Previous)
	}
	out.Problems("warning", r.Warnings)
	out.Problems("error", r.Failures)
	out.Text(fmt.Sprintf("%s in %s: %s, %s.", text.Count(r.Objects, "object"), text.Count(r.Addons, "addon"),
		text.Count(len(r.Failures), "error"), text.Count(len(r.Warnings), "warning")))
}

func printComparison(out output.Printer, c *validate.Comparison) {
	for _, added := range c.Added {
		out.Line("add", added.Object.String())
	}
	for _, changed := range c.Changed {
		line := changed.Object.String()
		if fields := strings.Join(changed.Immutable, ", "); changed.Recreated {
			line += ": " + fields + " is immutable, so the object is deleted and created"
		} else if fields != "" {
			line += ": " + fields + " is immutable, so the server will refuse it; see " + object.RecreateAnnotation
		}
		out.Line("change", line)
	}
	for _, handover := range c.Handovers {
		out.Line("handover", fmt.Sprintf("%s to %s: host port %s, node by node", handover.From, handover.To, handover.Port))
	}
	for _, removed := range c.Removed {
		successors := []string{"none"}
		for i, successor := range removed.Successors {
			successors = append(successors[:i], successor.String())
		}
		line := fmt.Sprintf("%s: successor: %s", removed.Object, strings.Join(successors, ", "))
		if removed.Pruned {
			out.Line("prune", line)
		} else {
			out.Line("keep", line+"; "+output.Hold(report.Stale{Rule: removed.Rule, Reason: removed.Reason}, time.Time{}))
		}
	}
}
