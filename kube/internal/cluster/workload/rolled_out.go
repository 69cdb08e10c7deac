package workload

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// RolledOut reports whether a live workload, which may be nil, has ready Pods, and only those of its present template.
func RolledOut(live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	count := func(field string) int64 {
		n, _, _ := unstructured.NestedInt64(live.Object, "status", field)
		return n
	}
	all := count("replicas") + count("currentNumberScheduled")
	return count("readyReplicas")+count("numberReady") > 0 && count("updatedReplicas")+count("updatedNumberScheduled") == all
}
