package kube_test

import (
	"testing"

	"github.com/preflux/preflux/kube/fact"
)

func TestAKindThatMayOnlyBeReadGetsADiffAndASchemaCheck(t *testing.T) {
	policy := func(spec string) string {
		return object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "replicas",
			"spec: {matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}, "+spec+"}")
	}
	const atMostFive = "validations: [{expression: 'object.spec.replicas <= 5', message: too many}]"
	f := newFleet(t, oneApp("").with(files{"apps/policy.yaml": policy(atMostFive), "apps/w.yaml": widget("web/w", "size: small")}),
		widgets("size: {type: string, enum: [small, large]}"), limitedRole,
		object("rbac.authorization.k8s.io/v1", "ClusterRole", "reader", "rules: [{apiGroups: ['*'], resources: ['*'], verbs: [get, list]}]"),
		object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "reader",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}\nsubjects: [{kind: ServiceAccount, name: limited, namespace: flux-system}]"))
	kubeconfig, err := f.cluster.KubeconfigFor(t.Context(), "flux-system", "limited")
	must(t, err)
	plan := func(change files) result {
		request := f.propose(change)
		request.Clusters[0].Kubeconfig = kubeconfig
		return f.run(request)
	}

	plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantChanges("update ConfigMap/web/a").wantFacts()

	edited := plan(files{"apps/policy.yaml": policy("validations: [{expression: 'object.spec.replicas <= 3'}]")}).
		wantChanges("update ValidatingAdmissionPolicy/replicas").wantFacts(fact.NotVerified).shows("<= 3", "too many", "no CEL expression")
	if change := edited.Changes[0]; change.Verified != "schema" || len(change.Fields) != 2 {
		t.Errorf("the change is %+v, want two fields that the schema has verified", change)
	}
	plan(files{"apps/policy.yaml": policy("failurePolicy: Never, " + atMostFive)}).wantFacts(fact.Refused).shows("spec.failurePolicy")
	plan(files{"apps/policy.yaml": policy("validations: none")}).wantFacts(fact.Refused)

	plan(files{"apps/w.yaml": widget("web/w", "size: large")}).wantChanges("update Widget/web/w").wantFacts(fact.NotVerified)
	plan(files{"apps/w.yaml": widget("web/w", "size: huge")}).wantFacts(fact.Refused)
}
