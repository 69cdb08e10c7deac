package deploy_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

const (
	releaseGuard   = guard + ".preflux.tools"
	temporaryGuard = releaseGuard + ".temporary"
)

// wantGuards checks which policies, and which bindings of policies, the release preflux has.
func wantGuards(t *testing.T, cluster *kubetest.Cluster, want ...string) {
	t.Helper()
	for _, kind := range []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"} {
		var names []string
		for _, obj := range objectsOf(t, cluster, "preflux", "admissionregistration.k8s.io/v1", kind) {
			names = append(names, obj.GetName())
		}
		if !slices.Equal(names, want) {
			t.Errorf("%s: got %v, want %v", kind, names, want)
		}
	}
}

func TestTheGuardPrecedesTheBinding(t *testing.T) {
	cluster := kubetest.Shared(t)
	// One etcd numbers all writes.
	written := func(obj client.Object) int {
		version, err := strconv.Atoi(obj.GetResourceVersion())
		must(t, err)
		return version
	}
	guardedFirst := func(account string) {
		t.Helper()
		policy := get[admissionv1.ValidatingAdmissionPolicy](t, cluster, "", temporaryGuard)
		contains(t, policy.Spec.MatchConditions[0].Expression, `:tools:`+account+`"`)
		guarded := max(written(policy), written(get[admissionv1.ValidatingAdmissionPolicyBinding](t, cluster, "", temporaryGuard)))
		if written(get[rbacv1.ClusterRoleBinding](t, cluster, "", "preflux.tools")) < guarded {
			t.Errorf("the role was bound to %s before a guard was", account)
		}
	}
	r := newRelease(t, cluster, cluster.Kubeconfig, "tools", "preflux")
	must(t, r.install())
	guardedFirst("preflux")

	before := get[admissionv1.ValidatingAdmissionPolicy](t, cluster, "", releaseGuard).UID
	r.upgrade()
	wantGuards(t, cluster, releaseGuard)
	if get[admissionv1.ValidatingAdmissionPolicy](t, cluster, "", releaseGuard).UID != before {
		t.Error("an upgrade takes the guard away for a moment")
	}

	r.upgrade("serviceAccount: {name: renamed}")
	guardedFirst("renamed")
}

func TestHelmsProgramLeavesNoGuardBehind(t *testing.T) {
	cluster := kubetest.Shared(t)
	r := installChart(t, cluster, "tools", "preflux")
	wantGuards(t, cluster, releaseGuard)
	r.uninstall()
	wantGuards(t, cluster)
}

func TestAnInstallThatFailsAtTheGuardBindsNoRole(t *testing.T) {
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: installer, namespace: default}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: installer}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch, delete]}
  - {apiGroups: ["", apps, networking.k8s.io, rbac.authorization.k8s.io], resources: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: installer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: installer}
subjects: [{kind: ServiceAccount, namespace: default, name: installer}]`)
	kubeconfig, err := cluster.KubeconfigFor(t.Context(), "default", "installer")
	must(t, err)
	must(t, wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		return may(t, connect(t, kubeconfig), authorizationv1.ResourceAttributes{Verb: "create", Resource: "namespaces"}), nil
	}))

	contains(t, fmt.Sprint(newRelease(t, cluster, kubeconfig, "tools", "preflux").byProgram().install()), temporaryGuard, "forbidden")
	if bindings := objectsOf(t, cluster, "preflux", "rbac.authorization.k8s.io/v1", "ClusterRoleBinding"); len(bindings) > 0 {
		t.Errorf("the role is bound by %s", bindings[0].GetName())
	}

	second := newRelease(t, cluster, cluster.Kubeconfig, "tools", "preflux").byProgram()
	second.upgrade()
	wantGuards(t, cluster, releaseGuard)
	second.kubeconfig("preflux")
}

func TestAServicePlansOnlyWhileItsAccountIsGuarded(t *testing.T) {
	cluster := kubetest.Shared(t)
	repo := cluster.Load(t, kubetest.Cases(t, "basic-image-bump")[0])
	account := install(t, cluster, "{path: deploy/access}")
	diagnosed(t, account, "role", "covers")
	planner, err := kube.NewPlanner(kube.Settings{Offline: true, RequireGuard: true})
	must(t, err)
	defer planner.Close()
	want := func(kubeconfig, refusal string) {
		t.Helper()
		plan, err := planner.Plan(t.Context(), kube.Request{
			Dir: repo, Base: kubetest.BaseBranch, Head: kubetest.HeadBranch, Clusters: []kube.Cluster{{Kubeconfig: kubeconfig}},
		})
		must(t, err)
		got, refused := plan.Clusters[0], refusal != ""
		if !strings.Contains(got.Err, refusal) || strings.Contains(got.Err, "deploy/guard") != refused || got.Temporary != refused || (len(got.Changes) == 0) != refused {
			t.Errorf("got %d changes and the error %q, temporary: %v; want the error %q", len(got.Changes), got.Err, got.Temporary, refusal)
		}
	}
	want(account, "")
	want(cluster.Kubeconfig, "")

	const policy, binding = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
	for _, damage := range []struct{ kind, spec, refusal string }{
		{binding, `{"validationActions": ["Audit"]}`, "is not bound"},
		{binding, `{"matchResources": {"namespaceSelector": {"matchLabels": {"a": "b"}}}}`, "is not bound"},
		{policy, `{"validations": [{"expression": "has(request.dryRun)"}]}`, "lets some writes through"},
		{policy, `{"matchConstraints": {"objectSelector": {"matchLabels": {"a": "b"}}}}`, "lets some writes through"},
		{policy, `{"matchConditions": [{"name": "other", "expression": "request.userInfo.username == 'other'"}]}`, "names system:serviceaccount:preflux:preflux"},
	} {
		obj := kubetest.Object(t, "{apiVersion: admissionregistration.k8s.io/v1, kind: "+damage.kind+", metadata: {name: "+guard+"}}")
		must(t, cluster.Client.Patch(t.Context(), obj, client.RawPatch(types.MergePatchType, []byte(`{"spec": `+damage.spec+`}`))))
		want(account, damage.refusal)
		must(t, cluster.Client.Delete(t.Context(), obj))
		install(t, cluster, "{path: deploy/guard}")
		want(account, "")
	}
}
