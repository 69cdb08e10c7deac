package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/preflux/preflux/bot"
)

func newSetupCommand() *cobra.Command {
	var options bot.SetupOptions
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Create the GitHub App",
		Long: `Setup creates a GitHub App with the least permissions that preflux needs. It
serves a page on this machine that sends you to GitHub to confirm, and then
writes the App's key, its webhook secret and a starting configuration.`,
		Example: `  preflux setup --org acme --repo acme/fleet --webhook-url https://preflux.example.com`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			installURL, err := bot.Setup(cmd.Context(), options, func(url string) {
				cmd.PrintErrf("Open this page in a browser:\n\n  %s\n\n", url)
			})
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote key.pem, secret and config.yaml to %s. Keep the first two out of Git.\n"+
				"Install the App at %s\nThen deploy preflux, as docs/install.md describes.\n", options.Dir, installURL)
			return err
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.WebhookURL, "webhook-url", "", "`URL` at which GitHub reaches preflux (required)")
	flags.StringSliceVar(&options.Repositories, "repo", nil, "`OWNER/NAME` of a repository to check (required; can be repeated)")
	flags.StringVar(&options.Organization, "org", "", "`NAME` of the organization that owns the App (default: your own account)")
	flags.StringVar(&options.GitHubURL, "github-url", "", "web `URL` of a GitHub Enterprise host")
	flags.StringVar(&options.Name, "name", "", "the App's `NAME` (default: preflux-OWNER)")
	flags.StringVar(&options.Dir, "dir", "preflux-app", "`DIR` that receives the files")
	flags.StringVar(&options.Listen, "listen", "", "`ADDRESS` of the page (default: a free port on loopback)")
	cobra.CheckErr(cmd.MarkFlagRequired("webhook-url"))
	cobra.CheckErr(cmd.MarkFlagRequired("repo"))
	return cmd
}
