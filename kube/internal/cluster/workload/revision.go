package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// RevisionKind returns the kind in which a workload's controller keeps its earlier templates.
func RevisionKind(kind schema.GroupKind) schema.GroupKind {
	if kind == Deployment {
		return ReplicaSet
	}
	return schema.GroupKind{Group: appsv1.GroupName, Kind: "ControllerRevision"}
}

// Lags reports whether a live workload, which may be nil, has Pods of an earlier template.
func Lags(live *unstructured.Unstructured) bool {
	return live != nil && slices.Contains([]schema.GroupKind{Deployment, StatefulSet, DaemonSet}, kindOf(live)) && updated(live) < Running(live)
}

// Returning returns how many Pods of a live workload have the template of its next form,
// as they do when a rollout that got stuck is undone. The controller keeps those.
func Returning(live, next *unstructured.Unstructured, revisions []*unstructured.Unstructured, pods []*corev1.Pod) (count int64) {
	label := appsv1.ControllerRevisionHashLabelKey
	if kindOf(live) == Deployment {
		label = appsv1.DefaultDeploymentUniqueLabelKey
	}
	for _, revision := range revisions {
		if !metav1.IsControlledBy(revision, live) || !SameTemplate(asWorkload(revision, kindOf(live)), next) {
			continue
		}
		for _, pod := range pods {
			// A StatefulSet labels its Pods with the revision's whole name.
			if hash := pod.Labels[label]; Controls(live, pod) && !Ended(pod) && (hash == revision.GetLabels()[label] || hash == revision.GetName()) {
				count++
			}
		}
	}
	return count
}

// asWorkload returns a workload of a kind that has a revision's template.
func asWorkload(revision *unstructured.Unstructured, kind schema.GroupKind) *unstructured.Unstructured {
	workload := revision.DeepCopy()
	if patch, isPatch := workload.Object["data"].(map[string]any); isPatch {
		workload.Object = patch
	}
	unstructured.RemoveNestedField(workload.Object, "spec", "template", "metadata", "labels", appsv1.DefaultDeploymentUniqueLabelKey)
	workload.SetGroupVersionKind(kind.WithVersion("v1"))
	return workload
}

// Ended reports whether a Pod has succeeded or failed.
func Ended(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
