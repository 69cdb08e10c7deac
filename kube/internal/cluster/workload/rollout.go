package workload

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// A Rollout is what a controller does to bring a workload's Pods to its spec.
type Rollout struct {
	// Source is the form of the workload from whose template the controller makes Pods.
	Source *unstructured.Unstructured
	// Running Pods are there at first, and Wanted ones in the end. Of those that stay, Outdated are replaced.
	Running, Wanted, Outdated int64
	// Surge is how far the Pods may exceed Wanted on the way, and Unavailable how far they may fall short.
	Surge, Unavailable int64
	// Transient is set for Jobs. They get by with one Pod at a time, and that ends.
	Transient bool
}

// NeedsPods reports whether the controller has to create any.
func (r Rollout) NeedsPods() bool { return r.Wanted > r.Running || r.Outdated > 0 }

// Replacing returns the rollout that follows r when all its Pods are deleted.
func (r Rollout) Replacing() Rollout {
	r.Outdated, r.Unavailable = min(r.Running, r.Wanted), math.MaxInt32
	return r
}

// RolloutOf returns the way from a live workload, which may be nil, to its next form.
// nodes is the number of Pods that a DaemonSet wants then.
func RolloutOf(live, next *unstructured.Unstructured, nodes int64) Rollout {
	r, kind := Rollout{Source: next, Running: Running(live), Wanted: number(next, 1, "spec", "replicas")}, kindOf(next)
	switch kind {
	case Job, CronJob:
		return runOf(live, next)
	case DaemonSet:
		r.Wanted = nodes
	}
	paused := kind == Deployment && flag(next, "spec", "paused")
	if paused && (live == nil || observed(live) && live.GetAnnotations()["deployment.kubernetes.io/revision"] == "") {
		r.Wanted = 0 // It has no ReplicaSet, and makes none.
	}
	if live == nil {
		return r
	}
	staying := min(r.Running, r.Wanted)
	if r.Outdated = rolled(next, staying); SameTemplate(live, next) {
		r.Outdated = max(r.Outdated-updated(live), 0)
	}
	// The revision that runs serves a paused Deployment, and the ordinals below a partition.
	if paused || number(next, 0, "spec", "updateStrategy", "rollingUpdate", "partition") >= r.Wanted {
		r.Source = live
	}
	r.Surge, r.Unavailable = strategyOf(next, r.Wanted)
	return r
}

// runOf is [RolloutOf] for a Job or a CronJob.
func runOf(live, next *unstructured.Unstructured) Rollout {
	r := Rollout{Source: next, Transient: true}
	if flag(next, "spec", "suspend") || number(next, 1, "spec", "parallelism") == 0 {
		return r
	}
	if kindOf(next) == CronJob || live == nil || flag(live, "spec", "suspend") || unfinished(live) {
		r.Running, r.Wanted = min(Running(live), 1), 1
	}
	return r
}

func unfinished(job *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(job.Object, "status", "conditions")
	return text(job, "status", "startTime") != "" && !slices.ContainsFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["status"] == string(corev1.ConditionTrue) && (condition["type"] == "Complete" || condition["type"] == "Failed")
	})
}

// SameTemplate reports whether two forms of a workload make the same Pods.
func SameTemplate(a, b *unstructured.Unstructured) bool {
	return equality.Semantic.DeepEqual(Template(a), Template(b))
}

// observed reports whether a workload's controller has written its status.
func observed(live *unstructured.Unstructured) bool {
	return number(live, 0, "status", "observedGeneration") > 0
}

// Running returns how many Pods a live workload, which may be nil, has. Until its controller says, that is what it asks for.
func Running(live *unstructured.Unstructured) int64 {
	switch {
	case live == nil || kindOf(live) == CronJob:
		return 0
	case kindOf(live) == Job:
		return number(live, 0, "status", "active")
	case !observed(live):
		return number(live, 1, "spec", "replicas")
	case kindOf(live) == DaemonSet:
		return number(live, 0, "status", "currentNumberScheduled")
	default:
		return number(live, 0, "status", "replicas")
	}
}

// updated returns how many of a live workload's Pods have its template.
func updated(live *unstructured.Unstructured) int64 {
	if !observed(live) {
		return Running(live)
	}
	return number(live, 0, "status", "updatedReplicas") + number(live, 0, "status", "updatedNumberScheduled")
}

func strategyOf(workload *unstructured.Unstructured, wanted int64) (surge, unavailable int64) {
	bound := func(strategy, name, absent string, roundUp bool) int64 {
		path := []string{"spec", strategy, "rollingUpdate", name}
		percent := intstr.Parse(cmp.Or(text(workload, path...), absent))
		scaled, _ := intstr.GetScaledValueFromIntOrPercent(&percent, int(wanted), roundUp) // The server has validated it.
		return number(workload, int64(scaled), path...)
	}
	switch {
	case kindOf(workload) != Deployment:
		surge, unavailable = bound("updateStrategy", "maxSurge", "0", true), bound("updateStrategy", "maxUnavailable", "1", true)
	case text(workload, "spec", "strategy", "type") == "Recreate":
		return 0, math.MaxInt32
	default:
		surge, unavailable = bound("strategy", "maxSurge", "25%", true), bound("strategy", "maxUnavailable", "25%", false)
	}
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	return surge, unavailable
}

// KnownNodes returns on how many nodes a DaemonSet wants a Pod, if the status of its live form, which may be nil, tells.
func KnownNodes(live, next *unstructured.Unstructured) (nodes int64, known bool) {
	placement := func(set *unstructured.Unstructured) []any {
		spec := cmp.Or(Template(set), &corev1.PodTemplateSpec{}).Spec
		return []any{spec.NodeName, spec.NodeSelector, spec.Affinity, spec.Tolerations}
	}
	if live == nil || !observed(live) || !equality.Semantic.DeepEqual(placement(live), placement(next)) {
		return 0, false
	}
	return number(live, 0, "status", "desiredNumberScheduled"), true
}

// CountNodes returns on how many of the nodes a DaemonSet wants a Pod. Without any node, it counts the first to come.
func CountNodes(pod *corev1.Pod, nodes []*corev1.Node) (count int64) {
	if len(nodes) == 0 {
		return 1
	}
	for _, node := range nodes {
		if placement(pod, node) == NoObstacle {
			count++
		}
	}
	return count
}
