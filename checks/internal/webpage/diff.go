package webpage

import (
	"strings"

	"github.com/preflux/preflux/checks/internal/fielddiff"
	"github.com/preflux/preflux/checks/internal/prose"
)

// A line of a diff is Start, Changed and End. Changed is what sets it apart from the line that it is paired with.
type line struct {
	Class               string
	Start, Changed, End string
}

var classes = map[byte]string{'+': "add", '-': "del", '!': "hid", ' ': "same"}

// linesOf splits a diff into lines. Where some lines replace as many others, it marks the words that change.
func linesOf(diff string) []line {
	if diff == "" {
		return nil
	}
	var lines []line
	for text := range strings.SplitSeq(prose.VisibleLines(diff), "\n") {
		lines = append(lines, line{Class: classes[text[0]], Start: text})
	}
	run := func(from int, class string) int {
		n := 0
		for from+n < len(lines) && lines[from+n].Class == class {
			n++
		}
		return n
	}
	for i := 0; i < len(lines); {
		removed := run(i, "del")
		if removed > 0 && run(i+removed, "add") == removed {
			for j := i; j < i+removed; j++ {
				markChange(&lines[j], &lines[j+removed])
			}
		}
		i += max(removed, 1)
	}
	return lines
}

func markChange(before, after *line) {
	start, removed, added, end := fielddiff.Words(before.Start[1:], after.Start[1:])
	join := func(words []string) string { return strings.Join(words, "") }
	if strings.TrimSpace(join(start)+join(end)) == "" {
		return
	}
	before.Start, before.Changed, before.End = "-"+join(start), join(removed), join(end)
	after.Start, after.Changed, after.End = "+"+join(start), join(added), join(end)
}
