package deploy_test

import (
	"context"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

const guard = "preflux-dry-run-only"

// connect returns a plain client, without the transport that holds preflux itself to dry runs.
func connect(t *testing.T, kubeconfig string) client.Client {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	must(t, err)
	config.QPS = -1
	c, err := client.New(config, client.Options{})
	must(t, err)
	return c
}

func may(t *testing.T, c client.Client, do authorizationv1.ResourceAttributes) bool {
	t.Helper()
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &do}}
	must(t, c.Create(t.Context(), review))
	return review.Status.Allowed
}

func apply(ctx context.Context, c client.Client, obj *unstructured.Unstructured, options ...client.ApplyOption) error {
	options = append(options, client.FieldOwner("test"), client.ForceOwnership)
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(obj.DeepCopy()), options...)
}

// grantCustomResources applies what `preflux rbac` prints, and waits for the server to honour it.
func grantCustomResources(t *testing.T, cluster *kubetest.Cluster, kubeconfig string) {
	t.Helper()
	role, err := kube.Role(t.Context(), kube.Cluster{Kubeconfig: kubeconfig})
	must(t, err)
	cluster.MustApply(t, "kubectl", string(role))
	objects, err := kubetest.Objects(string(role))
	must(t, err)
	rules, _, _ := unstructured.NestedSlice(objects[0].Object, "rules")
	account := connect(t, kubeconfig)
	for _, rule := range rules {
		first := func(key string) string { return rule.(map[string]any)[key].([]any)[0].(string) }
		must(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			return may(t, account, authorizationv1.ResourceAttributes{Verb: "patch", Group: first("apiGroups"), Resource: first("resources")}), nil
		}))
	}
}

func TestTheAccountCanOnlyDryRun(t *testing.T) {
	for _, path := range []string{"deploy", "deploy/components/target-cluster"} {
		t.Run(path, func(t *testing.T) {
			cluster := kubetest.Shared(t)
			cluster.MustApply(t, "kubectl", crd("widgets", "Widget", "example.com"))
			kubeconfig := install(t, cluster, "{path: "+path+"}")
			grantCustomResources(t, cluster, kubeconfig)
			checkOnlyDryRuns(t, kubeconfig, guard)
		})
	}
}

// checkOnlyDryRuns needs a cluster that serves Widgets.
func checkOnlyDryRuns(t *testing.T, kubeconfig, policy string) {
	writes := []string{
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: new, namespace: default}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: new, namespace: default}, spec: {containers: [{name: a, image: a}]}}`,
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: new, namespace: default},
		  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {changed: "yes"}}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: new}}`,
		`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.org},
		  spec: {group: example.org, version: v1, groupPriorityMinimum: 1, versionPriority: 1}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: preflux},
		  rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: new},
		  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}}`,
		`{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: new, namespace: default},
		  spec: {url: "https://charts.example.com"}}`,
		`{apiVersion: example.com/v1, kind: Widget, metadata: {name: new}}`,
		crd("gadgets", "Gadget", "example.com"),
	}
	account := connect(t, kubeconfig)
	for _, manifest := range writes {
		obj := kubetest.Object(t, "---\n"+strings.ReplaceAll(manifest, "\t", ""))
		if err := apply(t.Context(), account, obj, client.DryRunAll); err != nil {
			t.Errorf("a dry run of a %s: %v", obj.GetKind(), err)
		}
		if err := apply(t.Context(), account, obj); !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), policy) {
			t.Errorf("a real write of a %s: got %v, want the policy's refusal", obj.GetKind(), err)
		}
	}
	checkGuardIsOutOfReach(t, account, policy)
}

func checkGuardIsOutOfReach(t *testing.T, account client.Client, policy string) {
	label := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"changed": "yes"}}}`))
	for _, kind := range []string{"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"} {
		obj := kubetest.Object(t, "apiVersion: admissionregistration.k8s.io/v1\nkind: "+kind)
		must(t, account.Get(t.Context(), client.ObjectKey{Name: policy}, obj))
		for verb, err := range map[string]error{
			"patch":  account.Patch(t.Context(), obj, label),
			"update": account.Update(t.Context(), obj),
			"delete": account.Delete(t.Context(), obj),
		} {
			if !apierrors.IsForbidden(err) {
				t.Errorf("%s of the %s: got %v, want a refusal", verb, kind, err)
			}
		}
	}
}

func TestRightsThatNoPolicyGuardsAreWithheld(t *testing.T) {
	type do = authorizationv1.ResourceAttributes
	cluster := kubetest.Shared(t)
	account := connect(t, install(t, cluster, "{path: deploy, components: [components/impersonation]}"))
	for attributes, want := range map[do]bool{
		{Verb: "get", Resource: "nodes", Subresource: "proxy"}:                                                false,
		{Verb: "get", Resource: "pods", Subresource: "exec"}:                                                  false,
		{Verb: "create", Resource: "serviceaccounts", Subresource: "token"}:                                   false,
		{Verb: "deletecollection", Resource: "configmaps"}:                                                    false,
		{Verb: "create", Resource: "pods", Subresource: "eviction"}:                                           false,
		{Verb: "create", Group: "admissionregistration.k8s.io", Resource: "mutatingadmissionpolicies"}:        false,
		{Verb: "impersonate", Resource: "groups", Name: "system:masters"}:                                     false,
		{Verb: "impersonate", Resource: "serviceaccounts", Namespace: "flux-system", Name: "helm-controller"}: false,
		{Verb: "impersonate", Resource: "serviceaccounts", Namespace: "web", Name: "flux-tenant"}:             true,
	} {
		if got := may(t, account, attributes); got != want {
			t.Errorf("%s %s/%s %s: allowed = %v", attributes.Verb, attributes.Resource, attributes.Subresource, attributes.Name, got)
		}
	}
}

func TestRoleLeavesOutAdmissionPolicies(t *testing.T) {
	cluster := kubetest.Shared(t)
	lookalike := kubetest.Object(t, crd("mutatingadmissionpolicies", "Lookalike", "admissionregistration.k8s.io"))
	lookalike.SetAnnotations(map[string]string{"api-approved.kubernetes.io": "unapproved"})
	must(t, cluster.Client.Create(t.Context(), lookalike))
	role, err := kube.Role(t.Context(), kube.Cluster{Kubeconfig: cluster.Kubeconfig})
	must(t, err)
	if text := string(role); strings.Contains(text, "admission") || !strings.Contains(text, "- kustomizations\n") {
		t.Errorf("want Flux's kinds and no admission policies:\n%s", text)
	}
}

func crd(plural, kind, group string) string {
	return strings.NewReplacer("PLURAL", plural, "KIND", kind, "GROUP", group).Replace(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: PLURAL.GROUP}
spec:
  group: GROUP
  scope: Cluster
  names: {plural: PLURAL, kind: KIND}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
}
