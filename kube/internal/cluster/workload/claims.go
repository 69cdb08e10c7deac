package workload

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// DeletesClaim returns the test for the names of the claims that a StatefulSet's retention policy
// deletes when it becomes after, which is nil for a deletion. It returns nil if there can be none.
func DeletesClaim(live, after *unstructured.Unstructured) func(name string) bool {
	var was, is appsv1.StatefulSet
	convert := runtime.DefaultUnstructuredConverter.FromUnstructured
	if convert(live.Object, &was) != nil || after != nil && convert(after.Object, &is) != nil {
		return nil
	}
	var none appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy
	policy := ptr.Deref(is.Spec.PersistentVolumeClaimRetentionPolicy, none).WhenScaled
	first, end := ordinals(&was)
	keptFirst, keptEnd := ordinals(&is)
	if after == nil {
		policy, keptEnd = ptr.Deref(was.Spec.PersistentVolumeClaimRetentionPolicy, none).WhenDeleted, 0
	}
	if policy != appsv1.DeletePersistentVolumeClaimRetentionPolicyType || keptFirst <= first && end <= keptEnd {
		return nil
	}
	return func(name string) bool {
		for _, template := range was.Spec.VolumeClaimTemplates {
			suffix, fits := strings.CutPrefix(name, template.Name+"-"+was.Name+"-")
			if n, err := strconv.Atoi(suffix); fits && err == nil && first <= n && n < end && (n < keptFirst || keptEnd <= n) {
				return true
			}
		}
		return false
	}
}

// ordinals returns the range of the numbers of a StatefulSet's Pods.
func ordinals(set *appsv1.StatefulSet) (first, end int) {
	first = int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	return first, first + int(ptr.Deref(set.Spec.Replicas, 1))
}
