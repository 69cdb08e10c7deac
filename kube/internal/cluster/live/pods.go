package live

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
)

// Returning is [workload.Returning] for the cluster's Pods. It asks the server only if an earlier rollout is unfinished.
func (c *Cluster) Returning(ctx context.Context, current, next *unstructured.Unstructured) (int64, error) {
	if !workload.Lags(current) || workload.SameTemplate(current, next) {
		return 0, nil
	}
	revisions, err := c.List(ctx, workload.RevisionKind(current.GroupVersionKind().GroupKind()), current.GetNamespace())
	if err != nil {
		return 0, err
	}
	pods, err := c.List(ctx, workload.Pod, current.GetNamespace())
	return workload.Returning(current, next, revisions, cluster.Typed[corev1.Pod](pods...)), err
}
