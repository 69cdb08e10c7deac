package takeover

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const statusSubresource = "status"

// Managers returns the sorted names of the object's field managers, less those that only write its status.
func Managers(live *unstructured.Unstructured) []string {
	var names []string
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource != statusSubresource {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Edits returns sorted JSON pointers to the leaf fields that kubectl owns, `kubectl scale` included.
// It leaves out the last-applied annotation, and the status.
func Edits(live *unstructured.Unstructured) []string {
	all, edited := fieldpath.NewSet(), fieldpath.NewSet()
	for _, entry := range live.GetManagedFields() {
		fields, err := fieldsOf(entry)
		if err != nil {
			continue // the server ignores such an entry too
		}
		all = all.Union(fields)
		if strings.HasPrefix(entry.Manager, kubectlManager) && entry.Subresource != statusSubresource {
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
