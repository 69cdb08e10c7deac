package admission

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules"

	"github.com/preflux/preflux/kube/internal/cluster"
)

// RuleKinds are the kinds whose objects put admission rules on requests.
var RuleKinds = append([]schema.GroupKind{PolicyKind, {Group: group, Kind: "MutatingAdmissionPolicy"}}, WebhookKinds...)

// MayCall reports whether one of some objects of the [RuleKinds] has a rule for a request, at any API version.
// It does not look at their selectors, conditions and bindings.
func MayCall(objects []*unstructured.Unstructured, request admission.Attributes) bool {
	type ruled struct {
		Webhooks []struct {
			Rules []registration.RuleWithOperations `json:"rules"`
		} `json:"webhooks"`
		Spec struct {
			MatchConstraints struct {
				ResourceRules []registration.RuleWithOperations `json:"resourceRules"`
			} `json:"matchConstraints"`
		} `json:"spec"`
	}
	var all []registration.RuleWithOperations
	for _, object := range cluster.Typed[ruled](objects...) {
		all = append(all, object.Spec.MatchConstraints.ResourceRules...)
		for _, webhook := range object.Webhooks {
			all = append(all, webhook.Rules...)
		}
	}
	return slices.ContainsFunc(all, func(rule registration.RuleWithOperations) bool {
		rule.APIVersions = []string{"*"}
		return (&rules.Matcher{Rule: rule, Attr: request}).Matches()
	})
}
