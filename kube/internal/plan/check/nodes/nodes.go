// Package nodes finds the workloads whose Pods no node can take, however empty it is.
package nodes

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// Check is an [after.Check]. It lists the nodes only if what a Pod asks of them changes.
var Check = after.Each(check, workload.Kinds...)

func check(ctx context.Context, c after.Change) ([]after.Finding, error) {
	pod, former := podOf(c.Object), podOf(c.Live)
	if c.Audit {
		former = nil
	}
	// A new DaemonSet is often meant for nodes that are yet to come.
	if pod == nil || former == nil && c.GroupKind == workload.DaemonSet || former != nil && workload.AsksTheSame(pod, former) {
		return nil, nil
	}
	if c.SecretiveAnywhere("nodeName", "nodeSelector", "affinity", "tolerations", "resources") {
		return nil, nil
	}
	objects, err := c.With.List(ctx, workload.Node, "")
	if err != nil || len(objects) == 0 {
		return nil, err
	}
	var nodes []*corev1.Node
	for _, object := range objects {
		nodes = append(nodes, after.As[corev1.Node](object))
	}
	obstacle := workload.Obstacle(pod, nodes)
	switch {
	case obstacle == workload.NoObstacle:
		return nil, nil
	case former != nil && workload.Obstacle(former, nodes) != workload.NoObstacle: // Admission may complete its Pods, or it has none today.
		return nil, nil
	case obstacle == workload.NoDevice && (len(c.With.ChangedOf(workload.DaemonSet)) > 0 || c.With.AnyUnrendered()): // A device plugin may arrive.
		return nil, nil
	}
	note := result.Note{Kind: fact.NoNodeFits, Case: cases[obstacle]}
	if grows, err := c.With.Autoscaled(ctx); err != nil {
		return nil, err
	} else if grows {
		note.Kind = fact.NoNodeYet
	}
	template, _ := workload.TemplatePath(c.GroupKind)
	return []after.Finding{c.Finding(note, template)}, nil
}

var cases = map[workload.NodeObstacle]fact.Case{workload.NotSelected: fact.NotSelected, workload.NotTolerated: fact.NotTolerated}

// podOf returns the next Pod of a workload, or nil if it makes none for Kubernetes' own scheduler.
func podOf(object *unstructured.Unstructured) *corev1.Pod {
	pod := workload.NewPod(object)
	if pod == nil || workload.Replicas(object) == 0 || cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName) != corev1.DefaultSchedulerName {
		return nil
	}
	return pod
}
