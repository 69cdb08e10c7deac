package dryrun

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

// LastApplied is the annotation in which kubectl keeps a copy of the whole object.
const LastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// bookkeeping holds the labels and annotations that only say who applied an object, or how often.
var bookkeeping = append(flux.OwnerLabelKeys(), LastApplied, "meta.helm.sh/release-name", "meta.helm.sh/release-namespace",
	"deprecated.daemonset.template.generation", "deployment.kubernetes.io/revision")

const managedBy = "app.kubernetes.io/managed-by"

// Content returns what an object's author decides: all but its identity,
// status and bookkeeping. It shares values with the object.
// Finalizers and owner references are left out, since Flux does not apply a change to nothing but these.
func Content(object *unstructured.Unstructured) map[string]any {
	content := maps.Clone(object.Object)
	for _, key := range []string{"apiVersion", "kind", "metadata", "status"} {
		delete(content, key)
	}
	all, _ := object.Object["metadata"].(map[string]any)
	metadata := map[string]any{}
	for _, key := range []string{"labels", "annotations"} {
		entries, _ := all[key].(map[string]any)
		entries = maps.Clone(entries)
		maps.DeleteFunc(entries, func(key string, value any) bool {
			return slices.Contains(bookkeeping, key) || key == managedBy && value == "Helm"
		})
		if len(entries) > 0 {
			metadata[key] = entries
		}
	}
	if len(metadata) > 0 {
		content["metadata"] = metadata
	}
	return content
}

// Fields returns the differences in content between two objects, or none if either is nil.
func Fields(before, after *unstructured.Unstructured) []diff.Field {
	if before == nil || after == nil {
		return nil
	}
	typed := flux.BuiltIn(after.GroupVersionKind()) != nil // A Go type stores null as absent.
	return slices.DeleteFunc(diff.Values(Content(before), Content(after)), func(field diff.Field) bool {
		return typed && diff.Plain(field.Before) == nil && diff.Plain(field.After) == nil ||
			field.Path.Under("metadata", "labels", managedBy) && after.GetLabels()[managedBy] == "Helm"
	})
}
