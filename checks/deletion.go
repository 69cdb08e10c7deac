package checks

import (
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// A hint that leads to a deletion must say what that costs, and how to keep the object.

// keepMarker returns the annotation that keeps an owner from deleting an object.
func keepMarker(ownerID string) string {
	if isRelease(ownerID) {
		return "helm.sh/resource-policy: keep"
	}
	return markerPrefix(ownerID) + "prune: disabled"
}

// markerPrefix begins the annotations that an owner's controller heeds. Helm has none like them.
func markerPrefix(ownerID string) string {
	if isOperators(ownerID) {
		return "fluxcd.controlplane.io/"
	}
	return "kustomize.toolkit.fluxcd.io/"
}

// costOfDeleting says what is lost if an object is deleted, even if another takes its place. It is empty for a kind that holds no data.
func costOfDeleting(o kube.Object) prose.Text {
	group, _, _ := strings.Cut(o.APIVersion, "/")
	switch {
	case isVolume(o):
		return prose.Say("The data on the volume is lost, unless its reclaim policy is `Retain`.")
	case o.Kind == "StatefulSet":
		return prose.Say("All its Pods stop at once, and their data is lost if `persistentVolumeClaimRetentionPolicy.whenDeleted` is `Delete`.")
	case o.Kind == "Namespace":
		return prose.Say("Everything in the namespace is deleted with it, including the data on its volumes.")
	case o.Kind == "CustomResourceDefinition":
		return prose.Say("Every object of that kind is deleted with it, and any data that they hold.")
	case strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io"):
		return prose.Say("Any data that its controller keeps for it may be lost.")
	default:
		return nil
	}
}

func isVolume(o kube.Object) bool {
	return o.Kind == "PersistentVolumeClaim" || o.Kind == "PersistentVolume"
}
