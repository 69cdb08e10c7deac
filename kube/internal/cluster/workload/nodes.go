package workload

import (
	"cmp"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// Node is the kind of a node.
var Node = schema.GroupKind{Kind: "Node"}

// A NodeObstacle keeps a Pod from a node.
type NodeObstacle int

// The obstacles, from the first that a Pod meets.
const (
	// NotSelected is a node selector, a node's name or a required affinity.
	NotSelected NodeObstacle = iota
	NotTolerated
	// NoDevice is a request for an extended resource, and NoRoom one for any other.
	NoDevice
	NoRoom
	NoObstacle
)

// Obstacle returns what keeps a Pod from the node that it gets furthest with, were that empty.
func Obstacle(pod *corev1.Pod, nodes []*corev1.Node) (furthest NodeObstacle) {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for _, node := range nodes {
		obstacle := placement(pod, node)
		for name, wanted := range requests {
			if room := node.Status.Allocatable[name]; len(node.Status.Allocatable) > 0 && wanted.Cmp(room) > 0 {
				obstacle = min(obstacle, shortage(name))
			}
		}
		furthest = max(furthest, obstacle)
	}
	return furthest
}

func shortage(resource corev1.ResourceName) NodeObstacle {
	if strings.Contains(string(resource), "/") {
		return NoDevice
	}
	return NoRoom
}

// placement judges all but the room. Kubernetes' own taints pass, so they do not count.
func placement(pod *corev1.Pod, node *corev1.Node) NodeObstacle {
	attracted, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node) // A term that cannot be parsed matches no node.
	if !attracted || cmp.Or(pod.Spec.NodeName, node.Name) != node.Name {
		return NotSelected
	}
	repels := func(taint *corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	}
	if _, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, repels, true); repelled {
		return NotTolerated
	}
	return NoObstacle
}

// AsksTheSame reports whether two Pods fit the same nodes.
func AsksTheSame(a, b *corev1.Pod) bool {
	asks := func(pod *corev1.Pod) []any {
		return []any{pod.Spec.NodeName, pod.Spec.NodeSelector, pod.Spec.Affinity, pod.Spec.Tolerations, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})}
	}
	return equality.Semantic.DeepEqual(asks(a), asks(b))
}
