package main

import (
	"fmt"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/cmd/preflux/internal/config"
	"github.com/preflux/preflux/kube"
)

const serviceConfig = "/etc/preflux/config.yaml"

func newServeCommand() *cobra.Command {
	var path, levelName string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Check every pull request, as a GitHub App",
		Long: `Serve answers each pull request of the configured repositories with one comment
and one check, and after the merge tells whether Flux applied it as planned.

It polls GitHub, and with a webhook secret also takes webhooks at /webhook. Beside
that it serves /reports, /healthz and /readyz, and /metrics on a port of its own.
It logs JSON to standard error. As a service account, it plans on a cluster only
while the write guard is in force there.

On SIGTERM it gives the checks under way 25 seconds, and leaves the rest queued.`,
		Example: `  preflux serve --config preflux/config.yaml`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var level slog.Level
			if level.UnmarshalText([]byte(levelName)) != nil {
				return fmt.Errorf("--log-level %q is not debug, info, warn or error", levelName)
			}
			service, planner, err := loadService(path, true)
			if err != nil {
				return err
			}
			defer planner.Close()
			service.Version, service.Commit = buildVersion(), buildCommit()
			// The Kubernetes client's own log would not be JSON, and can quote objects.
			klog.SetLogger(logr.Discard())
			return bot.Serve(cmd.Context(), service, planner, slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level})))
		},
	}
	cmd.Flags().StringVar(&path, "config", serviceConfig, "configuration `FILE`")
	cmd.Flags().StringVar(&levelName, "log-level", "info", "lowest `LEVEL` to log: debug, info, warn or error")
	return cmd
}

// loadService reads the operator's file. The planner must be closed.
func loadService(path string, serving bool) (bot.Config, *kube.Planner, error) {
	file, err := config.Load(path)
	if err != nil {
		return bot.Config{}, nil, err
	}
	service, err := file.Bot()
	if err != nil {
		return bot.Config{}, nil, err
	}
	settings := file.Settings()
	settings.Watch, settings.RequireGuard = serving, serving
	planner, err := kube.NewPlanner(settings)
	return service, planner, err
}
