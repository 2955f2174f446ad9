package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/addonmanager/addon-manager/internal/text"
	"github.com/addonmanager/addon-manager/internal/validate"
)

func (a *app) renderCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "render [DIR]",
		Short: "Print what would be applied, with no cluster and with Secrets masked",
		Example: `  addon-manager render ./addons
  addon-manager render --addon traefik --vars prod.yaml --kube-version 1.34 ./addons`,
	}
	offline := a.offlineOptions(newFileSettings(command))
	addon := command.Flags().String("addon", "", "Print only this addon")

	command.RunE = func(command *cobra.Command, args []string) error {
		options, err := offline(args)
		if err != nil {
			return err
		}
		rendering, err := validate.Render(command.Context(), options, *addon)
		if err = cmp.Or(command.Context().Err(), err); err != nil {
			return err
		}
		if a.wantsJSON() {
			err = printJSON(rendering)
		} else {
			err = printRendering(rendering)
		}
		if err == nil && len(rendering.Failures) > 0 {
			return fmt.Errorf("not valid: %s", text.Count(len(rendering.Failures), "error"))
		}
		return err
	}
	return command
}

// printRendering keeps the problems out of the YAML, in which a terminal's control characters are escaped.
func printRendering(rendering validate.Rendering) error {
	for _, o := range rendering.Objects {
		document, err := yaml.Marshal(o.Manifest)
		if err == nil {
			_, err = fmt.Printf("---\n# %s\n%s", text.Printable(o.File), document)
		}
		if err != nil {
			return err
		}
	}
	problems := printerFor(os.Stderr)
	problems.Problems("warning", rendering.Warnings)
	problems.Problems("error", rendering.Failures)
	return nil
}
