package main

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// A release sets these with -ldflags, as in "-X main.version=v1.2.3".
var (
	// version and commit take the place of those that the go command records.
	version, commit string
	// releasedImage and releasedChart say where the release's image and chart are published.
	releasedImage, releasedChart string
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version and the commit",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), versionText())
			return err
		},
	}
}

func versionText() string {
	return fmt.Sprintf("preflux %s\ncommit %s\n", buildVersion(), buildCommit())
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

// buildCommit returns the commit that the linker set, or else the checkout's.
func buildCommit() string {
	if commit != "" {
		return commit
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
	}
	return "unknown"
}
