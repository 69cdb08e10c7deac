package generator

import (
	"fmt"
	"slices"
	"strings"
)

// Shrink returns a smaller history for which a condition still holds, asking at most a number of times.
// It first joins earlier revisions, which makes each try cheaper, and then leaves out ever fewer steps at once.
func (h History) Shrink(tries int, holds func(History) bool) History {
	try := func(smaller History) bool {
		if tries--; tries < 0 || !holds(smaller) {
			return false
		}
		h = smaller
		return true
	}
	if len(h) > 2 && !try(h.joined(0, len(h)-1)) {
		for i := 0; i+2 < len(h); {
			if !try(h.joined(i, i+2)) {
				i++
			}
		}
	}
	for _, id := range slices.Backward(h.added()) {
		try(h.without(func(step Step, _ int) bool { return step.id == id }))
	}
	for size := (h.size() + 3) / 4; size > 0; size /= 2 {
		for end := h.size(); end > 0; end -= size {
			// An item that is left is needed, and so is its place.
			smaller := h.without(func(step Step, i int) bool {
				return end-size <= i && i < end && step.verb != add && step.key != keyNamespace && step.key != keyApp
			})
			if smaller.size() < h.size() {
				try(smaller)
			}
		}
	}
	return h
}

func (h History) joined(from, to int) History {
	return slices.Concat(h[:from], History{slices.Concat(h[from:to]...)}, h[to:])
}

func (h History) size() int { return len(slices.Concat(h...)) }

func (h History) added() (ids []string) {
	for _, step := range slices.Concat(h...) {
		if step.verb == add {
			ids = append(ids, step.id)
		}
	}
	return ids
}

// without leaves out the chosen steps, which are numbered through all revisions.
func (h History) without(chosen func(step Step, i int) bool) History {
	smaller, i := make(History, len(h)), 0
	for revision, steps := range h {
		for _, step := range steps {
			if !chosen(step, i) {
				smaller[revision] = append(smaller[revision], step)
			}
			i++
		}
	}
	return smaller
}

// String returns a line for each revision.
func (h History) String() string {
	var text strings.Builder
	for revision, steps := range h {
		var said []string
		for _, step := range steps {
			said = append(said, step.String())
		}
		fmt.Fprintf(&text, "%d. %s\n", revision, strings.Join(said, "; "))
	}
	return text.String()
}
