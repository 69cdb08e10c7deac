package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/docs"
)

func newExplainCommand() *cobra.Command {
	rules := append(checks.Rules(), "unchecked")
	return &cobra.Command{
		Use:       "explain RULE",
		Short:     "Print what a rule reports, with an example and its fix",
		Example:   "  preflux explain hand-edit",
		ValidArgs: rules,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(rules, args[0]) {
				return fmt.Errorf("name one of the rules: %s", strings.Join(rules, ", "))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "# %s\n\n%s\n", args[0], strings.TrimSpace(docs.Rule(args[0])))
			return err
		},
	}
}
