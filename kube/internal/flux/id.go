// Package flux holds what preflux knows of Flux's objects and controllers, as pure functions.
package flux

import (
	"cmp"
	"path"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SourceGroup is the API group of sources.
const SourceGroup = "source.toolkit.fluxcd.io"

// OperatorGroup is the API group of Flux Operator, whose objects make others.
const OperatorGroup = "fluxcd.controlplane.io"

// The kinds that planning treats in a way of their own.
var (
	KustomizationKind = schema.GroupKind{Group: kustomizev1.GroupVersion.Group, Kind: kustomizev1.KustomizationKind}
	HelmReleaseKind   = schema.GroupKind{Group: helmv2.GroupVersion.Group, Kind: helmv2.HelmReleaseKind}
	GitRepositoryKind = schema.GroupKind{Group: SourceGroup, Kind: "GitRepository"}
	HelmChartKind     = schema.GroupKind{Group: SourceGroup, Kind: "HelmChart"}
	GeneratorKind     = schema.GroupKind{Group: "source.extensions.fluxcd.io", Kind: "ArtifactGenerator"}
	InstanceKind      = schema.GroupKind{Group: OperatorGroup, Kind: "FluxInstance"}
	CRDKind           = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	DeploymentKind    = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	NamespaceKind     = schema.GroupKind{Kind: "Namespace"}
	SecretKind        = schema.GroupKind{Kind: "Secret"}
	ConfigMapKind     = schema.GroupKind{Kind: "ConfigMap"}
	ServiceKind       = schema.GroupKind{Kind: "Service"}
	AccountKind       = schema.GroupKind{Kind: "ServiceAccount"}
)

// An ID identifies an object as an inventory does: the API version is no part of it.
type ID struct {
	schema.GroupKind
	Namespace, Name string
}

// NewID returns the ID of a named object.
func NewID(kind schema.GroupKind, namespace, name string) ID { return ID{kind, namespace, name} }

// IDOf returns an object's ID.
func IDOf(object *unstructured.Unstructured) ID {
	return ID{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

// IsOwner reports whether id is that of a Kustomization or a HelmRelease.
func (id ID) IsOwner() bool {
	return id.GroupKind == KustomizationKind || id.GroupKind == HelmReleaseKind
}

// String returns Kind/namespace/name, without the namespace if there is none.
func (id ID) String() string { return path.Join(id.Kind, id.Namespace, id.Name) }

// Compare orders IDs by kind, namespace and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Namespace, other.Namespace),
		cmp.Compare(id.Name, other.Name), cmp.Compare(id.Group, other.Group))
}

// Labelled returns the owner of that kind which the labels name, or the zero ID.
func Labelled(labels map[string]string, kind schema.GroupKind) ID {
	name, namespace := labels[kind.Group+"/name"], labels[kind.Group+"/namespace"]
	if name == "" || namespace == "" {
		return ID{}
	}
	return ID{kind, namespace, name}
}

// OwnerIn returns the owner that the labels name, or the zero ID. A release
// goes first, since the labels of a Kustomization that it took over from stay.
func OwnerIn(labels map[string]string) ID {
	return cmp.Or(Labelled(labels, HelmReleaseKind), Labelled(labels, KustomizationKind))
}

// SameOwner reports whether two forms of an object name the same owners, and the same release.
func SameOwner(a, b *unstructured.Unstructured) bool {
	marks := func(object *unstructured.Unstructured) [3]any {
		labels := object.GetLabels()
		return [...]any{Labelled(labels, KustomizationKind), Labelled(labels, HelmReleaseKind), object.GetAnnotations()["meta.helm.sh/release-name"]}
	}
	return marks(a) == marks(b)
}

// OwnerLabels returns the labels that an owner puts on its objects.
func OwnerLabels(owner ID) map[string]string {
	return map[string]string{owner.Group + "/name": owner.Name, owner.Group + "/namespace": owner.Namespace}
}
