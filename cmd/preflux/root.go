package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "preflux",
		Short: "Predict what Flux will do with a pull request",
		Long: `preflux tells you what Flux will do to your clusters once a change is merged.
It renders what the change reaches, and has each cluster dry-run it as Flux would
apply it. It never writes to a cluster, and never shows a secret.`,
		Example: `  # What would my working tree do to the current cluster?
  preflux plan

  # Check every pull request, as a GitHub App.
  preflux serve --config preflux.yaml`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate(versionText())
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		newPlanCommand(),
		newAuditCommand(),
		newExplainCommand(),
		newServeCommand(),
		newSetupCommand(),
		newDoctorCommand(),
		newRBACCommand(),
		newVersionCommand(),
	)
	return root
}
