// Package pattern matches the names of repositories against the configuration's, which may be patterns such as acme/*.
package pattern

import (
	"path"
	"strings"
)

// Is reports whether a configured name is a pattern.
func Is(name string) bool { return strings.Contains(name, "*") }

// Best returns the entry that applies to the repository owner/name, in any case:
// the one with that name, or else the first of the longest patterns that match.
func Best[T any](entries []T, nameOf func(T) string, name string) (best T, found bool) {
	for _, entry := range entries {
		switch matches, _ := path.Match(strings.ToLower(nameOf(entry)), strings.ToLower(name)); {
		case matches && !Is(nameOf(entry)):
			return entry, true
		case matches && (!found || len(nameOf(entry)) > len(nameOf(best))):
			best, found = entry, true
		}
	}
	return best, found
}
