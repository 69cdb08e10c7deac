package quota

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	quotas "k8s.io/apiserver/pkg/quota/v1"

	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A Budget is a namespace's quotas, with what is in use of each.
type Budget struct {
	quotas []*corev1.ResourceQuota
	used   []corev1.ResourceList
}

// A Holding is a number of Pods or claims of one usage.
type Holding struct {
	Usage
	Count int64
}

// NewBudget returns the budget under some quotas. What is in use comes from
// the live quota of the same name, and where that does not count it, from the holdings.
func NewBudget(next, live []*corev1.ResourceQuota, holdings []Holding) *Budget {
	b := &Budget{quotas: next, used: make([]corev1.ResourceList, len(next))}
	for _, holding := range holdings {
		b.Add(holding.Usage, holding.Count)
	}
	for i, quota := range next {
		for _, counted := range live {
			if counted.Name == quota.Name && slices.Equal(counted.Spec.Scopes, quota.Spec.Scopes) &&
				equality.Semantic.DeepEqual(counted.Spec.ScopeSelector, quota.Spec.ScopeSelector) {
				b.used[i] = workload.WithDefaults(counted.Status.Used, b.used[i])
			}
		}
	}
	return b
}

// Add counts n more objects, whether or not they fit. n may be negative.
func (b *Budget) Add(u Usage, n int64) {
	for i, quota := range b.quotas {
		b.used[i] = quotas.Add(b.used[i], u.under(quota, n))
	}
}

func (b *Budget) clone() *Budget { return &Budget{b.quotas, slices.Clone(b.used)} }

// take adds as many of n objects as are admitted. If those are not all, it says why the next is not.
func (b *Budget) take(u Usage, n int64) (taken int64, refusal *admission.Refusal) {
	if n <= 0 {
		return 0, nil
	}
	taken = int64(sort.Search(int(n), func(more int) bool { return b.refuse(u, int64(more)+1) != nil }))
	if b.Add(u, taken); taken < n {
		refusal = b.refuse(u, 1)
	}
	return taken, refusal
}

// refuse returns why n more objects are not admitted, in the server's words, or nil.
func (b *Budget) refuse(u Usage, n int64) *admission.Refusal {
	for i, quota := range b.quotas {
		refusal := &admission.Refusal{Cause: admission.Quota, By: flux.NewID(admission.QuotaKind, quota.Namespace, quota.Name)}
		if names := u.unspecified(quota); len(names) > 0 {
			refusal.Rule = "every container must specify " + listed(names, func(name corev1.ResourceName) string { return string(name) })
			refusal.Cause, refusal.Message = admission.QuotaTerms, refusal.Rule
			return refusal
		}
		added := u.under(quota, n)
		if fits, names := quotas.LessThanOrEqual(quotas.Mask(quotas.Add(b.used[i], added), quotas.ResourceNames(added)), quota.Spec.Hard); !fits {
			amounts := func(list corev1.ResourceList) string {
				return listed(names, func(name corev1.ResourceName) string { return fmt.Sprintf("%s=%s", name, new(list[name])) })
			}
			refusal.Rule = "exceeded quota, limited: " + amounts(quota.Spec.Hard)
			refusal.Message = fmt.Sprintf("exceeded quota, requested: %s, used by then: %s, limited: %s", amounts(added), amounts(b.used[i]), amounts(quota.Spec.Hard))
			return refusal
		}
	}
	return nil
}

func listed(names []corev1.ResourceName, show func(corev1.ResourceName) string) string {
	shown := make([]string, len(names))
	for i, name := range slices.Sorted(slices.Values(names)) {
		shown[i] = show(name)
	}
	return strings.Join(shown, ",")
}
