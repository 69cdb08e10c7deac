// Package diff finds the fields in which two decoded JSON values differ.
package diff

import (
	"maps"
	"reflect"
	"slices"
)

// A Field is one difference. Before or After is nil where the field is absent, and [Null] where it is null.
type Field struct {
	// Path leads to the value in the later object or, if it is gone, in the earlier one.
	Path          Path
	Before, After any
}

// Null stands for a JSON null in a [Field].
var Null any = null{}

type null struct{}

func (null) String() string { return "null" }

// Plain returns a [Field]'s value as decoded JSON has it.
func Plain(value any) any {
	if value == Null {
		return nil
	}
	return value
}

// present returns a value that exists as a [Field] holds it.
func present(value any) any {
	if value == nil {
		return Null
	}
	return value
}

func member(fields map[string]any, key string) any {
	if value, ok := fields[key]; ok {
		return present(value)
	}
	return nil
}

// Values returns the differences, in the order of their paths. A map that
// comes or goes is listed by its leaves, and a list or a list's item as a whole.
func Values(before, after any) []Field {
	var d differ
	d.values(nil, before, after)
	return d.fields
}

type differ struct{ fields []Field }

func (d *differ) values(path Path, before, after any) {
	if reflect.DeepEqual(before, after) {
		return
	}
	beforeMap, wasMap := before.(map[string]any)
	afterMap, isMap := after.(map[string]any)
	beforeList, wasList := before.([]any)
	afterList, isList := after.([]any)
	switch {
	case wasMap && isMap, len(beforeMap) > 0 && after == nil, len(afterMap) > 0 && before == nil:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(beforeMap)), maps.Keys(afterMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			d.values(path.To(Step{Key: key}), member(beforeMap, key), member(afterMap, key))
		}
	case wasList && isList:
		d.lists(path, beforeList, afterList)
	default:
		d.fields = append(d.fields, Field{path, before, after})
	}
}

// lists lines up the items that stay, so that one inserted item is one difference.
func (d *differ) lists(path Path, before, after []any) {
	from, to := Steps(before), Steps(after)
	same := func(i, j int) bool {
		if from[i].Name != "" && to[j].Name != "" {
			return from[i].Name == to[j].Name
		}
		return reflect.DeepEqual(before[i], after[j])
	}
	i, j := 0, 0
	for _, anchor := range append(common(len(before), len(after), same), [2]int{len(before), len(after)}) {
		for ; i < anchor[0] && j < anchor[1] && from[i].Name == "" && to[j].Name == ""; i, j = i+1, j+1 {
			d.values(path.To(to[j]), present(before[i]), present(after[j]))
		}
		for ; i < anchor[0]; i++ {
			d.fields = append(d.fields, Field{Path: path.To(from[i]), Before: present(before[i])})
		}
		for ; j < anchor[1]; j++ {
			d.fields = append(d.fields, Field{Path: path.To(to[j]), After: present(after[j])})
		}
		if i < len(before) {
			d.values(path.To(to[j]), before[i], after[j])
			i, j = i+1, j+1
		}
	}
}

// maxTable bounds the work of lining up two lists. Longer ones are compared by position.
const maxTable = 1 << 20

// common returns the index pairs of a longest common subsequence.
func common(n, m int, same func(i, j int) bool) [][2]int {
	if n*m > maxTable {
		return nil
	}
	longest := make([][]int, n+1)
	for i := range longest {
		longest[i] = make([]int, m+1)
	}
	for i := n - 1; i >= 0; i-- {
		for j := m - 1; j >= 0; j-- {
			if longest[i][j] = max(longest[i+1][j], longest[i][j+1]); same(i, j) {
				longest[i][j] = longest[i+1][j+1] + 1
			}
		}
	}
	var pairs [][2]int
	for i, j := 0, 0; i < n && j < m; {
		switch {
		case same(i, j):
			pairs = append(pairs, [2]int{i, j})
			i, j = i+1, j+1
		case longest[i+1][j] >= longest[i][j+1]:
			i++
		default:
			j++
		}
	}
	return pairs
}

// Walk calls visit for every value under root that is neither a map nor a list.
func Walk(root any, visit func(path Path, leaf any)) { walk(nil, root, visit) }

func walk(path Path, value any, visit func(Path, any)) {
	switch v := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(v)) {
			walk(path.To(Step{Key: key}), v[key], visit)
		}
	case []any:
		for i, step := range Steps(v) {
			walk(path.To(step), v[i], visit)
		}
	default:
		visit(path, value)
	}
}
