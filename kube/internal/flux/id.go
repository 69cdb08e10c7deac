// Package flux holds what preflux knows of Flux's objects and controllers, as pure functions.
package flux

import (
	"cmp"
	"path"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// SourceGroup is the API group of sources.
const SourceGroup = "source.toolkit.fluxcd.io"

// OperatorGroup is the API group of Flux Operator, whose objects make others.
const OperatorGroup = "fluxcd.controlplane.io"

// SystemNamespace is where Flux is installed by default. It also names the source and the Kustomization that a bootstrap makes.
const SystemNamespace = "flux-system"

// The kinds that planning treats in a way of their own.
var (
	KustomizationKind = schema.GroupKind{Group: kustomizev1.GroupVersion.Group, Kind: kustomizev1.KustomizationKind}
	HelmReleaseKind   = schema.GroupKind{Group: helmv2.GroupVersion.Group, Kind: helmv2.HelmReleaseKind}
	GitRepositoryKind = schema.GroupKind{Group: SourceGroup, Kind: "GitRepository"}
	HelmChartKind     = schema.GroupKind{Group: SourceGroup, Kind: "HelmChart"}
	GeneratorKind     = schema.GroupKind{Group: "source.extensions.fluxcd.io", Kind: "ArtifactGenerator"}
	ResourceSetKind   = schema.GroupKind{Group: OperatorGroup, Kind: "ResourceSet"}
	ProviderKind      = schema.GroupKind{Group: OperatorGroup, Kind: "ResourceSetInputProvider"}
	InstanceKind      = schema.GroupKind{Group: OperatorGroup, Kind: "FluxInstance"}
	CRDKind           = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	DeploymentKind    = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	NamespaceKind     = schema.GroupKind{Kind: "Namespace"}
	SecretKind        = schema.GroupKind{Kind: "Secret"}
	ConfigMapKind     = schema.GroupKind{Kind: "ConfigMap"}
	ServiceKind       = schema.GroupKind{Kind: "Service"}
	AccountKind       = schema.GroupKind{Kind: "ServiceAccount"}
	VolumeKind        = schema.GroupKind{Kind: "PersistentVolume"}
	ClaimKind         = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	StatefulSetKind   = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	IngressKind       = schema.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	StorageClassKind  = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	IngressClassKind  = schema.GroupKind{Group: "networking.k8s.io", Kind: "IngressClass"}
	PriorityClassKind = schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}
	RuntimeClassKind  = schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}
)

// WorkloadKinds are the built-in kinds that run Pods.
var WorkloadKinds = []schema.GroupKind{
	DeploymentKind, StatefulSetKind, {Group: "apps", Kind: "DaemonSet"}, {Group: "batch", Kind: "CronJob"}, {Group: "batch", Kind: "Job"}, {Kind: "Pod"},
}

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

// IsOwner reports whether id is of one of the [OwnerKinds].
func (id ID) IsOwner() bool { return KindOf(id.GroupKind) != nil }

// HoldsData reports whether the deletion of an object of this kind can lose data.
func HoldsData(kind schema.GroupKind) bool {
	return kind == NamespaceKind || kind == CRDKind || kind == ClaimKind || kind == VolumeKind
}

// IsFlux reports whether id is of one of Flux's own kinds, or Flux Operator's.
func (id ID) IsFlux() bool {
	return strings.HasSuffix(id.Group, ".fluxcd.io") || id.Group == OperatorGroup
}

// String returns Kind/namespace/name, without the namespace if there is none.
func (id ID) String() string { return path.Join(id.Kind, id.Namespace, id.Name) }

// Compare orders IDs by kind, namespace and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Namespace, other.Namespace),
		cmp.Compare(id.Name, other.Name), cmp.Compare(id.Group, other.Group))
}
