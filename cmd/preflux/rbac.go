package main

import (
	"github.com/spf13/cobra"

	"github.com/preflux/preflux/kube"
)

func newRBACCommand() *cobra.Command {
	var cluster kube.Cluster
	cmd := &cobra.Command{
		Use:   "rbac",
		Short: "Print the role for a cluster's custom resources",
		Long: `Print a ClusterRole and its binding that let the service account preflux/preflux read
and dry-run every custom resource that the cluster has now. Run it again when CRDs
are added. Apply it only beside deploy/, whose admission policy refuses real writes.

The Helm chart needs none of this: its role covers them at each install and upgrade.`,
		Example: `  # Grant it now.
  preflux rbac | kubectl apply -f -

  # Keep it in Git.
  preflux rbac --context production > clusters/production/preflux-rbac.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			role, err := kube.Role(cmd.Context(), cluster)
			if err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(role)
			return err
		},
	}
	cmd.Flags().StringVar(&cluster.Kubeconfig, "kubeconfig", "", "kubeconfig `FILE` (default: as kubectl finds it)")
	cmd.Flags().StringVar(&cluster.Context, "context", "", "`NAME` of the kubeconfig's context (default: the current one)")
	return cmd
}
