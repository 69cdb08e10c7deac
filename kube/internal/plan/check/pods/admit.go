package pods

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/cluster/quota"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// admitPod returns what a workload's Pod counts for if it is admitted, given room, or else why it is not.
func (n *namespace) admitPod(ctx context.Context, t *trial) (*quota.Usage, *admission.Refusal, error) {
	wanted := workload.NewPod(t.rollout.Source)
	sent, altered, missing := n.withoutArriving(t, wanted)
	if missing != nil {
		return nil, missing, nil
	}
	h, err := n.hear(ctx, t, workload.Pod, sent, altered)
	if err != nil {
		return nil, nil, err
	}
	pod := n.restore(h, wanted)
	refusal, err := n.judgePod(ctx, t, h, pod)
	if refusal, err = h.verdict(refusal, err); refusal != nil || err != nil {
		return nil, refusal, err
	}
	usage := quota.OfPod(pod)
	if h.refusal != nil && h.refusal.Requested() != nil && !n.newLimits && !n.relabelled {
		usage = usage.AsCounted(h.refusal.Requested(), !n.newQuotas)
	}
	return &usage, nil, nil
}

// verdict returns the server's refusal if it stands, and otherwise preflux's own.
// Where the two agree, preflux's own adds what the server's words do not tell apart.
func (h hearing) verdict(own *admission.Refusal, err error) (*admission.Refusal, error) {
	if !h.stands || own != nil && own.Cause == admission.LimitRange && h.refusal.AboutResources() {
		return own, err
	}
	if own != nil && own.Cause == h.refusal.Cause && cmp.Or(h.refusal.By, own.By) == own.By {
		h.refusal.By, h.refusal.Rule = own.By, own.Rule
	}
	return h.refusal, fault.IfTemporary(err)
}

// withoutArriving returns a copy of a Pod that names no account or class which is
// yet to come, and whether that has altered it. It refuses a Pod that names one which goes.
func (n *namespace) withoutArriving(t *trial, wanted *corev1.Pod) (sent *corev1.Pod, altered bool, missing *admission.Refusal) {
	sent = wanted.DeepCopy()
	spec := &sent.Spec
	for _, need := range []struct {
		id   flux.ID
		drop func()
	}{
		{flux.NewID(flux.AccountKind, n.name, spec.ServiceAccountName), func() { spec.ServiceAccountName, spec.DeprecatedServiceAccount = "", "" }},
		{flux.NewID(flux.PriorityClassKind, "", spec.PriorityClassName), func() { spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = "", nil, nil }},
		{flux.NewID(flux.RuntimeClassKind, "", *cmp.Or(spec.RuntimeClassName, new(""))), func() { spec.RuntimeClassName, spec.Overhead = nil, nil }},
	} {
		e, isAccount := n.Changed(need.id), need.id.GroupKind == flux.AccountKind
		switch {
		case isAccount && need.id.Name == workload.DefaultAccount:
		case e != nil && (e.Action == result.Delete || t.runsBefore(e)), e == nil && isAccount && n.isNew && n.staysMissing(t, need.id):
			return nil, false, &admission.Refusal{Cause: admission.Missing, By: need.id}
		case e != nil && e.Live == nil, isAccount && n.isNew:
			need.drop()
			altered = true
		}
	}
	return sent, altered, nil
}

// restore returns the Pod as the server has mutated it, without what it did for reasons that the change ends.
func (n *namespace) restore(h hearing, wanted *corev1.Pod) *corev1.Pod {
	made := cluster.Typed[corev1.Pod](h.object)
	if len(made) == 0 {
		return wanted
	}
	pod := made[0]
	if pod.Namespace = n.name; h.altered {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = wanted.Spec.ServiceAccountName, wanted.Spec.DeprecatedServiceAccount
		pod.Spec.PriorityClassName = cmp.Or(wanted.Spec.PriorityClassName, pod.Spec.PriorityClassName)
		pod.Spec.RuntimeClassName = cmp.Or(wanted.Spec.RuntimeClassName, pod.Spec.RuntimeClassName)
	}
	own := map[string]*corev1.Container{}
	for _, container := range workload.Containers(&wanted.Spec) {
		own[container.Name] = container
	}
	if n.isNew || n.relabelled { // A namespace's labels decide which containers are injected.
		injected := func(container corev1.Container) bool { return own[container.Name] == nil }
		pod.Spec.Containers, pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.Containers, injected), slices.DeleteFunc(pod.Spec.InitContainers, injected)
	}
	if n.newLimits && pod.Annotations["kubernetes.io/limit-ranger"] != "" {
		for _, container := range workload.Containers(&pod.Spec) {
			if template := own[container.Name]; template != nil {
				container.Resources = template.Resources
			}
		}
	}
	return pod
}

// judgePod does the parts of admission that change, or that the server did not get to. It gives the Pod its default resources.
func (n *namespace) judgePod(ctx context.Context, t *trial, h hearing, pod *corev1.Pod) (*admission.Refusal, error) {
	if n.newLimits || h.object == nil {
		limits, err := n.limits(ctx)
		if err != nil {
			return nil, err
		}
		limits.SetDefaults(pod)
		if refusal := limits.JudgePod(pod); refusal != nil && (n.newLimits || !n.cleared(h, admission.LimitRange)) {
			return refusal, nil
		}
	}
	if h.stands && h.refusal.Cause == admission.PodSecurity {
		return admission.JudgeSecurity(h.refusal.Level(), pod), nil
	}
	if n.newLevel || !n.cleared(h, admission.PodSecurity) {
		level, set, err := n.levelOf(ctx, n.name)
		if err != nil {
			return nil, err
		}
		if set {
			if refusal := admission.JudgeSecurity(level, pod); refusal != nil {
				return refusal, nil
			}
		}
	}
	return n.judgePolicies(ctx, t, h, workload.Pod, pod)
}

// admitClaim returns a StatefulSet's claim as it is admitted, given room, and any refusal.
func (n *namespace) admitClaim(ctx context.Context, t *trial, claim *corev1.PersistentVolumeClaim) (*corev1.PersistentVolumeClaim, *admission.Refusal, error) {
	h, err := n.hear(ctx, t, flux.ClaimKind, claim, false)
	if err != nil {
		return nil, nil, err
	}
	if made := cluster.Typed[corev1.PersistentVolumeClaim](h.object); len(made) > 0 {
		claim, made[0].Namespace = made[0], n.name
	}
	var refusal *admission.Refusal
	if n.newLimits || !n.cleared(h, admission.LimitRange) {
		var limits admission.Limits
		limits, err = n.limits(ctx)
		refusal = limits.JudgeClaim(claim)
	}
	if refusal == nil && err == nil {
		refusal, err = n.judgePolicies(ctx, t, h, flux.ClaimKind, claim)
	}
	refusal, err = h.verdict(refusal, err)
	return claim, refusal, err
}

// judgePolicies evaluates the policies that change, and the others too if the server's word on them does not hold.
func (n *namespace) judgePolicies(ctx context.Context, t *trial, h hearing, kind schema.GroupKind, object runtime.Object) (*admission.Refusal, error) {
	all := n.differs(h) || !n.cleared(h, admission.Policy)
	if !all && len(n.ChangedOf(admission.PolicyKind))+len(n.ChangedOf(admission.BindingKind)) == 0 {
		return nil, nil
	}
	bindings, limit := n.bindings(ctx)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err = cmp.Or(fault.IfTemporary(limit), err); err != nil {
		return nil, err
	}
	resource, _ := n.Live.Catalog.Preferred(kind)
	request := policy.Request{
		Resource: resource, Object: &unstructured.Unstructured{Object: fields}, User: workload.Creator(t.id.GroupKind), Exact: h.object != nil,
		Admit: n.Admits(t.id),
	}
	for _, binding := range bindings {
		if !all && !n.alters(binding) {
			continue
		}
		refusal, err := binding.Judge(ctx, request)
		if refusal != nil || fault.Is(err, fault.Temporary) {
			return refusal, err
		}
		if err != nil && (n.alters(binding) || h.refusal != nil && h.refusal.By == binding.Policy()) {
			limit = err
		}
	}
	return nil, limit
}
