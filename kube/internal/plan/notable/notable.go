// Package notable finds what a reviewer should see first in a changed object:
// the versions that move, and what deserves a second look.
//
// It reads objects as a plan may show them, with their secrets masked already.
// So nothing that it returns, or leaves out, tells of a secret.
package notable

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
)

// A Change is an object before and after. Either is nil where the object does not exist.
type Change struct {
	Kind          schema.GroupKind
	Before, After map[string]any
}

// Reads reports whether objects of a kind can have anything notable. Those that cannot are often large.
func Reads(kind schema.GroupKind) bool {
	return kind != flux.SecretKind && kind != flux.ConfigMapKind && kind != flux.CRDKind
}

// podSpecs returns the parts of an object that describe Pods, wherever its kind keeps them.
func podSpecs(object map[string]any) []map[string]any {
	var specs []map[string]any
	eachMap(object["spec"], func(fields map[string]any) bool {
		_, isPod := fields["containers"].([]any)
		if isPod {
			specs = append(specs, fields)
		}
		return !isPod
	})
	return specs
}

// eachMap visits the maps in a value, and goes into those for which visit returns true.
func eachMap(value any, visit func(map[string]any) bool) {
	switch v := value.(type) {
	case map[string]any:
		if visit(v) {
			for _, key := range slices.Sorted(maps.Keys(v)) {
				eachMap(v[key], visit)
			}
		}
	case []any:
		for _, item := range v {
			eachMap(item, visit)
		}
	}
}

func text(object map[string]any, path ...string) string {
	s, _, _ := unstructured.NestedString(object, path...)
	return s
}

func value(object map[string]any, path ...string) any {
	v, _, _ := unstructured.NestedFieldNoCopy(object, path...)
	return v
}

// without returns the items that others lack, each once and in their order.
func without[T comparable](items, others []T) []T {
	seen := make(map[T]bool, len(others))
	for _, item := range others {
		seen[item] = true
	}
	var rest []T
	for _, item := range items {
		if !seen[item] {
			seen[item], rest = true, append(rest, item)
		}
	}
	return rest
}
