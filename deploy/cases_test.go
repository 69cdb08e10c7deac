package deploy_test

import (
	"strings"
	"testing"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// TestRecordedCasesUnderTheAccount plans cases that between them use each kind of right that the role grants.
func TestRecordedCasesUnderTheAccount(t *testing.T) {
	for _, recorded := range kubetest.Cases(t,
		"basic-create-update-delete", "basic-rejected-by-server", "check-adopt-strips-fields", "check-missing-storage-class",
		"check-patch-custom-resource", "flux-admission-policy", "flux-crd-gains-field", "flux-immutable-with-force",
		"flux-new-namespace", "flux-prune-namespace", "flux-tenant-arrives-with-rights", "flux-tenant-lacks-rights",
		"helm-values-change", "secret-substituted-into-configmap",
	) {
		t.Run(recorded.Name, func(t *testing.T) {
			cluster := kubetest.Shared(t)
			repo := cluster.Load(t, recorded)
			kubeconfig := install(t, cluster, withTenant)
			grantCustomResources(t, cluster, kubeconfig)
			checkCase(t, cluster, recorded, repo, kubeconfig)
		})
	}
}

// checkCase holds an account's plan to what Flux did, and to an administrator's plan.
func checkCase(t *testing.T, cluster *kubetest.Cluster, recorded *kubetest.Case, repo, kubeconfig string) {
	t.Helper()
	output := plan(t, repo, kubeconfig)
	if faults := recorded.Faults(output); len(faults) > 0 {
		t.Errorf("%s\n\n%s", strings.Join(faults, "\n"), output.Text)
	}
	if admin := plan(t, repo, cluster.Kubeconfig); output.Text != admin.Text {
		t.Errorf("the account's plan:\n%s\nis not an administrator's:\n%s", output.Text, admin.Text)
	}
}

// withTenant lets preflux impersonate the tenants of the recorded cases.
const withTenant = `
  path: deploy
  components: [components/impersonation]
  patches:
    - target: {kind: ClusterRole, name: preflux-impersonation}
      patch: '[{"op": "replace", "path": "/rules/0/resourceNames", "value": ["team", "tenant"]}]'`

func TestTenantsGetTrueAnswersWithoutImpersonation(t *testing.T) {
	for _, recorded := range kubetest.Cases(t, "*-tenant-*", "*service-account*", "flux-binding-mends-other") {
		t.Run(recorded.Name, func(t *testing.T) {
			cluster := kubetest.Shared(t)
			repo := cluster.Load(t, recorded)
			kubeconfig := install(t, cluster, "{path: deploy}")
			grantCustomResources(t, cluster, kubeconfig)
			output := plan(t, repo, kubeconfig)
			if faults := recorded.Faults(output); len(faults) > 0 || strings.Contains(output.JSON, `"rule": "unverified"`) {
				t.Errorf("%s\n\n%s", strings.Join(faults, "\n"), output.Text)
			}
		})
	}
}

func TestWhatTheRoleCannotReachWaits(t *testing.T) {
	cluster := kubetest.Shared(t)
	repo := cluster.Load(t, kubetest.Cases(t, "check-patch-custom-resource")[0])
	output := plan(t, repo, install(t, cluster, "{path: deploy}"))
	for _, want := range []string{`"conclusion": "action_required"`, `"rule": "unverified"`, "preflux rbac"} {
		if !strings.Contains(output.JSON, want) {
			t.Errorf("the plan lacks %s:\n%s", want, output.Text)
		}
	}
}

func plan(t *testing.T, repo, kubeconfig string) kubetest.Output {
	t.Helper()
	planner, err := kube.NewPlanner(kube.Settings{Offline: true})
	must(t, err)
	defer planner.Close()
	plan, err := planner.Plan(t.Context(), kube.Request{
		Dir: repo, Base: kubetest.BaseBranch, Head: kubetest.HeadBranch, Clusters: []kube.Cluster{{Kubeconfig: kubeconfig}},
	})
	must(t, err)
	plan.Took = 0
	report := checks.Evaluate(plan, checks.Policy{})
	var json, text strings.Builder
	must(t, report.WriteJSON(&json))
	must(t, report.WriteText(&text, false))
	return kubetest.Output{JSON: json.String(), Markdown: report.Markdown(0), Text: text.String()}
}

// The role may not dry-run an admission policy, so such a plan is not an administrator's, but must find the same Pods.
func TestPodsAreJudgedUnderTheAccount(t *testing.T) {
	for _, recorded := range kubetest.Cases(t,
		"pod-account-arrives", "pod-full-quota-no-surge", "pod-namespace-tightened", "pod-policy-arrives", "pod-policy-refuses",
	) {
		t.Run(recorded.Name, func(t *testing.T) {
			cluster := recorded.Options().Shared(t)
			repo := cluster.Load(t, recorded)
			output := plan(t, repo, install(t, cluster, "{path: deploy}"))
			if faults := recorded.Faults(output); len(faults) > 0 {
				t.Errorf("%s\n\n%s", strings.Join(faults, "\n"), output.Text)
			}
		})
	}
}
