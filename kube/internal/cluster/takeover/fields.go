package takeover

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// fieldsOf decodes the fields that one manager owns.
func fieldsOf(entry metav1.ManagedFieldsEntry) (*fieldpath.Set, error) {
	fields := fieldpath.NewSet()
	if entry.FieldsV1 == nil {
		return fields, nil
	}
	if err := fields.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
		return nil, fmt.Errorf("reading the fields that %s manages: %w", entry.Manager, err)
	}
	return fields, nil
}

// children yields the children of node that the step names, each with its name or index.
// There may be several, since some lists tolerate a repeated key.
func children(node any, step fieldpath.PathElement) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		switch node := node.(type) {
		case map[string]any:
			if step.FieldName == nil {
				return
			}
			if child, ok := node[*step.FieldName]; ok {
				yield(*step.FieldName, child)
			}
		case []any:
			for i, item := range node {
				if namesItem(step, item) && !yield(strconv.Itoa(i), item) {
					return
				}
			}
		}
	}
}

// firstChild returns the first of the [children], or nil.
func firstChild(node any, step fieldpath.PathElement) any {
	for _, child := range children(node, step) {
		return child
	}
	return nil
}

// stepTo returns the first step of fields that names a list's item.
func stepTo(item any, fields *fieldpath.Set) (fieldpath.PathElement, bool) {
	steps := slices.AppendSeq(slices.Collect(fields.Members.All()), fields.Children.All())
	i := slices.IndexFunc(steps, func(step fieldpath.PathElement) bool { return namesItem(step, item) })
	if i < 0 {
		return fieldpath.PathElement{}, false
	}
	return steps[i], true
}

func namesItem(step fieldpath.PathElement, item any) bool {
	if step.Value != nil {
		return value.Equals(*step.Value, value.NewValueInterface(item))
	}
	fields, ok := item.(map[string]any)
	return ok && step.Key != nil && !slices.ContainsFunc(*step.Key, func(key value.Field) bool {
		return !value.Equals(key.Value, value.NewValueInterface(fields[key.Name]))
	})
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// join extends a JSON pointer.
func join(pointer, token string) string { return pointer + "/" + pointerEscaper.Replace(token) }
