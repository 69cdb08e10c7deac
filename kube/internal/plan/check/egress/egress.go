// Package egress finds the Pods that a namespace's NetworkPolicies, taken together, cut off from DNS.
package egress

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

var policyKind = schema.GroupKind{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}

// otherPolicies are those of network plugins and of administrators, which may allow DNS by themselves.
var otherPolicies = []schema.GroupKind{
	{Group: "cilium.io", Kind: "CiliumNetworkPolicy"}, {Group: "cilium.io", Kind: "CiliumClusterwideNetworkPolicy"},
	{Group: "crd.projectcalico.org", Kind: "NetworkPolicy"}, {Group: "crd.projectcalico.org", Kind: "GlobalNetworkPolicy"},
	{Group: "crd.antrea.io", Kind: "ClusterNetworkPolicy"},
	{Group: "policy.networking.k8s.io", Kind: "AdminNetworkPolicy"}, {Group: "policy.networking.k8s.io", Kind: "ClusterNetworkPolicy"},
}

// dnsNamespaces are where Kubernetes and OpenShift run their name servers.
var dnsNamespaces = []string{metav1.NamespaceSystem, "openshift-dns"}

// Check is an [after.Check].
var Check = after.Each(check, policyKind)

func check(ctx context.Context, c after.Change) ([]after.Finding, error) {
	if !c.Touches("spec") || c.Secretive("spec") || slices.Contains(dnsNamespaces, c.Namespace) || c.With.AnyUnrendered() {
		return nil, nil
	}
	workloads, err := c.With.ListAll(ctx, c.Namespace, append(slices.Clip(workload.Lasting), workload.CronJob)...)
	if err != nil {
		return nil, err
	}
	var cutOff []redact.Text
	for _, object := range workloads {
		if !concerns(c.Object, object) && !concerns(c.Live, object) || workload.Template(object).Spec.HostNetwork {
			continue
		}
		worse, err := c.Worsens(func(on after.Reader) (bool, error) { return lacksDNS(ctx, on, object) })
		if err != nil {
			return nil, err
		}
		if worse {
			cutOff = append(cutOff, redact.LiveObject(object))
		}
	}
	if len(cutOff) == 0 {
		return nil, nil
	}
	if others, err := c.With.ListAll(ctx, "", otherPolicies...); len(others) > 0 || err != nil {
		return nil, err
	}
	return []after.Finding{c.Finding(result.Note{Kind: fact.DNSCutOff, Items: cutOff}, diff.Keys("spec", "egress"))}, nil
}

// concerns reports whether a policy, which may be nil, limits what a workload's Pods may reach.
func concerns(policy, object *unstructured.Unstructured) bool {
	spec := after.As[networkingv1.NetworkPolicy](policy).Spec
	limits := slices.Contains(spec.PolicyTypes, networkingv1.PolicyTypeEgress) || len(spec.PolicyTypes) == 0 && len(spec.Egress) > 0
	return limits && workload.SelectedBy(object, &spec.PodSelector)
}

func lacksDNS(ctx context.Context, on after.Reader, object *unstructured.Unstructured) (bool, error) {
	policies, err := on.List(ctx, policyKind, object.GetNamespace())
	policies = slices.DeleteFunc(policies, func(policy *unstructured.Unstructured) bool { return !concerns(policy, object) })
	for _, policy := range policies {
		for _, rule := range after.As[networkingv1.NetworkPolicy](policy).Spec.Egress {
			if allowed, err := mayAllowDNS(ctx, on, rule); allowed || err != nil {
				return false, err
			}
		}
	}
	return len(policies) > 0, err
}

// mayAllowDNS gives a rule the benefit of every doubt, such as whether an address block holds the name server.
func mayAllowDNS(ctx context.Context, on after.Reader, rule networkingv1.NetworkPolicyEgressRule) (bool, error) {
	if len(rule.Ports) > 0 && !slices.ContainsFunc(rule.Ports, mayBeDNS) {
		return false, nil
	}
	for _, peer := range rule.To {
		if peer.IPBlock != nil {
			return true, nil
		}
		selector, _ := metav1.LabelSelectorAsSelector(peer.NamespaceSelector) // The server has validated it.
		for _, name := range dnsNamespaces {
			namespace, err := on.Get(ctx, flux.NewID(flux.NamespaceKind, "", name))
			if err != nil || namespace != nil && selector.Matches(labels.Set(namespace.GetLabels())) {
				return true, err
			}
		}
	}
	return len(rule.To) == 0, nil
}

func mayBeDNS(port networkingv1.NetworkPolicyPort) bool {
	if port.Protocol == nil || *port.Protocol != corev1.ProtocolUDP {
		return false
	}
	if port.Port == nil || port.Port.Type == intstr.String {
		return true
	}
	last := *cmp.Or(port.EndPort, &port.Port.IntVal)
	return slices.ContainsFunc([]int32{53, 1053, 5353}, func(dns int32) bool { return port.Port.IntVal <= dns && dns <= last })
}
