package replicas

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

var budgetKind = schema.GroupKind{Group: "policy", Kind: "PodDisruptionBudget"}

// Budgets is an [after.Check].
var Budgets = after.Each(budgets, append(scalable, budgetKind, autoscalerKind)...)

func budgets(ctx context.Context, c after.Change) (findings []after.Finding, _ error) {
	bears := c.GroupKind == budgetKind || c.Touches("spec", "replicas") || c.Touches("spec", "minReplicas") || c.Touches("spec", "template", "metadata", "labels")
	if !bears || c.Secretive("spec", "replicas") || c.GroupKind == budgetKind && c.Secretive("spec") {
		return nil, nil
	}
	all, err := c.With.List(ctx, budgetKind, c.Namespace)
	for _, budget := range all {
		id, selector := flux.IDOf(budget), after.As[policyv1.PodDisruptionBudget](budget).Spec.Selector
		if c.ID != id && c.GroupKind != autoscalerKind && !workload.SelectedBy(cmp.Or(c.Object, c.Live), selector) {
			continue
		}
		worse, err := c.Worsens(func(on after.Reader) (bool, error) { return allowsNone(ctx, on, id) })
		if err != nil {
			return nil, err
		}
		if worse {
			finding := c.Finding(result.Note{Kind: fact.DrainBlocked, Other: redact.LiveObject(budget)}, replicasPath)
			finding.Key = fmt.Sprint(c.Host, id)
			findings = append(findings, finding)
		}
	}
	return findings, err
}

// allowsNone reports whether a budget lets no Pod be evicted, even when all are healthy.
func allowsNone(ctx context.Context, on after.Reader, id flux.ID) (bool, error) {
	objects, err := on.ListAll(ctx, id.Namespace, append(scalable, budgetKind, autoscalerKind)...)
	i := slices.IndexFunc(objects, func(object *unstructured.Unstructured) bool { return flux.IDOf(object) == id })
	if err != nil || i < 0 {
		return false, err
	}
	spec, pods := after.As[policyv1.PodDisruptionBudget](objects[i]).Spec, 0
	for _, object := range objects {
		if !workload.SelectedBy(object, spec.Selector) {
			continue
		}
		autoscaler, _ := autoscalerOf(ctx, on, object) // They are listed already.
		least := cmp.Or(after.As[autoscalingv2.HorizontalPodAutoscaler](autoscaler).Spec.MinReplicas, new(int32))
		pods += max(int(workload.Replicas(object)), int(*least))
	}
	limit, err := intstr.GetScaledValueFromIntOrPercent(cmp.Or(spec.MaxUnavailable, spec.MinAvailable), pods, true)
	if pods == 0 || err != nil {
		return false, nil
	}
	return spec.MaxUnavailable != nil && limit == 0 || spec.MaxUnavailable == nil && limit >= pods, nil
}
