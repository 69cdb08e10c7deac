package admission

import (
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/preflux/preflux/kube/internal/cluster"
)

// MayCall reports whether some webhook of these configurations has a rule for a request, at any API version.
// It does not look at their selectors and conditions.
func MayCall(configurations []*unstructured.Unstructured, request admission.Attributes) bool {
	type configuration struct {
		Webhooks []struct {
			Rules []registration.RuleWithOperations `json:"rules"`
		} `json:"webhooks"`
	}
	matches := func(rule registration.RuleWithOperations) bool {
		rule.APIVersions = []string{"*"}
		return (&rules.Matcher{Rule: rule, Attr: request}).Matches()
	}
	for _, c := range cluster.Typed[configuration](configurations...) {
		for _, webhook := range c.Webhooks {
			if slices.ContainsFunc(webhook.Rules, matches) {
				return true
			}
		}
	}
	return false
}
