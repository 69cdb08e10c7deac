package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// oneOf returns nil if word is known, and else an error that says what was meant.
func oneOf(what, word string, known []string) error {
	if slices.Contains(known, word) {
		return nil
	}
	if len(known) == 0 {
		return fmt.Errorf("unknown %s %q; the file defines none", what, word)
	}
	if meant := nearest(word, known); meant != "" {
		return fmt.Errorf("unknown %s %q; did you mean %q?", what, word, meant)
	}
	return fmt.Errorf("unknown %s %q; use one of %s", what, word, strings.Join(known, ", "))
}

// nearest returns the known word that word is a slip or an abbreviation of, if any.
func nearest(word string, known []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/3+2, 4)
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		edits := levenshtein.ComputeDistance(word, lower)
		if len(word) >= 4 && strings.HasPrefix(lower, word) {
			edits = min(edits, 2)
		}
		if edits < least {
			best, least = candidate, edits
		}
	}
	return best
}
