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
	formatHTML     format = "html"
)

// commentBytes is what GitHub takes for a comment.
const commentBytes = 65_000

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(value string) error {
	switch *f = format(value); *f {
	case formatText, formatMarkdown, formatJSON, formatHTML:
		return nil
	default:
		return errors.New("want text, markdown, json or html")
	}
}

func (f *format) write(w io.Writer, report *checks.Report) error {
	switch *f {
	case formatJSON:
		return report.WriteJSON(w)
	case formatHTML:
		return report.WriteHTML(w)
	case formatMarkdown:
		_, err := io.WriteString(w, report.Markdown(commentBytes))
		return err
	default:
		return report.WriteText(w, terminal.Colours(w))
	}
}

// print writes a report, and returns its exit code as an error unless that is 0.
func (f *format) print(cmd *cobra.Command, report *checks.Report) error {
	switch err := f.write(cmd.OutOrStdout(), report); {
	case err != nil:
		return fmt.Errorf("write the report: %w", err)
	case !report.Complete():
		// Where a program reads the report, a person needs the cause elsewhere.
		if *f != formatText || !terminal.Is(cmd.OutOrStdout()) {
			printCauses(cmd, report)
		}
		return exitUnchecked
	case report.Conclusion() == checks.Failure:
		return exitFailed
	case report.Conclusion() == checks.ActionRequired:
		return exitWaiting
	default:
		return nil
	}
}

// printFault returns the cause of a plan that could not be made, after the
// report that a program which asked for another form than text still needs.
func (f *format) printFault(cmd *cobra.Command, cause error) error {
	if *f == formatText {
		return cause
	}
	return errors.Join(cause, f.write(cmd.OutOrStdout(), checks.Unchecked(cause)))
}

func printCauses(cmd *cobra.Command, report *checks.Report) {
	for _, finding := range report.Findings() {
		if finding.Rule == "unchecked" {
			cmd.PrintErrln("preflux:", finding.Message)
		}
	}
}
