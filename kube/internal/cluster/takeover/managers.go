package takeover

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const statusSubresource = "status"

// Writers returns the object's managedFields without their times and fields, which are slow to decode.
func Writers(object *unstructured.Unstructured) (writers []metav1.ManagedFieldsEntry) {
	found, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "managedFields")
	entries, _ := found.([]any)
	for _, entry := range entries {
		fields, _ := entry.(map[string]any)
		text := func(key string) string {
			value, _ := fields[key].(string)
			return value
		}
		writers = append(writers, metav1.ManagedFieldsEntry{
			Manager: text("manager"), Operation: metav1.ManagedFieldsOperationType(text("operation")),
			APIVersion: text("apiVersion"), Subresource: text("subresource"),
		})
	}
	return writers
}

// Managers returns the sorted names of the object's field managers, less those that only write its status.
func Managers(live *unstructured.Unstructured) []string {
	var names []string
	for _, entry := range Writers(live) {
		if entry.Subresource != statusSubresource {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// LastWrite returns when the object was last written, as far as its field managers tell. The status counts only if asked for.
func LastWrite(live *unstructured.Unstructured, withStatus bool) time.Time {
	last := live.GetCreationTimestamp().Time
	for _, entry := range live.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(last) && (withStatus || entry.Subresource != statusSubresource) {
			last = entry.Time.Time
		}
	}
	return last
}

// IsManaged reports whether the field at a JSON pointer, or a part of it, has a manager.
func IsManaged(live *unstructured.Unstructured, pointer string) (managed bool) {
	within := func(other string) bool { return strings.HasPrefix(other+"/", pointer+"/") }
	for _, entry := range live.GetManagedFields() {
		fields, err := fieldsOf(entry)
		if err != nil {
			continue // the server ignores such an entry too
		}
		fields.Iterate(func(path fieldpath.Path) {
			managed = managed || slices.ContainsFunc(resolve(live.Object, path, ""), within)
		})
	}
	return managed
}

// ManagersOf returns a function that gives the managers of the value at a JSON pointer: those of the nearest field around it that has any.
func ManagersOf(live *unstructured.Unstructured) func(pointer string) []string {
	managers := map[string][]string{}
	for _, entry := range live.GetManagedFields() {
		fields, err := fieldsOf(entry)
		if err != nil {
			continue // the server ignores such an entry too
		}
		for path := range fields.Leaves().All() {
			for _, pointer := range resolve(live.Object, path, "") {
				managers[pointer] = append(managers[pointer], entry.Manager)
			}
		}
	}
	return func(pointer string) []string {
		for pointer != "" && managers[pointer] == nil {
			pointer = pointer[:strings.LastIndex(pointer, "/")]
		}
		return managers[pointer]
	}
}

// Edits returns sorted JSON pointers to the leaf fields that kubectl owns, `kubectl scale` included.
// It leaves out the last-applied annotation, and the status.
func Edits(live *unstructured.Unstructured) []string {
	if !slices.ContainsFunc(Writers(live), isEdit) {
		return nil
	}
	all, edited := fieldpath.NewSet(), fieldpath.NewSet()
	for _, entry := range live.GetManagedFields() {
		fields, err := fieldsOf(entry)
		if err != nil {
			continue // the server ignores such an entry too
		}
		all = all.Union(fields)
		if isEdit(entry) {
			edited = edited.Union(fields)
		}
	}
	// A map that kubectl made and others filled is a leaf among kubectl's fields, but not among everyone's.
	leaves := edited.Intersection(all.Leaves()).Difference(Kustomize(nil).leftoverFields())
	var pointers []string
	for path := range leaves.All() {
		pointers = append(pointers, resolve(live.Object, path, "")...)
	}
	slices.Sort(pointers)
	return pointers
}

func isEdit(entry metav1.ManagedFieldsEntry) bool {
	return strings.HasPrefix(entry.Manager, kubectlManager) && entry.Subresource != statusSubresource
}

// resolve returns the pointers of the values that the path leads to.
func resolve(node any, path fieldpath.Path, pointer string) []string {
	if len(path) == 0 {
		return []string{pointer}
	}
	var pointers []string
	for token, child := range children(node, path[0]) {
		pointers = append(pointers, resolve(child, path[1:], join(pointer, token))...)
	}
	return pointers
}
