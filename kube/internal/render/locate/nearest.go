package locate

import "strings"

// Nearest returns the candidate that word most likely misspells, or "" if none
// is close. Of equally close ones it returns the first.
func Nearest(word string, candidates []string) string {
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

// distance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func distance(a, b []rune) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range b {
			change := previous[j]
			if a[i] != b[j] {
				change++
			}
			row[j+1] = min(change, previous[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
