// Package state reads what controllers have done from a cluster's objects: whether they are finished,
// which owners failed, which workloads are short of Pods, and what changed between two moments.
// It shares no code with the planner, which it is there to judge.
package state

import (
	"path"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Object is an object as the server gave it. It is shared, and must not be changed.
type Object = *unstructured.Unstructured

// State is some of a cluster's objects at one moment, by [Key].
type State map[string]Object

// Key tells an object from all others.
func Key(obj Object) string { return obj.GroupVersionKind().Group + "/" + Name(obj) }

// Name returns Kind/namespace/name, or Kind/name.
func Name(obj Object) string { return path.Join(obj.GetKind(), obj.GetNamespace(), obj.GetName()) }

// Select returns the objects for which a condition holds.
func (s State) Select(holds func(Object) bool) []Object {
	var objects []Object
	for _, obj := range s {
		if holds(obj) {
			objects = append(objects, obj)
		}
	}
	return objects
}

// Names returns the objects' names, sorted. It never returns nil.
func Names(objects []Object) []string {
	names := []string{}
	for _, obj := range objects {
		names = append(names, Name(obj))
	}
	slices.Sort(names)
	return names
}

// field returns a value of an object, or the zero value if it is absent or of another type.
func field[T any](obj Object, path ...string) T {
	value, _, _ := unstructured.NestedFieldNoCopy(obj.Object, path...)
	typed, _ := value.(T)
	return typed
}

// condition is an entry of status.conditions. All is empty if the object has no such entry.
type condition struct {
	status, reason, message string
	generation              int64
}

func conditionOf(obj Object, kind string) condition {
	for _, item := range field[[]any](obj, "status", "conditions") {
		fields, _ := item.(map[string]any)
		if entry := (&unstructured.Unstructured{Object: fields}); fields["type"] == kind {
			return condition{
				field[string](entry, "status"), field[string](entry, "reason"), field[string](entry, "message"),
				field[int64](entry, "observedGeneration"),
			}
		}
	}
	return condition{}
}

// Unaggregated reports whether the object is the ClusterRole admin, and has yet to get the rules of view by way of edit.
func (s State) Unaggregated(obj Object) bool {
	view := s["rbac.authorization.k8s.io/ClusterRole/view"]
	if Name(obj) != "ClusterRole/admin" || view == nil {
		return false
	}
	rules := field[[]any](view, "rules")
	return len(rules) == 0 || !slices.ContainsFunc(field[[]any](obj, "rules"), func(rule any) bool { return reflect.DeepEqual(rule, rules[0]) })
}
