package main

import (
	"github.com/spf13/cobra"

	"github.com/preflux/preflux/bot"
)

func newSetupCommand() *cobra.Command {
	var options bot.SetupOptions
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Create the GitHub App, and the files that install preflux",
		Long: `Setup creates a GitHub App with the least permissions that preflux needs. It
serves a page on this machine that sends you to GitHub to confirm. It then writes
the App's credentials, the Helm chart's values and the same install for Flux, and
prints the commands that come next.

It never overwrites a file. After an interruption, run the same command again: it
finishes the App that you confirmed, or prints the next commands once more.`,
		Example: `  # preflux polls GitHub, and needs no public address.
  preflux setup --org acme --repo acme/fleet --dir app

  # GitHub sends webhooks, so checks start at once.
  preflux setup --org acme --repo acme/fleet --dir app --webhook-url https://preflux.example.com`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Output, options.Progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return bot.Setup(cmd.Context(), options, func(url string) {
				cmd.PrintErrf("Open this page in a browser:\n\n  %s\n\n", url)
				cmd.PrintErr("If GitHub refuses the App, its page says why: another App may have the name, or you may\nnot be allowed to create Apps for this account. Setup waits for an hour.\n\n")
			})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&options.Repositories, "repo", nil, "`OWNER/NAME` of a repository to check (required; can be repeated)")
	flags.StringVar(&options.Organization, "org", "", "`NAME` of the organization that owns the App (default: your own account)")
	flags.StringVar(&options.Dir, "dir", "preflux-app", "`DIR` that receives the files")
	flags.StringVar(&options.Image, "image", releasedImage, "preflux's container `IMAGE`, as REGISTRY/NAME:TAG")
	flags.StringVar(&options.Chart, "chart", releasedChart, "the Helm `CHART`: a path, or oci://REGISTRY/NAME:VERSION")
	flags.StringVar(&options.PullSecret, "pull-secret", "", "`NAME` of the Secret with the login for a private registry")
	flags.StringVar(&options.WebhookURL, "webhook-url", "", "`URL` at which GitHub reaches preflux (default: none, and preflux polls)")
	flags.StringVar(&options.GitHubURL, "github-url", "", "web `URL` of a GitHub Enterprise host")
	flags.StringVar(&options.Name, "name", "", "the App's `NAME` (default: preflux-OWNER)")
	flags.Int64Var(&options.AppID, "app-id", 0, "`ID` of an App that exists, whose key is in DIR/key.pem (default: create one)")
	flags.StringVar(&options.Listen, "listen", "", "`ADDRESS` of the page (default: a free port on loopback)")
	cobra.CheckErr(cmd.MarkFlagRequired("repo"))
	return cmd
}
