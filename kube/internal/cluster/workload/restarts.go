package workload

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
)

// RestartsOnUpdate reports whether running Pods are replaced when a live object
// is updated to after, in which the given fields differ.
func RestartsOnUpdate(live, after *unstructured.Unstructured, fields []diff.Field) bool {
	if slices.ContainsFunc(fields, func(f diff.Field) bool { return f.Path.Under("spec", "template") }) {
		return rolled(after, staying(live, after)) > 0
	}
	// A rollout that was held up goes on once it is unpaused, or its strategy or partition lets it.
	pods := staying(live, after)
	updated := number(live, 0, "status", "updatedReplicas") + number(live, 0, "status", "updatedNumberScheduled")
	return rolled(after, pods) > max(rolled(live, pods), updated) && live.Object["status"] != nil
}

// RestartsOnRecreate reports whether running Pods are replaced when a live object is deleted and created again as after.
func RestartsOnRecreate(live, after *unstructured.Unstructured) bool { return staying(live, after) > 0 }

// staying returns the number of running Pods that scaling down does not remove anyway.
func staying(live, after *unstructured.Unstructured) int64 {
	switch live.GroupVersionKind().GroupKind() {
	case Deployment, StatefulSet, ReplicaSet:
		running := min(number(live, 1, "spec", "replicas"), Running(live))
		return min(running, number(after, max(running, 1), "spec", "replicas"))
	case DaemonSet:
		if number(live, 0, "status", "observedGeneration") == 0 { // Its controller has not counted its nodes.
			return 1
		}
		return number(live, 0, "status", "currentNumberScheduled")
	case Job:
		return number(live, 0, "status", "active")
	case Pod:
		return 1
	default:
		return 0
	}
}

// rolled returns how many of some Pods a workload's controller brings up to its template.
func rolled(workload *unstructured.Unstructured, pods int64) int64 {
	switch workload.GroupVersionKind().GroupKind() {
	case Deployment:
		if paused, _, _ := unstructured.NestedBool(workload.Object, "spec", "paused"); !paused {
			return pods
		}
	case StatefulSet, DaemonSet:
		if strategy, _, _ := unstructured.NestedString(workload.Object, "spec", "updateStrategy", "type"); strategy != "OnDelete" {
			return max(pods-number(workload, 0, "spec", "updateStrategy", "rollingUpdate", "partition"), 0)
		}
	}
	return 0
}

func number(object *unstructured.Unstructured, absent int64, path ...string) int64 {
	if n, found, _ := unstructured.NestedInt64(object.Object, path...); found {
		return n
	}
	return absent
}
