package flux

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Parse reads an object that a worker or the server wrote as JSON.
func Parse(data []byte) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	_ = utiljson.Unmarshal(data, &object.Object) // It was written from an object.
	return object
}

// StringAt returns the string at a path of map keys, or "".
func StringAt(object *unstructured.Unstructured, keys ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, keys...)
	return text
}

// SameAt reports whether two objects, either of which may be nil, hold the same value at a path.
func SameAt(a, b *unstructured.Unstructured, keys ...string) bool {
	if a == nil || b == nil {
		return a == b
	}
	first, _, _ := unstructured.NestedFieldNoCopy(a.Object, keys...)
	second, _, _ := unstructured.NestedFieldNoCopy(b.Object, keys...)
	return reflect.DeepEqual(first, second)
}

// DefinedKind returns the kind that a CRD defines.
func DefinedKind(definition *unstructured.Unstructured) schema.GroupKind {
	return schema.GroupKind{Group: StringAt(definition, "spec", "group"), Kind: StringAt(definition, "spec", "names", "kind")}
}

// ServedKinds returns the kind that a CRD defines, at each version that it serves.
func ServedKinds(definition *unstructured.Unstructured) []schema.GroupVersionKind {
	versions, _, _ := unstructured.NestedFieldNoCopy(definition.Object, "spec", "versions")
	list, _ := versions.([]any)
	var kinds []schema.GroupVersionKind
	for _, item := range list {
		if fields, _ := item.(map[string]any); fields["served"] == true {
			name, _ := fields["name"].(string)
			kinds = append(kinds, DefinedKind(definition).WithVersion(name))
		}
	}
	return kinds
}
