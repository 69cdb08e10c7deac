package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	helpers "k8s.io/component-helpers/resource"

	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/flux"
)

// Limits are the LimitRanges of a namespace, as the server stores them. Kubernetes has LimitRanger in no library.
type Limits []*corev1.LimitRange

// SetDefaults gives a Pod's containers the requests and limits that they lack.
func (l Limits) SetDefaults(pod *corev1.Pod) {
	for _, limitRange := range l {
		for _, item := range limitRange.Spec.Limits {
			if item.Type != corev1.LimitTypeContainer {
				continue
			}
			for _, container := range workload.Containers(&pod.Spec) {
				container.Resources.Limits = workload.WithDefaults(container.Resources.Limits, item.Default)
				container.Resources.Requests = workload.WithDefaults(container.Resources.Requests, item.DefaultRequest)
			}
		}
	}
}

// JudgePod returns why the limits refuse a Pod that has their defaults, or nil.
func (l Limits) JudgePod(pod *corev1.Pod) *Refusal {
	return l.judge(func(item corev1.LimitRangeItem) (breaches []breach) {
		switch item.Type {
		case corev1.LimitTypeContainer:
			for _, container := range workload.Containers(&pod.Spec) {
				breaches = slices.Concat(breaches, belowRequest(item, container.Resources), breachesOf(item, container.Resources.Requests, container.Resources.Limits))
			}
		case corev1.LimitTypePod:
			options := helpers.PodResourcesOptions{ExcludeOverhead: true}
			return breachesOf(item, helpers.PodRequests(pod, options), helpers.PodLimits(pod, options))
		}
		return breaches
	})
}

// JudgeClaim returns why the limits refuse a claim, or nil.
func (l Limits) JudgeClaim(claim *corev1.PersistentVolumeClaim) *Refusal {
	return l.judge(func(item corev1.LimitRangeItem) []breach {
		if item.Type != corev1.LimitTypePersistentVolumeClaim {
			return nil
		}
		return breachesOf(item, claim.Spec.Resources.Requests, nil)
	})
}

// A breach is a rule of a LimitRange, and what the object has instead.
type breach struct{ rule, but string }

func (l Limits) judge(check func(corev1.LimitRangeItem) []breach) *Refusal {
	for _, limitRange := range l {
		var rules, messages []string
		for _, item := range limitRange.Spec.Limits {
			for _, b := range check(item) {
				rules, messages = append(rules, b.rule), append(messages, b.rule+", but "+b.but)
			}
		}
		if len(rules) > 0 {
			return &Refusal{
				Cause: LimitRange, By: flux.NewID(LimitRangeKind, limitRange.Namespace, limitRange.Name), Message: joined(messages), Rule: joined(rules),
			}
		}
	}
	return nil
}

func joined(parts []string) string {
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), "; ")
}

// belowRequest finds the default limits that make a container invalid.
func belowRequest(item corev1.LimitRangeItem, resources corev1.ResourceRequirements) (breaches []breach) {
	for name, limit := range item.Default {
		if request := resources.Requests[name]; limit.Equal(resources.Limits[name]) && request.Cmp(limit) > 0 {
			breaches = append(breaches, breach{fmt.Sprintf("default %s limit per Container is %s", name, &limit), "request is " + request.String()})
		}
	}
	return breaches
}

func breachesOf(item corev1.LimitRangeItem, requests, limits corev1.ResourceList) (breaches []breach) {
	// within holds both values to a bound, on whose wrong side they compare as beyond. One of the two must be given.
	within := func(word string, bounds corev1.ResourceList, beyond int, required string) {
		for _, name := range slices.Sorted(maps.Keys(bounds)) {
			bound := bounds[name]
			rule := fmt.Sprintf("%s %s usage per %s is %s", word, name, item.Type, &bound)
			for what, list := range map[string]corev1.ResourceList{"request": requests, "limit": limits} {
				if value, given := list[name]; !given && what == required {
					breaches = append(breaches, breach{rule, "no " + what + " is specified"})
				} else if given && value.Cmp(bound) == beyond {
					breaches = append(breaches, breach{rule, what + " is " + value.String()})
				}
			}
		}
	}
	within("minimum", item.Min, -1, "request")
	if item.Type == corev1.LimitTypePersistentVolumeClaim {
		within("maximum", item.Max, 1, "request")
		return breaches
	}
	within("maximum", item.Max, 1, "limit")
	for name, most := range item.MaxLimitRequestRatio {
		rule := fmt.Sprintf("%s max limit to request ratio per %s is %s", name, item.Type, &most)
		if request, limit := requests[name], limits[name]; request.IsZero() || limit.IsZero() {
			breaches = append(breaches, breach{rule, "the request or the limit is not specified"})
		} else if ratio := milli(limit) / milli(request); ratio*1000 > milli(most) {
			breaches = append(breaches, breach{rule, fmt.Sprintf("provided ratio is %.2f", ratio)})
		}
	}
	return breaches
}

func milli(q resource.Quantity) float64 { return float64(q.MilliValue()) }
