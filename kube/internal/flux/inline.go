package flux

import (
	"maps"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// From Flux 2.10 on, the spec.chart of a HelmRelease may be the template of an OCIRepository, which
// helm-controller then makes beside it. Only that version's CRD takes such a spec.

// HasInlineSource reports whether the object is a HelmRelease with such a template. It may be nil.
func HasInlineSource(object *unstructured.Unstructured) bool {
	return object != nil && StringAt(object, "spec", "chart", "kind") == sourcev1.OCIRepositoryKind
}

// InlineSourceOf returns the OCIRepository that such a HelmRelease has.
func InlineSourceOf(release ID) ID {
	return NewID(sourcev1.GroupVersion.WithKind(sourcev1.OCIRepositoryKind).GroupKind(), release.Namespace, release.Namespace+"-"+release.Name)
}

// InlineMakerOf returns the HelmRelease that could have made a source, if its kind and name allow for one.
func InlineMakerOf(source ID) (ID, bool) {
	release := NewID(HelmReleaseKind, source.Namespace, strings.TrimPrefix(source.Name, source.Namespace+"-"))
	return release, InlineSourceOf(release) == source
}

// InlineSource returns the OCIRepository that helm-controller makes for a HelmRelease of which [HasInlineSource] holds.
func InlineSource(release *unstructured.Unstructured) *unstructured.Unstructured {
	spec := map[string]any{"layerSelector": map[string]any{
		"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "operation": sourcev1.OCILayerCopy,
	}}
	template, _, _ := unstructured.NestedMap(release.Object, "spec", "chart", "spec")
	maps.Copy(spec, template)
	// The CRD lets the defaults of a HelmChart stay.
	delete(spec, "version")
	delete(spec, "reconcileStrategy")
	source, id := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}, InlineSourceOf(IDOf(release))
	source.SetGroupVersionKind(sourcev1.GroupVersion.WithKind(id.Kind))
	source.SetNamespace(id.Namespace)
	source.SetName(id.Name)
	return source
}
