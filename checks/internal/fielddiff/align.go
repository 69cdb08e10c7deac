package fielddiff

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
	"github.com/rogpeppe/go-internal/diff"
)

// A hunk is edits that lie close together. It spans them and their context.
type hunk struct {
	lcs.Diff
	edits []lcs.Diff
}

// hunksOf lines up two sequences of lines or words, in close to linear time for any input.
// The items that occur once on each side are lined up first, and the rest by a search
// of bounded depth. What that search gives up on counts as replaced as a whole.
func hunksOf(before, after []string, context int) []hunk {
	var hunks []hunk
	for _, gap := range gapsBetweenUnique(before, after) {
		for _, e := range lcs.DiffLines(before[gap.Start:gap.End], after[gap.ReplStart:gap.ReplEnd]) {
			e = lcs.Diff{Start: gap.Start + e.Start, End: gap.Start + e.End, ReplStart: gap.ReplStart + e.ReplStart, ReplEnd: gap.ReplStart + e.ReplEnd}
			if len(hunks) == 0 || e.Start-context > hunks[len(hunks)-1].End {
				lead := min(context, e.Start)
				hunks = append(hunks, hunk{Diff: lcs.Diff{Start: e.Start - lead, ReplStart: e.ReplStart - lead}})
			}
			h, trail := &hunks[len(hunks)-1], min(context, len(before)-e.End)
			h.edits, h.End, h.ReplEnd = append(h.edits, e), e.End+trail, e.ReplEnd+trail
		}
	}
	return hunks
}

// gapsBetweenUnique returns the stretches that an anchored diff replaces. No item may hold a line break.
func gapsBetweenUnique(before, after []string) (gaps []lcs.Diff) {
	text := func(items []string) (b []byte) {
		for _, item := range items {
			b = append(append(b, item...), '\n')
		}
		return b
	}
	_, unified, _ := strings.Cut(string(diff.Diff("", text(before), "", text(after))), "\n@")
	var i, j int
	inGap := false
	for line := range strings.Lines(unified) {
		switch line[0] {
		case '@':
			_, _ = fmt.Sscanf(strings.TrimLeft(line, "@"), " -%d,%d +%d", &i, new(int), &j) // The library wrote it.
			// It counts from 1, and has 0 for an empty side.
			i, j, inGap = max(i-1, 0), max(j-1, 0), false
		case ' ':
			i, j, inGap = i+1, j+1, false
		default:
			if !inGap {
				gaps, inGap = append(gaps, lcs.Diff{Start: i, ReplStart: j}), true
			}
			if line[0] == '-' {
				i++
			} else {
				j++
			}
			gaps[len(gaps)-1].End, gaps[len(gaps)-1].ReplEnd = i, j
		}
	}
	return gaps
}
