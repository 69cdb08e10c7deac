// Package admission tells which of the API server's admission plugins has refused an object,
// and judges as Pod Security and LimitRanger do, for settings that the server does not have yet.
package admission

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/flux"
)

// The kinds that bear on admission.
var (
	LimitRangeKind = schema.GroupKind{Kind: "LimitRange"}
	QuotaKind      = schema.GroupKind{Kind: "ResourceQuota"}
	PolicyKind     = schema.GroupKind{Group: group, Kind: "ValidatingAdmissionPolicy"}
	BindingKind    = schema.GroupKind{Group: group, Kind: "ValidatingAdmissionPolicyBinding"}
	WebhookKinds   = []schema.GroupKind{{Group: group, Kind: "ValidatingWebhookConfiguration"}, {Group: group, Kind: "MutatingWebhookConfiguration"}}
)

const group = "admissionregistration.k8s.io"

// A Cause is the part of admission that refuses.
type Cause int

// The causes, in the order in which the server gets to them.
const (
	// Invalid is validation, and any plugin that has no cause of its own.
	Invalid Cause = iota
	// Missing is a service account, a priority class or a runtime class that does not exist.
	Missing
	LimitRange
	PodSecurity
	Policy
	Webhook
	// QuotaTerms is what quotas ask apart from room: that containers state their resources, or that some quota covers the Pod.
	QuotaTerms
	Quota
)

// A Refusal says why an object is not admitted.
type Refusal struct {
	Cause Cause
	// By is the object that refuses or is missing, if that is known. For Pod Security it is the Namespace.
	By flux.ID
	// Message is the whole reason, which may quote the object. Rule is a shorter one that quotes only By.
	Message, Rule string
	// Temporary is set if a webhook gave no answer.
	Temporary bool
}

var (
	preamble = regexp.MustCompile(`^\S+ "[^"]*" is (forbidden|invalid): `)
	// Each pattern is anchored, since a policy or a webhook may say anything. Its group names the object.
	refusals = []struct {
		pattern *regexp.Regexp
		cause   Cause
		by      schema.GroupKind
	}{
		{regexp.MustCompile(`^error looking up service account \S+ serviceaccount "(.+)" not found`), Missing, flux.AccountKind},
		{regexp.MustCompile(`^no PriorityClass with name (\S+) was found`), Missing, flux.PriorityClassKind},
		{regexp.MustCompile(`^pod rejected: RuntimeClass "(.+)" not found`), Missing, flux.RuntimeClassKind},
		{regexp.MustCompile(`^\[?((minimum|maximum) \S+ usage|\S+ max limit to request ratio) per `), LimitRange, schema.GroupKind{}},
		{violation, PodSecurity, schema.GroupKind{}},
		{regexp.MustCompile(`^ValidatingAdmissionPolicy '([^']+)'`), Policy, PolicyKind},
		{regexp.MustCompile(`^(admission webhook "|Internal error occurred: failed calling webhook)`), Webhook, schema.GroupKind{}},
		{regexp.MustCompile(`^failed quota: ([^:]+)`), QuotaTerms, QuotaKind},
		{regexp.MustCompile(`^insufficient quota to `), QuotaTerms, schema.GroupKind{}},
		{regexp.MustCompile(`^(?:exceeded|status unknown for) quota: ([^,]+)`), Quota, QuotaKind},
	}
)

// Read sorts the server's refusal of an object in a namespace.
func Read(refusal error, namespace string) *Refusal {
	r := &Refusal{Message: preamble.ReplaceAllString(refusal.Error(), ""), Temporary: cluster.WebhookDown(refusal)}
	for _, known := range refusals {
		match := known.pattern.FindStringSubmatch(r.Message)
		if match == nil {
			continue
		}
		switch r.Cause = known.cause; {
		case r.Cause == PodSecurity:
			r.By = flux.NewID(flux.NamespaceKind, "", namespace)
		case known.by == flux.AccountKind || known.by == QuotaKind:
			r.By = flux.NewID(known.by, namespace, match[1])
		case !known.by.Empty():
			r.By = flux.NewID(known.by, "", match[1])
		}
		break
	}
	return r
}

var exceeded = regexp.MustCompile(`^exceeded quota: [^,]+, requested: (\S+), used: `)

// Requested returns what a Pod asks for of the resources that a full quota lacks, or nil.
func (r *Refusal) Requested() corev1.ResourceList {
	match := exceeded.FindStringSubmatch(r.Message)
	if match == nil {
		return nil
	}
	requested := corev1.ResourceList{}
	for entry := range strings.SplitSeq(match[1], ",") {
		name, amount, _ := strings.Cut(entry, "=")
		requested[corev1.ResourceName(name)], _ = resource.ParseQuantity(amount) // The server has written it.
	}
	return requested
}

// AboutResources reports whether validation has refused a Pod's resources, as it does when a LimitRange's default limit is below a request.
func (r *Refusal) AboutResources() bool {
	return r.Cause == Invalid && strings.Contains(r.Message, ".resources.requests")
}

// Reason returns the cause as rules know it.
func (r *Refusal) Reason() fact.Cause {
	switch {
	case r.Temporary:
		return fact.WebhookDown
	case r.Cause == QuotaTerms:
		return fact.QuotaTerms
	default:
		return fact.Invalid
	}
}
