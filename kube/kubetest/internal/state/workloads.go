package state

import (
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Short reports whether the object is a workload that lacks some of the Pods that its spec asks for.
func Short(obj Object) bool {
	count := func(name string) int64 { return field[int64](obj, "status", name) }
	wanted := field[int64](obj, "spec", "replicas")
	// No controller replaces the Pods of these when the template changes.
	manual := field[bool](obj, "spec", "paused") || field[string](obj, "spec", "updateStrategy", "type") == "OnDelete"
	if field[bool](obj, "spec", "paused") && obj.GetAnnotations()["deployment.kubernetes.io/revision"] == "" {
		wanted = 0 // A Deployment that starts paused makes no ReplicaSet.
	}
	switch obj.GroupVersionKind().GroupKind().String() {
	case "Job.batch":
		return !suspended(obj) && count("succeeded") == 0
	case "DaemonSet.apps":
		wanted = count("desiredNumberScheduled")
		return stale(obj) || count("numberReady") != wanted || !manual && count("updatedNumberScheduled") != wanted
	case "ReplicaSet.apps":
		return stale(obj) || count("readyReplicas") != wanted
	case "Deployment.apps", "StatefulSet.apps":
		kept := field[int64](obj, "spec", "updateStrategy", "rollingUpdate", "partition")
		return stale(obj) || count("readyReplicas") != wanted || count("replicas") != wanted ||
			!manual && count("updatedReplicas") < wanted-kept
	}
	return false
}

func stale(obj Object) bool {
	return field[int64](obj, "status", "observedGeneration") < obj.GetGeneration()
}

// Stuck returns the workloads that are short of Pods, without those that other workloads made.
func (s State) Stuck() []string {
	return Names(s.Select(func(obj Object) bool { return Short(obj) && !Derived(obj) }))
}

// Orphaned reports whether the garbage collector has yet to delete the object of a deleted workload.
func (s State) Orphaned(obj Object) bool {
	controller, controlled := s.controllerOf(obj)
	return controlled && controller == nil
}

// Ownerless reports whether the object is a claim whose controller is gone. The state must hold all kinds.
func (s State) Ownerless(obj Object) bool {
	ref := metav1.GetControllerOfNoCopy(obj)
	return ref != nil && obj.GetKind() == "PersistentVolumeClaim" && len(s.Select(func(owner Object) bool { return owner.GetUID() == ref.UID })) == 0
}

// controllerOf returns the workload that made an object, or nil if that is gone.
func (s State) controllerOf(obj Object) (controller Object, controlled bool) {
	ref := metav1.GetControllerOfNoCopy(obj)
	if ref == nil || ref.APIVersion != "apps/v1" && ref.APIVersion != "batch/v1" {
		return nil, false
	}
	group, _, _ := strings.Cut(ref.APIVersion, "/")
	if controller = s[path.Join(group, ref.Kind, obj.GetNamespace(), ref.Name)]; controller == nil || controller.GetUID() != ref.UID {
		return nil, true
	}
	return controller, true
}

// Restarted returns the workloads that lost a running Pod and gained another.
func Restarted(before, after State) []string {
	restarted, now := []string{}, after.runningPods()
	for workload, old := range before.runningPods() {
		if !now[workload].IsSuperset(old) && !old.IsSuperset(now[workload]) {
			restarted = append(restarted, workload)
		}
	}
	slices.Sort(restarted)
	return restarted
}

func (s State) runningPods() map[string]sets.Set[types.UID] {
	pods := map[string]sets.Set[types.UID]{}
	for _, pod := range s.Select(IsRunningPod) {
		workload := pod
		for above := pod; above != nil; above, _ = s.controllerOf(above) {
			workload = above
		}
		pods[Name(workload)] = pods[Name(workload)].Union(sets.New(pod.GetUID()))
	}
	return pods
}

// IsRunningPod reports whether the object is a Pod that has started and not finished.
func IsRunningPod(obj Object) bool {
	return obj.GetKind() == "Pod" && field[string](obj, "status", "phase") == "Running"
}
