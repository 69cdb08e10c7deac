package pods

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/quota"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/flux"
)

// judgeQuotas refuses the admitted Pods whose rollout does not fit, or that could not replace those that run.
func (n *namespace) judgeQuotas(ctx context.Context, trials []*trial) error {
	if !slices.ContainsFunc(trials, func(t *trial) bool { return t.pod != nil }) {
		return nil
	}
	quotas, err := n.quotas(ctx)
	if err != nil || len(quotas) == 0 {
		return err
	}
	budget, running, err := n.budget(ctx, quotas, trials)
	if err != nil {
		return err
	}
	demands := make([]quota.Demand, len(trials))
	for i, t := range trials {
		if t.from == nil || t.next == nil {
			budget.Add(running[i], -workload.Running(t.live))
		}
		// A workload whose Pods are not admitted can still scale down.
		demands[i] = quota.Demand{Rollout: workload.Rollout{Running: t.rollout.Running, Wanted: min(t.rollout.Running, t.rollout.Wanted)}, Old: running[i]}
		if t.pod != nil {
			demands[i] = quota.Demand{Rollout: t.rollout, Old: running[i], New: *t.pod, Claims: t.claims}
		}
	}
	for i, t := range trials {
		if t.pod == nil {
			continue
		}
		demand := demands[i]
		if !demand.NeedsPods() {
			demand.Rollout = demand.Replacing()
		}
		others := slices.Delete(slices.Clone(demands), i, i+1)
		shortage := budget.Judge(demand, others)
		if shortage.Refusal == nil && t.rollsOutTwice() {
			shortage = budget.JudgeAgain(demand, others)
		}
		t.refusal, t.ofClaim, t.racing = shortage.Refusal, shortage.OfClaim, shortage.Racing
	}
	return nil
}

// budget returns what is in use once the plan's own claims have come and gone, and what one running Pod of each trial counts for.
func (n *namespace) budget(ctx context.Context, quotas []*corev1.ResourceQuota, trials []*trial) (*quota.Budget, []quota.Usage, error) {
	kinds := []schema.GroupKind{workload.Pod, flux.ClaimKind, admission.LimitRangeKind, admission.QuotaKind}
	lists := make([][]*unstructured.Unstructured, len(kinds))
	if err := each(kinds, func(i int, kind schema.GroupKind) (err error) {
		lists[i], err = n.Live.List(ctx, kind, n.name)
		return err
	}); err != nil {
		return nil, nil, err
	}
	pods, limits := cluster.Typed[corev1.Pod](lists[0]...), admission.Limits(cluster.Typed[corev1.LimitRange](lists[2]...))

	var holdings []quota.Holding
	for _, pod := range pods {
		holdings = append(holdings, quota.Holding{Usage: quota.OfPod(pod), Count: 1})
	}
	for _, claim := range cluster.Typed[corev1.PersistentVolumeClaim](lists[1]...) {
		holdings = append(holdings, quota.Holding{Usage: quota.OfClaim(claim), Count: 1})
	}
	running := make([]quota.Usage, len(trials))
	for i, t := range trials {
		if t.live == nil {
			continue
		}
		if pod := oldest(t.live, pods); pod != nil {
			running[i] = quota.OfPod(pod)
		} else if pod := workload.NewPod(t.live); pod != nil { // Those that it counts are on their way.
			limits.SetDefaults(pod)
			running[i] = quota.OfPod(pod)
			holdings = append(holdings, quota.Holding{Usage: running[i], Count: workload.Running(t.live)})
		}
	}
	budget := quota.NewBudget(quotas, cluster.Typed[corev1.ResourceQuota](lists[3]...), holdings)
	for _, e := range n.changed(flux.ClaimKind) {
		for _, claim := range cluster.Typed[corev1.PersistentVolumeClaim](e.Live) {
			budget.Add(quota.OfClaim(claim), -1)
		}
		for _, claim := range cluster.Typed[corev1.PersistentVolumeClaim](e.After.Real) {
			budget.Add(quota.OfClaim(claim), 1)
		}
	}
	return budget, running, nil
}

// oldest returns the Pod of a workload that has run longest, or nil.
func oldest(owner *unstructured.Unstructured, pods []*corev1.Pod) (found *corev1.Pod) {
	for _, pod := range pods {
		if !workload.Ended(pod) && workload.Controls(owner, pod) && (found == nil || pod.CreationTimestamp.Before(&found.CreationTimestamp)) {
			found = pod
		}
	}
	return found
}
