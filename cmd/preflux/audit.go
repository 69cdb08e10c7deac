package main

import "github.com/spf13/cobra"

func newAuditCommand() *cobra.Command {
	var flags planFlags
	flags.request.Audit = true
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Run the rules on a whole revision, and list all drift",
		Long: `Audit judges every Kustomization and HelmRelease at one revision, --head, and
lists where the cluster has drifted from it. --base only names the branch that
sources must follow. With --fresh and --root it answers "would this bootstrap on
that empty cluster?", and prints the order of the stages.

` + exitCodes,
		Example: `  # Judge the working tree as a whole.
  preflux audit

  # Where has production drifted from main?
  preflux audit --head origin/main --context production

  # Would this folder bootstrap on an empty cluster?
  preflux audit --fresh --root clusters/production --context empty`,
		RunE: flags.run,
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&flags.request.Fresh, "fresh", false, "check that --root would bootstrap on an empty cluster, and list the stages")
	return cmd
}
