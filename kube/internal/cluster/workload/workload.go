// Package workload knows Kubernetes' workloads: where each keeps the
// description of its Pods, and what its controller does about a change.
package workload

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/diff"
)

// The kinds of workloads. A Pod counts as one, and is its own template.
var (
	Deployment  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	StatefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	DaemonSet   = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	ReplicaSet  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	Job         = schema.GroupKind{Group: "batch", Kind: "Job"}
	CronJob     = schema.GroupKind{Group: "batch", Kind: "CronJob"}
	Pod         = schema.GroupKind{Kind: "Pod"}
)

// Kinds lists the kinds that make Pods from a template.
var Kinds = []schema.GroupKind{Deployment, StatefulSet, DaemonSet, ReplicaSet, Job, CronJob}

// TemplatePath returns the path at which a kind keeps the metadata and the
// spec of its Pods. It reports whether the kind is a workload.
func TemplatePath(kind schema.GroupKind) (diff.Path, bool) {
	switch kind {
	case Deployment, StatefulSet, DaemonSet, ReplicaSet, Job:
		return diff.Keys("spec", "template"), true
	case CronJob:
		return diff.Keys("spec", "jobTemplate", "spec", "template"), true
	case Pod:
		return nil, true
	default:
		return nil, false
	}
}

// Template returns a copy of a workload's Pod template. It returns nil for
// any other object, and for a template that the API server would not decode.
func Template(object *unstructured.Unstructured) *corev1.PodTemplateSpec {
	if object == nil {
		return nil
	}
	path, isWorkload := TemplatePath(object.GroupVersionKind().GroupKind())
	value, _ := path.Get(object.Object)
	fields, isMap := value.(map[string]any)
	var template corev1.PodTemplateSpec
	if !isWorkload || !isMap || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &template) != nil {
		return nil
	}
	return &template
}

// Lasting lists the kinds whose Pods run until they are replaced.
var Lasting = []schema.GroupKind{Deployment, StatefulSet, DaemonSet}

// Replicas returns how many Pods a Deployment or a StatefulSet asks for.
func Replicas(object *unstructured.Unstructured) int64 { return number(object, 1, "spec", "replicas") }

// SelectedBy reports whether a selector, which may be nil, matches the Pods of a workload.
func SelectedBy(object *unstructured.Unstructured, selector *metav1.LabelSelector) bool {
	if object == nil {
		return false
	}
	// Only the labels are read, since each Service asks this of every workload in its namespace.
	path, isWorkload := TemplatePath(object.GroupVersionKind().GroupKind())
	value, _ := path.Get(object.Object)
	template, isMap := value.(map[string]any)
	podLabels, _, _ := unstructured.NestedNullCoercingStringMap(template, "metadata", "labels")
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return isWorkload && isMap && err == nil && parsed.Matches(labels.Set(podLabels))
}
