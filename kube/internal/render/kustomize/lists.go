package kustomize

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A list is a list of named items in a merge patch.
type list struct {
	path  []string
	items []any
}

// listsIn returns the lists of named items in a patch, but for those that it says to replace.
func listsIn(patch map[string]any, path []string) []list {
	if patch["$patch"] != nil {
		return nil
	}
	var lists []list
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		path := append(slices.Clip(path), key)
		switch value := patch[key].(type) {
		case map[string]any:
			lists = append(lists, listsIn(value, path)...)
		case []any:
			if len(value) > 0 && !slices.ContainsFunc(value, func(item any) bool { return nameOf(item) == "" || fieldsOf(item)["$patch"] == "replace" }) {
				lists = append(lists, list{path, value})
			}
		}
	}
	return lists
}

func fieldsOf(item any) map[string]any {
	fields, _ := item.(map[string]any)
	return fields
}

func nameOf(item any) string {
	name, _ := fieldsOf(item)["name"].(string)
	return name
}

func named(items []any, name string) map[string]any {
	if i := slices.IndexFunc(items, func(item any) bool { return nameOf(item) == name }); i >= 0 {
		return fieldsOf(items[i])
	}
	return nil
}

func itemsAt(object map[string]any, path []string) []any {
	value, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	items, _ := value.([]any)
	return items
}

// meantToMerge guesses whether a patch's author expected the list to be merged
// into before: an item leaves out more of its namesake's fields than it repeats,
// or a container is added with no word of the others.
func (l list) meantToMerge(before []any) bool {
	key := l.path[len(l.path)-1]
	if key == "env" || key == "volumes" {
		return false // An item has one source, which a patch is free to swap.
	}
	namesakes := 0
	for _, item := range l.items {
		patched, old := fieldsOf(item), named(before, nameOf(item))
		if old == nil {
			continue
		}
		namesakes++
		omitted, repeated := 0, -1 // The name does not count.
		for field, value := range old {
			if now, given := patched[field]; !given {
				omitted++
			} else if reflect.DeepEqual(now, value) {
				repeated++
			}
		}
		if omitted > repeated && len(patched) > 1 {
			return true
		}
	}
	return namesakes == 0 && len(before) > 0 && (key == "containers" || key == "initContainers")
}

// appendLost adds the paths of what before has and after lacks. Items are told by their index in before.
func appendLost(lost []string, path string, before, after any) []string {
	switch old := before.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(old)) {
			if now, kept := fieldsOf(after)[key]; kept {
				lost = appendLost(lost, path+"."+key, old[key], now)
			} else {
				lost = append(lost, path+"."+key)
			}
		}
	case []any:
		items, _ := after.([]any)
		for i, item := range old {
			if nameOf(item) == "" {
				continue
			}
			if path := fmt.Sprintf("%s[%d]", path, i); named(items, nameOf(item)) == nil {
				lost = append(lost, path)
			} else {
				lost = appendLost(lost, path, item, named(items, nameOf(item)))
			}
		}
	}
	return lost
}
