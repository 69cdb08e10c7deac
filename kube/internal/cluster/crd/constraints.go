package crd

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
)

// The keywords of a schema that can tell one value from another of its type: those of the value's own field, and those of any field above it too.
var (
	ownKeywords   = []string{"pattern", "format", "minLength", "maxLength", "minimum", "maximum", "multipleOf"}
	outerKeywords = []string{"enum", "allOf", "anyOf", "oneOf", "not"}
)

// JudgesAnew reports whether a CRD holds the value at a path to something that today's CRD, which may be nil, does not.
func JudgesAnew(today, next *unstructured.Unstructured, version string, path diff.Path) bool {
	known := constraintsOn(today, version, path)
	return slices.ContainsFunc(constraintsOn(next, version, path), func(constraint string) bool { return !slices.Contains(known, constraint) })
}

func constraintsOn(definition *unstructured.Unstructured, version string, path diff.Path) (constraints []string) {
	if definition == nil {
		return nil
	}
	at := append(diff.Keys("spec", "versions").To(diff.Step{InList: true, Name: version}), diff.Keys("schema", "openAPIV3Schema")...)
	node, _ := at.Get(definition.Object)
	for depth := 0; node != nil; depth++ {
		schema, _ := node.(map[string]any)
		add := func(keyword string, value any) {
			if text, _ := json.Marshal(value); value != nil { // It came from JSON.
				constraints = append(constraints, fmt.Sprint(depth, keyword, string(text)))
			}
		}
		for _, keyword := range outerKeywords {
			add(keyword, schema[keyword])
		}
		for _, rule := range diff.Each(schema, "x-kubernetes-validations") {
			add("rule", rule)
		}
		if depth == len(path) {
			for _, keyword := range ownKeywords {
				add(keyword, schema[keyword])
			}
			break
		}
		if path[depth].InList {
			node = schema["items"]
		} else if node, _ = diff.Keys("properties", path[depth].Key).Get(schema); node == nil {
			node = schema["additionalProperties"]
		}
	}
	return constraints
}
