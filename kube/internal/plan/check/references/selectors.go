package references

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/makers"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
)

// emptiedServices returns the Services that select Pods now, and will select none because of the effect.
func (c cause) emptiedServices(ctx context.Context) (gaps []gap, err error) {
	services, err := c.servicesAtRisk(ctx)
	if err != nil {
		return nil, err
	}
	for _, service := range services {
		emptied, err := c.isEmptied(ctx, service)
		if err != nil {
			return gaps, err
		}
		if emptied {
			gaps = append(gaps, gap{cause: c, kind: fact.SelectsNothing, user: service, old: c.effect.Drift})
		}
	}
	return gaps, nil
}

// servicesAtRisk returns the Service whose selector the effect changes, or those that lose the Pods of its workload.
func (c cause) servicesAtRisk(ctx context.Context) ([]*unstructured.Unstructured, error) {
	e := c.effect
	if e.Live == nil || !e.Changes() || c.isDeleted(flux.NewID(flux.NamespaceKind, "", e.Namespace)) {
		return nil, nil
	}
	if e.GroupKind == flux.ServiceKind && e.After.Real != nil && !maps.Equal(selectorOf(e.Live), selectorOf(e.After.Real)) {
		return []*unstructured.Unstructured{e.After.Real}, nil
	}
	was, is := podLabels(e.Live), podLabels(e.After.Real)
	if len(was) == 0 || was.AsSelectorPreValidated().Matches(is) {
		return nil, nil
	}
	services, err := c.cluster.List(ctx, c.on, flux.ServiceKind, e.Namespace)
	return slices.DeleteFunc(services, func(service *unstructured.Unstructured) bool {
		return !selects(service, e.Live) || selects(service, e.After.Real) || metav1.GetControllerOf(service) != nil
	}), err
}

func (c cause) isEmptied(ctx context.Context, service *unstructured.Unstructured) (bool, error) {
	id := flux.IDOf(service)
	former, err := c.on.Get(ctx, id)
	if err != nil || former == nil || len(selectorOf(former)) == 0 || len(selectorOf(service)) == 0 || c.isUnsure(id) || c.mayStartPods(id.Namespace) {
		return false, err
	}
	if will, err := c.selectsPods(ctx, c.cluster, service); will || err != nil {
		return false, err
	}
	// What is live counts, since drift empties a Service as well.
	return c.selectsPods(ctx, &after.Cluster{Env: c.cluster.Env, Overlay: c.cluster.Env.Live, Outcome: c.cluster.Outcome}, former)
}

// mayStartPods reports whether Pods with unknown labels may come about in a namespace.
func (c cause) mayStartPods(namespace string) bool {
	for range c.cluster.Effects(func(e *effect.Effect) bool {
		if e.Host != c.on.Host || e.Namespace != namespace || e.Manifest == nil {
			return false
		}
		if _, isWorkload := workload.TemplatePath(e.GroupKind); isWorkload {
			return c.isUnsure(e.ID)
		}
		return e.Changes() && flux.BuiltIn(e.Manifest.Real.GroupVersionKind()) == nil && makers.MayRunPods(e.GroupKind)
	}) {
		return true
	}
	return len(c.unrendered) > 0
}

// selectsPods reports whether a Service selects the Pods of a workload, or a running Pod that stays.
func (c cause) selectsPods(ctx context.Context, side *after.Cluster, service *unstructured.Unstructured) (bool, error) {
	namespace := service.GetNamespace()
	workloads, err := c.list(ctx, side, namespace, workload.Kinds, nil)
	if err != nil {
		return false, err
	}
	var replaced []*unstructured.Unstructured
	for _, kind := range append(slices.Clip(workload.Kinds), workload.Pod) {
		for _, e := range side.Changes(effect.AllOf(c.on.Host, kind)) {
			if e.Namespace == namespace {
				workloads = append(workloads, e.After.Real)
				replaced = append(replaced, e.Live)
			}
		}
	}
	if slices.ContainsFunc(workloads, func(w *unstructured.Unstructured) bool {
		return selects(service, w) && !workload.Derived(w) // It may be left from an earlier template.
	}) {
		return true, nil
	}
	// An operator may run Pods without a workload, and a program may label its own.
	pods, err := c.on.Select(ctx, workload.Pod, cluster.Selector{Namespace: namespace, Labels: selectorOf(service).String()})
	if resource, _ := c.on.Catalog.Preferred(workload.Pod); err != nil {
		return false, live.UnlessDenied(err, resource)
	}
	return slices.ContainsFunc(pods, func(pod *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(replaced, func(w *unstructured.Unstructured) bool {
			return selects(service, w) && podLabels(w).AsSelectorPreValidated().Matches(labels.Set(pod.GetLabels()))
		})
	}), nil
}

// addedLabels are those that a workload's controller puts on its Pods.
var addedLabels = []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, appsv1.ControllerRevisionHashLabelKey, appsv1.DefaultDeploymentUniqueLabelKey}

// selects reports whether a Service selects the Pods of a workload, which may be nil.
func selects(service, w *unstructured.Unstructured) bool {
	selector, pod := selectorOf(service), podLabels(w)
	if len(selector) == 0 || len(pod) == 0 {
		return false
	}
	maps.DeleteFunc(selector, func(key, _ string) bool { return slices.Contains(addedLabels, key) })
	return selector.AsSelectorPreValidated().Matches(pod)
}

func selectorOf(service *unstructured.Unstructured) labels.Set {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return selector
}

// podLabels returns nothing for an object that is nil, or no workload.
func podLabels(w *unstructured.Unstructured) labels.Set {
	if template := workload.Template(w); template != nil {
		return template.Labels
	}
	return nil
}
