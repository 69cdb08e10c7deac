// Package docs holds the part of the manual that the program shows.
package docs

import (
	_ "embed" // for the page on rules
	"strings"
)

//go:embed rules.md
var rules string

// Rule returns the Markdown of a rule's section, without its heading. It is empty for an unknown rule.
func Rule(name string) string {
	_, rest, _ := strings.Cut(strings.ReplaceAll(rules, "\r\n", "\n"), "\n## "+name+"\n")
	section, _, _ := strings.Cut(rest, "\n## ")
	return section
}
