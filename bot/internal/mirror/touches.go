package mirror

import (
	"context"
	"slices"
	"strings"
)

// keptComparisons is more bases than the open pull requests are usually planned on.
const keptComparisons = 16

// Touches reports whether two commits differ in any of the inputs, which are files, or folders that end in a slash.
// They do if the mirror cannot tell, as when the first was pushed over by force.
func (m *Mirror) Touches(ctx context.Context, from, to string, inputs []string) bool {
	key := [2]string{from, to}
	kept, _ := m.changed.Get(key)
	files, known := kept.([]string)
	if !known {
		out, err := m.git(ctx, "", "", "diff-tree", "-r", "-z", "--name-only", "--no-renames", "--end-of-options", from, to)
		if err != nil {
			return true
		}
		files = strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
		m.changed.Add(key, files)
	}
	return touches(files, inputs)
}

// touches reports whether any of the files is an input, or lies in a folder that is.
func touches(files, inputs []string) bool {
	isInput := make(map[string]bool, len(inputs))
	for _, input := range inputs {
		isInput[input] = true
	}
	whole := isInput["/"] || isInput["./"] || isInput[""]
	return slices.ContainsFunc(files, func(file string) bool {
		var folder string
		for part := range strings.SplitAfterSeq(file, "/") {
			if folder += part; isInput[folder] {
				return true
			}
		}
		return whole
	})
}
