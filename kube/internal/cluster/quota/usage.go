// Package quota works out whether rollouts fit a namespace's ResourceQuotas.
// A dry run cannot tell, since it asks for one Pod beside all that run now.
package quota

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quotas "k8s.io/apiserver/pkg/quota/v1"
	helpers "k8s.io/component-helpers/resource"

	"github.com/preflux/preflux/kube/internal/cluster/workload"
)

// A Usage is what one Pod or claim counts for. The zero Usage counts for nothing.
type Usage struct {
	resources corev1.ResourceList
	// pod is nil for a claim.
	pod *corev1.Pod
	// stated is set if the server has found all resources stated that the quotas ask for.
	stated bool
}

var one = resource.MustParse("1")

// OfPod returns the usage of a Pod that has been admitted.
func OfPod(pod *corev1.Pod) Usage {
	resources := corev1.ResourceList{"count/pods": one}
	if workload.Ended(pod) {
		return Usage{resources: resources, pod: pod}
	}
	resources[corev1.ResourcePods] = one
	for name, amount := range helpers.PodRequests(pod, helpers.PodResourcesOptions{}) {
		resources[name], resources["requests."+name] = amount, amount
	}
	for name, amount := range helpers.PodLimits(pod, helpers.PodResourcesOptions{}) {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			resources["limits."+name] = amount
		}
	}
	return Usage{resources: quotas.RemoveZeros(resources), pod: pod}
}

// AsCounted corrects a Pod's usage by what the server has counted of it, after mutations that it did not show.
// sameQuotas says that the quotas are those which the server has held it to.
func (u Usage) AsCounted(requested corev1.ResourceList, sameQuotas bool) Usage {
	u.resources, u.stated = workload.WithDefaults(requested, u.resources), sameQuotas
	return u
}

// OfClaim returns the usage of a claim that has been admitted.
func OfClaim(claim *corev1.PersistentVolumeClaim) Usage {
	storage := claim.Spec.Resources.Requests[corev1.ResourceStorage]
	resources := corev1.ResourceList{"count/persistentvolumeclaims": one, corev1.ResourcePersistentVolumeClaims: one, corev1.ResourceRequestsStorage: storage}
	if class := claim.Spec.StorageClassName; class != nil && *class != "" {
		prefix := corev1.ResourceName(*class + ".storageclass.storage.k8s.io/")
		resources[prefix+corev1.ResourcePersistentVolumeClaims], resources[prefix+corev1.ResourceRequestsStorage] = one, storage
	}
	return Usage{resources: quotas.RemoveZeros(resources)}
}

// under returns what n objects of this usage add to a quota.
func (u Usage) under(quota *corev1.ResourceQuota, n int64) corev1.ResourceList {
	added := corev1.ResourceList{}
	if !u.inScope(quota) {
		return added
	}
	for name := range quota.Spec.Hard {
		if amount, uses := u.resources[name]; uses {
			amount = amount.DeepCopy()
			amount.Mul(n)
			added[name] = amount
		}
	}
	return added
}

// unspecified returns the resources of a quota that every container must state, and some does not.
func (u Usage) unspecified(quota *corev1.ResourceQuota) (names []corev1.ResourceName) {
	if u.pod == nil || u.stated || !u.inScope(quota) || helpers.IsPodLevelResourcesSet(u.pod) {
		return nil
	}
	for name := range quota.Spec.Hard {
		bare, isLimit := strings.CutPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
		lacks := func(container *corev1.Container) bool {
			stated := container.Resources.Requests
			if isLimit {
				stated = container.Resources.Limits
			}
			_, found := stated[corev1.ResourceName(bare)]
			return !found
		}
		if (bare == "cpu" || bare == "memory") && slices.ContainsFunc(workload.Containers(&u.pod.Spec), lacks) {
			names = append(names, name)
		}
	}
	return names
}

func (u Usage) inScope(quota *corev1.ResourceQuota) bool {
	scopes := slices.Clone(cmp.Or(quota.Spec.ScopeSelector, &corev1.ScopeSelector{}).MatchExpressions)
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		return u.pod == nil || !matches(u.pod, scope)
	})
}

func matches(pod *corev1.Pod, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return (pod.Spec.ActiveDeadlineSeconds != nil) == (scope.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		return bestEffort(pod) == (scope.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		class := pod.Spec.PriorityClassName
		switch scope.Operator {
		case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
			return slices.Contains(scope.Values, class) == (scope.Operator == corev1.ScopeSelectorOpIn)
		default:
			return (class != "") == (scope.Operator == corev1.ScopeSelectorOpExists)
		}
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return looksAcrossNamespaces(cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}))
	default:
		return false
	}
}

func bestEffort(pod *corev1.Pod) bool {
	options := helpers.PodResourcesOptions{ExcludeOverhead: true}
	asked := quotas.Add(helpers.PodRequests(pod, options), helpers.PodLimits(pod, options))
	return asked.Cpu().IsZero() && asked.Memory().IsZero()
}

func looksAcrossNamespaces(affinity *corev1.Affinity) bool {
	near, far := cmp.Or(affinity.PodAffinity, &corev1.PodAffinity{}), cmp.Or(affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	terms := slices.Concat(near.RequiredDuringSchedulingIgnoredDuringExecution, far.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range slices.Concat(near.PreferredDuringSchedulingIgnoredDuringExecution, far.PreferredDuringSchedulingIgnoredDuringExecution) {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	})
}
