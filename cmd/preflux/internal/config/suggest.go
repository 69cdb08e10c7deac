package config

import (
	"fmt"
	"slices"
	"strings"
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
		edits := distance(word, lower)
		if len(word) >= 4 && strings.HasPrefix(lower, word) {
			edits = min(edits, 2)
		}
		if edits < least {
			best, least = candidate, edits
		}
	}
	return best
}

// distance counts the bytes that must be added, dropped or changed to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
