package locate

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxWord is the length of the longest name in Kubernetes. The work grows with its square.
const maxWord = 253

// Nearest returns the candidate that word most likely misspells, or "" if none
// is close. Of equally close ones it returns the first.
func Nearest(word string, candidates []string) string {
	if len(word) > maxWord {
		return ""
	}
	lower := []rune(strings.ToLower(word))
	nearest, least := "", min((len(lower)+1)/4, 3)+1
	for _, candidate := range candidates {
		other := []rune(strings.ToLower(candidate))
		if candidate == word || max(len(other)-len(lower), len(lower)-len(other)) >= least {
			continue
		}
		if d := distance(lower, other); d < least {
			nearest, least = candidate, d
		}
	}
	return nearest
}

// distance is the edit distance, in which two swapped letters count as one slip.
func distance(a, b []rune) int {
	d := levenshtein.ComputeDistance(string(a), string(b))
	if d == 2 && slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b))) {
		return 1
	}
	return d
}
