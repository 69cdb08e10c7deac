package flux

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// A Kind is a kind of owner: an object from which a controller builds other objects, and applies them.
type Kind struct {
	schema.GroupKind
	// Controller names the Deployment that reconciles it.
	Controller string
	// LabelPrefix begins the two labels by which an object names its owner.
	LabelPrefix string
	// Variables is the field of its spec that holds free-form input, if it has one. A value there is secret unless Git explains it.
	Variables []string
	// NoPrune is the marker that keeps it from deleting an object, if it has one.
	NoPrune Marker
	// ReadsCluster is set if its build can read Secrets that its spec does not name.
	ReadsCluster bool
	// MakesOwners is set if it commonly applies other owners.
	MakesOwners bool
	// AppliesOldSpec is set if it applies a new revision without waiting for its parent to change its spec.
	AppliesOldSpec bool
	// WaitsForRevision is set if a dependant on the same source waits until it has applied the new revision.
	WaitsForRevision bool
	// PrunesUnasked is set if it deletes an object without asking whose it is, and leaves other owners' labels on.
	PrunesUnasked bool
	// LabelsOutlast is set if its labels stay on an object that an owner of another kind takes over, so that it still prunes it.
	LabelsOutlast bool
	// InstallsFlux is set if it is there before any other owner, even if one of those applies it later.
	InstallsFlux bool
}

// OwnerKinds lists the kinds of owner. If an object has the labels of several, the first owns it:
// a release leaves on the labels of the Kustomization that it took over from.
var OwnerKinds = []*Kind{
	{
		GroupKind: HelmReleaseKind, Controller: HelmController, LabelPrefix: HelmReleaseKind.Group + "/",
		Variables: []string{"spec", "values"}, ReadsCluster: true, PrunesUnasked: true,
	},
	{
		GroupKind: KustomizationKind, Controller: KustomizeController, LabelPrefix: MarkerPrefix, NoPrune: NoPrune,
		Variables: []string{"spec", "postBuild", "substitute"}, MakesOwners: true, AppliesOldSpec: true, WaitsForRevision: true,
	},
	{
		GroupKind: ResourceSetKind, Controller: Operator, LabelPrefix: "resourceset." + OperatorPrefix, NoPrune: OperatorNoPrune,
		Variables: []string{"spec", "inputs"}, MakesOwners: true, LabelsOutlast: true,
	},
	{GroupKind: InstanceKind, Controller: Operator, LabelPrefix: OperatorPrefix, NoPrune: OperatorNoPrune, LabelsOutlast: true, InstallsFlux: true},
}

// KindOf returns one of the [OwnerKinds], or nil.
func KindOf(kind schema.GroupKind) *Kind {
	if i := slices.IndexFunc(OwnerKinds, func(k *Kind) bool { return k.GroupKind == kind }); i >= 0 {
		return OwnerKinds[i]
	}
	return nil
}

// IsController reports whether a Deployment of that name reconciles one of the [OwnerKinds].
func IsController(name string) bool {
	return slices.ContainsFunc(OwnerKinds, func(k *Kind) bool { return k.Controller == name })
}

// Labelled returns the owner of that kind which the labels name, or the zero ID.
func Labelled(labels map[string]string, kind schema.GroupKind) ID {
	prefix := KindOf(kind).LabelPrefix
	name, namespace := labels[prefix+"name"], labels[prefix+"namespace"]
	if name == "" || namespace == "" {
		return ID{}
	}
	return ID{kind, namespace, name}
}

// OwnerIn returns the owner that the labels name, or the zero ID.
func OwnerIn(labels map[string]string) ID {
	for _, kind := range OwnerKinds {
		if owner := Labelled(labels, kind.GroupKind); owner != (ID{}) {
			return owner
		}
	}
	return ID{}
}

// SameOwner reports whether two forms of an object name the same owners, and the same release.
func SameOwner(a, b *unstructured.Unstructured) bool {
	const release = "meta.helm.sh/release-name"
	first, second := a.GetLabels(), b.GetLabels()
	return a.GetAnnotations()[release] == b.GetAnnotations()[release] &&
		!slices.ContainsFunc(OwnerKinds, func(k *Kind) bool { return Labelled(first, k.GroupKind) != Labelled(second, k.GroupKind) })
}

// OwnerLabels returns the labels that an owner puts on its objects.
func OwnerLabels(owner ID) map[string]string {
	prefix := KindOf(owner.GroupKind).LabelPrefix
	return map[string]string{prefix + "name": owner.Name, prefix + "namespace": owner.Namespace}
}

// OwnerLabelKeys returns the keys of the owner labels of all kinds.
func OwnerLabelKeys() []string {
	var keys []string
	for _, kind := range OwnerKinds {
		keys = append(keys, kind.LabelPrefix+"name", kind.LabelPrefix+"namespace")
	}
	return keys
}
