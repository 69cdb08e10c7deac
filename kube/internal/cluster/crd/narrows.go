package crd

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const preserveUnknown = "x-kubernetes-preserve-unknown-fields"

// Narrows reports whether an object that was valid under before may be refused under after, or be
// stored differently. It errs towards yes. Before may be nil.
func Narrows(before, after *unstructured.Unstructured) bool {
	if before == nil {
		return false
	}
	was, is := outlineOf(before), outlineOf(after)
	if slices.Contains(differing(was.spec, is.spec), "scope") ||
		slices.Contains(differing(object(was.spec["names"]), object(is.spec["names"])), "kind") {
		return true
	}
	for name, old := range was.versions {
		if _, kept := is.versions[name]; !kept { // managedFields may still name it.
			return true
		}
		// What the storage version lacks is lost, whichever version an object is written in.
		if old.served && !is.versions[name].served || (old.served || name == was.storage) && versionNarrows(old, is.versions[name]) {
			return true
		}
	}
	return was.storage != is.storage && versionNarrows(was.versions[was.storage], is.versions[is.storage])
}

func versionNarrows(was, is version) bool {
	if !reflect.DeepEqual(was.settings["subresources"], is.settings["subresources"]) {
		return true
	}
	for _, path := range is.beyond(was) {
		added := is.nodes[path]
		if added.keywords["default"] != nil || was.nodes[added.parent].keywords[preserveUnknown] == true {
			return true
		}
	}
	for path, old := range was.nodes {
		n, kept := is.nodes[path]
		if !kept || slices.ContainsFunc(differing(old.keywords, n.keywords), func(keyword string) bool {
			return !widens(keyword, old.keywords[keyword], n.keywords[keyword])
		}) {
			return true
		}
	}
	return false
}

// widens reports whether a changed keyword surely allows all that it did. An absent one is nil.
func widens(keyword string, was, is any) bool {
	switch keyword {
	case "nullable", preserveUnknown:
		return is == true
	case "pattern", "format", "multipleOf", "exclusiveMinimum", "exclusiveMaximum", "allOf", "anyOf", "oneOf", "not":
		return is == nil
	case "maximum", "maxLength", "maxItems", "maxProperties":
		return is == nil || was != nil && number(is) >= number(was)
	case "minimum", "minLength", "minItems", "minProperties":
		return is == nil || was != nil && number(is) <= number(was)
	case "enum":
		return is == nil || was != nil && subset(list(was), list(is))
	case "required", "x-kubernetes-validations":
		return subset(list(is), list(was))
	}
	return false
}

func subset(part, whole []any) bool {
	return !slices.ContainsFunc(part, func(item any) bool {
		return !slices.ContainsFunc(whole, func(other any) bool { return reflect.DeepEqual(item, other) })
	})
}

func number(value any) float64 {
	if whole, ok := value.(int64); ok {
		return float64(whole)
	}
	fraction, _ := value.(float64)
	return fraction
}
