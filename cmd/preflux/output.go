package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/cmd/preflux/internal/terminal"
)

// A format is the value of --output.
type format string

const (
	formatText     format = "text"
	formatMarkdown format = "markdown"
	formatJSON     format = "json"
)

// commentBytes is what GitHub takes for a comment.
const commentBytes = 65_000

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(value string) error {
	switch *f = format(value); *f {
	case formatText, formatMarkdown, formatJSON:
		return nil
	default:
		return errors.New("want text, markdown or json")
	}
}

// print writes a report, and returns its exit code as an error unless that is 0.
func (f *format) print(cmd *cobra.Command, report *checks.Report) error {
	var err error
	switch stdout := cmd.OutOrStdout(); *f {
	case formatText:
		err = report.WriteText(stdout, terminal.Colours(stdout))
	case formatMarkdown:
		_, err = io.WriteString(stdout, report.Markdown(commentBytes))
	case formatJSON:
		err = report.WriteJSON(stdout)
	}
	switch {
	case err != nil:
		return fmt.Errorf("write the report: %w", err)
	case !report.Complete():
		// A program reads the report, so a person needs the cause elsewhere.
		if *f != formatText || !terminal.Is(cmd.OutOrStdout()) {
			printCauses(cmd, report)
		}
		return exitUnchecked
	case !report.Passed():
		return exitFailed
	default:
		return nil
	}
}

// printFault tells of a plan that could not be made. A program that asked for
// JSON or Markdown still gets a report.
func (f *format) printFault(cmd *cobra.Command, err error) error {
	report := checks.Unchecked(err)
	if *f != formatText {
		return f.print(cmd, report)
	}
	printCauses(cmd, report)
	return exitUnchecked
}

func printCauses(cmd *cobra.Command, report *checks.Report) {
	for _, finding := range report.Findings() {
		if finding.Rule == "unchecked" {
			cmd.PrintErrln("preflux:", finding.Message)
		}
	}
}
