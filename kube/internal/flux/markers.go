package flux

import (
	"strings"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// MarkerPrefix begins the keys of kustomize-controller's labels and annotations.
const MarkerPrefix = "kustomize.toolkit.fluxcd.io/"

// A Marker is a label or an annotation that changes what Flux does with an object.
type Marker struct{ key, value string }

// The markers.
var (
	Merge        = Marker{MarkerPrefix + "ssa", "merge"}
	IfNotPresent = Marker{MarkerPrefix + "ssa", "IfNotPresent"}
	Ignore       = Marker{MarkerPrefix + "ssa", "Ignore"}
	NoReconcile  = Marker{MarkerPrefix + "reconcile", "disabled"}
	NoPrune      = Marker{MarkerPrefix + "prune", "disabled"}
	NoDecrypt    = Marker{MarkerPrefix + "decrypt", "disabled"}
	Force        = Marker{MarkerPrefix + "force", "enabled"}
	NoDrift      = Marker{"helm.toolkit.fluxcd.io/driftDetection", "disabled"}

	OperatorNoReconcile = Marker{OperatorPrefix + "reconcile", "disabled"}
	OperatorNoPrune     = Marker{OperatorPrefix + "prune", "disabled"}
	OperatorForce       = Marker{OperatorPrefix + "force", "enabled"}
)

// On reports whether any of the objects, which may be nil, has the marker.
func (m Marker) On(objects ...*unstructured.Unstructured) bool {
	for _, object := range objects {
		if object != nil && ssautils.AnyInMetadata(object, map[string]string{m.key: m.value}) {
			return true
		}
	}
	return false
}

func (m Marker) String() string { return m.key + ": " + m.value }

// Skips returns the marker that keeps kustomize-controller from applying desired, or "".
func Skips(desired, live *unstructured.Unstructured) string {
	for _, marker := range []Marker{Ignore, NoReconcile} {
		if marker.On(desired, live) {
			return marker.String()
		}
	}
	if live != nil && IfNotPresent.On(desired) {
		return IfNotPresent.String()
	}
	return ""
}

// Kept reports whether Helm spares an object. An upgrade asks the live object, and an uninstall the stored one.
func Kept(object *unstructured.Unstructured) bool {
	return strings.EqualFold(strings.TrimSpace(object.GetAnnotations()["helm.sh/resource-policy"]), "keep")
}

// Prunes reports whether a Kustomization deletes a live object that it no longer declares.
func (c Controller) Prunes(kustomization ID, live *unstructured.Unstructured) bool {
	return Labelled(live.GetLabels(), KustomizationKind) == kustomization && !NoPrune.On(live) && !NoReconcile.On(live) &&
		(c.PrunesSkipped() || !Ignore.On(live))
}

// OperatorPrunes reports whether Flux Operator deletes a live object that one of its own objects no longer makes.
func OperatorPrunes(owner ID, live *unstructured.Unstructured) bool {
	return Labelled(live.GetLabels(), owner.GroupKind) == owner && !OperatorNoPrune.On(live)
}
