package main

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version, if set with -ldflags "-X main.version=v1.2.3", takes the place of the module's.
var version string

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "preflux", buildVersion())
			return err
		},
	}
}

// buildVersion returns the version that the linker set, or else the one that
// the go command derived from the checkout's tag or commit.
func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
