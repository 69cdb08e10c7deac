package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/cmd/preflux/internal/terminal"
	"github.com/preflux/preflux/kube"
)

func newDoctorCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check an installation, and say how to mend it",
		Long: `Doctor checks the App's credentials, permissions and webhook; each repository,
and whether the check is required there; and each cluster's access, Flux version
and write guard. It then plans all of each repository's default branch, says how
much of it preflux can verify, and names what keeps it from the rest.

It changes nothing. Run it where the service runs, so that it has the service's
identity.

Exit code 0: no check failed, though some may warn. 1: a check failed.
2: the configuration cannot be read.`,
		Example: `  kubectl -n preflux exec deploy/preflux -- preflux doctor`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			service, planner, err := loadService(path, false)
			if err != nil {
				return err
			}
			defer planner.Close()
			tell := func(subject string, found []kube.Diagnosis) {
				if !printDiagnoses(cmd.OutOrStdout(), subject, found) {
					err = exitFailed
				}
			}
			if found := planner.DiagnoseRegistries(cmd.Context()); len(found) > 0 {
				tell("Registries", found)
			}
			bot.Diagnose(cmd.Context(), service, planner, tell)
			return err
		},
	}
	cmd.Flags().StringVar(&path, "config", serviceConfig, "configuration `FILE`")
	return cmd
}

func printDiagnoses(w io.Writer, subject string, found []kube.Diagnosis) (healthy bool) {
	healthy = true
	_, _ = fmt.Fprintln(w, subject)
	for _, d := range found {
		verdict, text := "ok", d.Detail
		if d.Err != "" {
			verdict, text, healthy = "FAIL", strings.TrimSpace(d.Err+"\n"+d.Fix), false
		} else if d.Fix != "" {
			verdict, text = "warn", d.Detail+"\n"+d.Fix
		}
		_, _ = fmt.Fprintf(w, "  %-5s %s: %s\n", verdict, d.Check, strings.ReplaceAll(terminal.Inert(text), "\n", "\n        "))
	}
	return healthy
}
