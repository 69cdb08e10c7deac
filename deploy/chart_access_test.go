package deploy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestRecordedCasesUnderTheChartsAccount(t *testing.T) {
	for _, recorded := range kubetest.Cases(t, "basic-create-update-delete", "check-patch-custom-resource", "flux-tenant-lacks-rights", "helm-values-change") {
		t.Run(recorded.Name, func(t *testing.T) {
			cluster := kubetest.Shared(t)
			repo := cluster.Load(t, recorded)
			kubeconfig := installChart(t, cluster, "tools", "review", "impersonation: {accounts: [team, tenant]}").kubeconfig("review-preflux")
			checkCase(t, cluster, recorded, repo, kubeconfig)
		})
	}
}

func TestReleasesShareAClusterAndCanOnlyDryRun(t *testing.T) {
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", crd("widgets", "Widget", "example.com"))
	first := installChart(t, cluster, "preflux", "preflux")
	second := installChart(t, cluster, "tools", "preflux", "serviceAccount: {name: reviewer}")
	third := installChart(t, cluster, "tools", "remote", "{accessOnly: true, config: null, credentials: null}")
	checkOnlyDryRuns(t, first.kubeconfig("preflux"), guard+".preflux.preflux")
	first.uninstall()
	checkOnlyDryRuns(t, second.kubeconfig("reviewer"), guard+".preflux.tools")
	checkOnlyDryRuns(t, third.kubeconfig("remote-preflux"), guard+".remote-preflux.tools")

	token := get[corev1.Secret](t, cluster, "tools", "remote-preflux-token")
	if token.Type != corev1.SecretTypeServiceAccountToken || token.Annotations[corev1.ServiceAccountNameKey] != "remote-preflux" {
		t.Errorf("the token's Secret is %v", token)
	}
	if kinds := kindsOf(t, cluster, "remote"); !slices.Equal(kinds, []string{"Secret", "ServiceAccount"}) {
		t.Errorf("accessOnly makes %v", kinds)
	}
}

func TestTheChartAndKustomizeGiveTheSameAccess(t *testing.T) {
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", crd("widgets", "Widget", "example.com"))
	lookalike := kubetest.Object(t, crd("mutatingadmissionpolicies", "Lookalike", "admissionregistration.k8s.io"))
	lookalike.SetAnnotations(map[string]string{"api-approved.kubernetes.io": "unapproved"})
	must(t, cluster.Client.Create(t.Context(), lookalike))
	install(t, cluster, "{path: deploy/access}")
	installChart(t, cluster, "tools", "review")

	printed, err := kube.Role(t.Context(), kube.Cluster{Kubeconfig: cluster.Kubeconfig})
	must(t, err)
	var custom rbacv1.ClusterRole
	must(t, yaml.Unmarshal(printed, &custom))
	rules := append(get[rbacv1.ClusterRole](t, cluster, "", "preflux").Rules, custom.Rules...)
	if diff := cmp.Diff(rules, get[rbacv1.ClusterRole](t, cluster, "", "review-preflux.tools").Rules); diff != "" {
		t.Errorf("the role (-deploy/access and preflux rbac +chart):\n%s", diff)
	}

	const chartsGuard = guard + ".review-preflux.tools"
	policy := get[admissionv1.ValidatingAdmissionPolicy](t, cluster, "", guard).Spec
	policy.MatchConditions[0].Expression = strings.Replace(policy.MatchConditions[0].Expression, "preflux:preflux", "tools:review-preflux", 1)
	if diff := cmp.Diff(policy, get[admissionv1.ValidatingAdmissionPolicy](t, cluster, "", chartsGuard).Spec); diff != "" {
		t.Errorf("the policy (-deploy/access +chart):\n%s", diff)
	}
	binding := get[admissionv1.ValidatingAdmissionPolicyBinding](t, cluster, "", guard).Spec
	binding.PolicyName = chartsGuard
	if diff := cmp.Diff(binding, get[admissionv1.ValidatingAdmissionPolicyBinding](t, cluster, "", chartsGuard).Spec); diff != "" {
		t.Errorf("the policy's binding (-deploy/access +chart):\n%s", diff)
	}
}

func TestTheChartsRights(t *testing.T) {
	type do = authorizationv1.ResourceAttributes
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", "apiVersion: v1\nkind: Namespace\nmetadata: {name: web}")
	account := connect(t, installChart(t, cluster, "tools", "preflux", `
impersonation: {accounts: [tenant], namespaces: [web]}
rbac: {extraRules: [{apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get]}]}`).kubeconfig("preflux"))
	for attributes, want := range map[do]bool{
		{Verb: "impersonate", Resource: "serviceaccounts", Namespace: "web", Name: "tenant"}:         true,
		{Verb: "impersonate", Resource: "serviceaccounts", Namespace: "web", Name: "other"}:          false,
		{Verb: "impersonate", Resource: "serviceaccounts", Namespace: "flux-system", Name: "tenant"}: false,
		{Verb: "get", Group: "metrics.k8s.io", Resource: "pods"}:                                     true,

		// What judging a workload's Pods takes, besides their dry runs.
		{Verb: "list", Resource: "resourcequotas"}:                                                           true,
		{Verb: "list", Resource: "limitranges"}:                                                              true,
		{Verb: "list", Resource: "serviceaccounts"}:                                                          true,
		{Verb: "list", Group: "scheduling.k8s.io", Resource: "priorityclasses"}:                              true,
		{Verb: "list", Group: "apps", Resource: "statefulsets"}:                                              true,
		{Verb: "list", Group: "batch", Resource: "cronjobs"}:                                                 true,
		{Verb: "list", Group: "admissionregistration.k8s.io", Resource: "validatingadmissionpolicies"}:       true,
		{Verb: "list", Group: "admissionregistration.k8s.io", Resource: "validatingadmissionpolicybindings"}: true,

		// Of aggregated APIs, only OpenShift's are known to enforce the write guard.
		{Verb: "patch", Group: "route.openshift.io", Resource: "routes"}:                              true,
		{Verb: "create", Group: "route.openshift.io", Resource: "routes", Subresource: "custom-host"}: true,
		{Verb: "update", Group: "route.openshift.io", Resource: "routes"}:                             false,

		// Gateway API and Flux Operator may be installed after preflux.
		{Verb: "list", Group: "gateway.networking.k8s.io", Resource: "gateways"}:                true,
		{Verb: "list", Group: "gateway.networking.k8s.io", Resource: "httproutes"}:              true,
		{Verb: "list", Group: "gateway.networking.k8s.io", Resource: "referencegrants"}:         true,
		{Verb: "watch", Group: "fluxcd.controlplane.io", Resource: "fluxinstances"}:             true,
		{Verb: "watch", Group: "fluxcd.controlplane.io", Resource: "resourcesets"}:              true,
		{Verb: "watch", Group: "fluxcd.controlplane.io", Resource: "resourcesetinputproviders"}: true,
	} {
		if got := may(t, account, attributes); got != want {
			t.Errorf("%s %s %s/%s: allowed = %v", attributes.Verb, attributes.Resource, attributes.Namespace, attributes.Name, got)
		}
	}
}
