package fielddiff

import (
	"regexp"
	"slices"
	"strings"
)

const (
	// longLine is the length from which a line is shown only where it changes.
	// An image with its digest is shorter.
	longLine = 200
	// contextWords is the number of words and signs shown on each side of a change.
	contextWords = 12
)

// word matches a name or a version number, or else one character. It splits a long run, such as base64.
var word = regexp.MustCompile(`(?s)[\pL\pN_.-]{1,64}|.`)

// bothLong reports whether some lines replace as many others, and one of them is long on both sides.
func bothLong(before, after []string) bool {
	if len(before) != len(after) {
		return false
	}
	for i := range before {
		if min(len(before[i]), len(after[i])) > longLine {
			return true
		}
	}
	return false
}

// Words splits two lines into what both start with, the words of each that differ, and what both end with.
func Words(before, after string) (start, removed, added, end []string) {
	a, b := word.FindAllString(before, -1), word.FindAllString(after, -1)
	first, last := 0, 0
	for first < min(len(a), len(b)) && a[first] == b[first] {
		first++
	}
	for first+last < min(len(a), len(b)) && a[len(a)-1-last] == b[len(b)-1-last] {
		last++
	}
	return a[:first], a[first : len(a)-last], b[first : len(b)-last], a[len(a)-last:]
}

// appendChangedWords adds a pair of lines for each place at which two lines differ.
func appendChangedWords(lines []string, before, after string) []string {
	start, removed, added, end := Words(before, after)
	// One word more than the context is kept, so that the cut is marked.
	start, end = start[max(len(start)-contextWords-1, 0):], end[:min(len(end), contextWords+1)]
	a, b := slices.Concat(start, removed, end), slices.Concat(start, added, end)
	if min(len(before), len(after)) <= longLine {
		return append(lines, "-   "+before, "+   "+after)
	}
	for _, h := range hunksOf(a, b, contextWords) {
		lines = append(lines, "-   "+excerpt(a, h.Start, h.End), "+   "+excerpt(b, h.ReplStart, h.ReplEnd))
	}
	return lines
}

func excerpt(words []string, from, to int) string {
	text := strings.Join(words[from:to], "")
	if from > 0 {
		text = "…" + text
	}
	if to < len(words) {
		text += "…"
	}
	return text
}
