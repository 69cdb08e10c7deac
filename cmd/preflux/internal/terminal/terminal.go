// Package terminal tells a person's screen from a pipe, and shows progress on it.
package terminal

import (
	"io"
	"os"

	"golang.org/x/term"
)

// Is reports whether w is a terminal that takes control sequences.
func Is(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// Colours reports whether text for w should be coloured.
func Colours(w io.Writer) bool { return Is(w) && os.Getenv("NO_COLOR") == "" }
