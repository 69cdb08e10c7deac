package state

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Change is what happened to one object, in the words of a plan.
type Change struct {
	Object string `json:"object"`
	Action string `json:"action"`
	// Fields are JSON pointers that stop at lists. Only an update has them, and never a Secret's.
	Fields []string `json:"fields,omitzero"`
}

// ownerMarks are the labels and annotations that say who manages an object.
var ownerMarks = []string{
	"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace",
	"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
	"meta.helm.sh/release-name", "meta.helm.sh/release-namespace",
}

// bookkeeping is the annotations in which clients and controllers keep their own records.
var bookkeeping = []string{
	"kubectl.kubernetes.io/last-applied-configuration", "reconcile.fluxcd.io/requestedAt",
	"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation", RetryAnnotation,
}

// RetryAnnotation is set and removed at once, to make a controller of Kubernetes try again.
const RetryAnnotation = "kubetest/retry"

// Changes returns what differs between two states, sorted by object.
func Changes(before, after State) []Change {
	changes := []Change{}
	for key, old := range before {
		if after[key] == nil && !Derived(old) {
			changes = append(changes, Change{Object: Name(old), Action: "delete"})
		}
	}
	for key, obj := range after {
		if obj == before[key] || Derived(obj) {
			continue
		}
		if change := changeOf(before[key], obj); change.Action != "" {
			changes = append(changes, change)
		}
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Object, b.Object) })
	return changes
}

func changeOf(old, obj Object) Change {
	change := Change{Object: Name(obj)}
	switch {
	case old == nil && obj.GetKind() == "PersistentVolumeClaim" && Owner(obj) == "": // a StatefulSet made it
	case old == nil:
		change.Action = "create"
	case old.GetUID() != obj.GetUID():
		change.Action = "recreate"
	default:
		if fields := differences("", content(old), content(obj)); len(fields) > 0 {
			change.Action = "update"
			if obj.GetKind() != "Secret" {
				change.Fields = slices.Sorted(slices.Values(fields))
			}
		} else if Owner(old) != Owner(obj) || releaseName(old) != releaseName(obj) {
			change.Action = "adopt"
		}
	}
	return change
}

func releaseName(obj Object) string {
	return field[string](obj, "metadata", "annotations", "meta.helm.sh/release-name")
}

// Derived reports whether a controller keeps the object for its own ends, so that no plan lists it.
func Derived(obj Object) bool {
	switch obj.GetKind() {
	case "HelmChart":
		return strings.HasPrefix(Owner(obj), "HelmRelease/")
	case "OCIRepository": // From Flux 2.10 on, one may take the place of a HelmChart. A chart's own has Helm's annotations.
		return strings.HasPrefix(Owner(obj), "HelmRelease/") && releaseName(obj) == ""
	case "PersistentVolumeClaim":
		return false
	case "Secret":
		return field[string](obj, "type") == "helm.sh/release.v1"
	case "ServiceAccount":
		return obj.GetName() == "default" && Owner(obj) == ""
	}
	return metav1.GetControllerOfNoCopy(obj) != nil
}

// Owner returns the Kustomization or HelmRelease that an object's labels name, if any.
func Owner(obj Object) string {
	for _, kind := range [][2]string{{"HelmRelease", "helm"}, {"Kustomization", "kustomize"}} {
		prefix := kind[1] + ".toolkit.fluxcd.io/"
		if name := field[string](obj, "metadata", "labels", prefix+"name"); name != "" {
			return kind[0] + "/" + field[string](obj, "metadata", "labels", prefix+"namespace") + "/" + name
		}
	}
	return ""
}

// content returns the part of an object that a plan describes.
func content(obj Object) map[string]any {
	metadata := map[string]any{}
	for _, name := range []string{"labels", "annotations"} {
		entries := maps.Clone(field[map[string]any](obj, "metadata", name))
		maps.DeleteFunc(entries, func(key string, value any) bool {
			return slices.Contains(ownerMarks, key) || slices.Contains(bookkeeping, key) ||
				key == "app.kubernetes.io/managed-by" && value == "Helm"
		})
		metadata[name] = entries
	}
	fields := maps.Clone(obj.Object)
	fields["metadata"] = metadata
	delete(fields, "status")
	delete(fields, "apiVersion")
	return fields
}

var escapePointer = strings.NewReplacer("~", "~0", "/", "~1")

// differences returns the pointers at which two maps differ. A null differs from an absent member.
func differences(pointer string, a, b map[string]any) []string {
	var found []string
	for key := range b {
		if _, ok := a[key]; !ok {
			found = append(found, pointer+"/"+escapePointer.Replace(key))
		}
	}
	for key, old := range a {
		at := pointer + "/" + escapePointer.Replace(key)
		value, present := b[key]
		oldMap, wasMap := old.(map[string]any)
		newMap, isMap := value.(map[string]any)
		if wasMap && isMap {
			found = append(found, differences(at, oldMap, newMap)...)
		} else if !present || !reflect.DeepEqual(old, value) {
			found = append(found, at)
		}
	}
	return found
}
