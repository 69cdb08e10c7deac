package kubetest_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

// ignoreServer leaves out the API server, which writes a CRD's status when it likes.
var ignoreServer = cmpopts.IgnoreSliceElements(func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "kube-apiserver" })

func TestLoadAndReset(t *testing.T) {
	for _, recorded := range kubetest.Cases(t, "flux-admission-policy", "flux-crd-gains-field", "flux-prune-namespace", "helm-chart-bump") {
		t.Run(recorded.Name, func(t *testing.T) {
			cluster := kubetest.Shared(t)
			repo := kubetest.Repo{Dir: cluster.Load(t, recorded)}
			base, err := repo.Git(t.Context(), "rev-parse", kubetest.BaseBranch)
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range recorded.Live {
				got := want.DeepCopy()
				if err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(want), got); err != nil {
					t.Fatal(err)
				}
				if diff := cmp.Diff(want.GetManagedFields(), got.GetManagedFields(), ignoreServer); diff != "" {
					t.Errorf("field owners of %s (-want +got):\n%s", want.GetName(), diff)
				}
				revision, _, _ := unstructured.NestedString(got.Object, "status", "artifact", "revision")
				if want.GetKind() == "GitRepository" && !strings.HasSuffix(revision, base) {
					t.Errorf("the source is at %q, but the base commit is %s", revision, base)
				}
			}

			if err := cluster.Reset(t.Context()); err != nil {
				t.Fatal(err)
			}
			for _, obj := range recorded.Live {
				err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(obj), obj.DeepCopy())
				if !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
					t.Errorf("%s %s outlived the reset: %v", obj.GetKind(), obj.GetName(), err)
				}
			}
		})
	}
}

func TestPoliciesComeAndGoAtOnce(t *testing.T) {
	const nineReplicas = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, namespace: default}, spec: {replicas: 9,
  selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: b}]}}}}`
	cluster := kubetest.Shared(t)
	cluster.Load(t, kubetest.Cases(t, "flux-admission-policy")[0])
	if err := cluster.Apply(t.Context(), "test", nineReplicas); !apierrors.IsInvalid(err) {
		t.Errorf("with the policy: got %v, want a refusal", err)
	}
	if err := cluster.Reset(t.Context()); err != nil {
		t.Fatal(err)
	}
	cluster.MustApply(t, "test", nineReplicas)
}

func TestReconcileWritesLabelsAndInventory(t *testing.T) {
	const owner = `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: default}
spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: fleet}}`
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "test", owner)
	settings := kubetest.Object(t, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings, namespace: default}")
	if err := cluster.ReconcileObjects(t.Context(), "default", "apps", settings); err != nil {
		t.Fatal(err)
	}
	if got := settings.GetLabels()["kustomize.toolkit.fluxcd.io/name"]; got != "apps" {
		t.Errorf("owner label = %q, want apps", got)
	}
	live := kubetest.Object(t, owner)
	if err := cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(live), live); err != nil {
		t.Fatal(err)
	}
	got, _, _ := unstructured.NestedSlice(live.Object, "status", "inventory", "entries")
	if diff := cmp.Diff([]any{map[string]any{"id": "default_settings__ConfigMap", "v": "v1"}}, got); diff != "" {
		t.Errorf("inventory (-want +got):\n%s", diff)
	}
}

func TestFaults(t *testing.T) {
	recorded := &kubetest.Case{
		Header: map[string][]string{"canary": {"correct-horse-battery"}, "quiet": {"yes"}},
		Truth:  kubetest.Truth{Changes: []kubetest.Change{{Object: "ConfigMap/web/a-1", Action: "update", Fields: []string{"/data/mode"}}}},
	}
	const right = `{"conclusion": "success", "changes": [
		{"kind": "ConfigMap", "namespace": "web", "name": "a-***", "action": "update", "fields": [{"path": "/data/mode"}]}]}`
	for name, test := range map[string]struct {
		output kubetest.Output
		want   []string
	}{
		"a right plan has none": {kubetest.Output{JSON: right}, nil},
		"a wrong action": {
			kubetest.Output{JSON: strings.Replace(right, "update", "delete", 1)},
			[]string{"missing: update ConfigMap/web/a-1", "did not happen: delete ConfigMap/web/a-***"},
		},
		"a wrong field": {
			kubetest.Output{JSON: strings.Replace(right, "mode", "modes", 1)},
			[]string{"ConfigMap/web/a-1: /data/modes did not change", "ConfigMap/web/a-1: missing field /data/mode"},
		},
		"an encoded secret": {kubetest.Output{JSON: right, Text: "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5"}, []string{"leak: correct-horse-battery"}},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.want, recorded.Faults(test.output)); diff != "" {
				t.Errorf("faults (-want +got):\n%s", diff)
			}
		})
	}
}

func TestFaultsOfWorkloadsAndLayout(t *testing.T) {
	recorded := &kubetest.Case{
		Header: map[string][]string{"first": {"shop restarts"}, "bytes": {"40"}},
		Truth: kubetest.Truth{
			Changes: []kubetest.Change{{Object: "Deployment/web/shop", Action: "update"}},
			Stuck:   []string{}, Fragile: []string{"Deployment/web/old"}, Restarted: []string{"Deployment/web/shop"},
		},
	}
	right := kubetest.Output{Markdown: "shop restarts <details>", JSON: `{"conclusion": "success",
		"changes": [{"kind": "Deployment", "namespace": "web", "name": "shop", "action": "update", "restarts": true}],
		"findings": [{"rule": "pod-refused", "level": "warning", "object": "Deployment/web/old"}]}`}
	for name, test := range map[string]struct {
		old, new string
		want     []string
	}{
		"a right plan has none": {},
		"a missed restart":      {"true", "false", []string{"restarts for [], but Pods were replaced in [Deployment/web/shop]: Deployment/web/shop"}},
		"a wrong level": {"warning", "error", []string{
			"pod-refused error for [Deployment/web/old], but stuck were []: Deployment/web/old",
			"pod-refused warning for [], but fragile were [Deployment/web/old]: Deployment/web/old",
		}},
		"text behind a fold": {"shop restarts", "<details>shop restarts", []string{`the first screen does not show "shop restarts"`}},
		"a long comment":     {"<details>", "<details> and much more than fits", []string{"the comment has 47 bytes, want at most 40"}},
	} {
		t.Run(name, func(t *testing.T) {
			edit := strings.NewReplacer(test.old, test.new)
			output := kubetest.Output{JSON: edit.Replace(right.JSON), Markdown: edit.Replace(right.Markdown)}
			if diff := cmp.Diff(test.want, recorded.Faults(output)); diff != "" {
				t.Errorf("faults (-want +got):\n%s", diff)
			}
		})
	}
}

func TestServiceAccountsOptionRefusesPods(t *testing.T) {
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: default}, spec: {containers: [{name: a, image: b}]}}`
	if err := (kubetest.Options{ServiceAccounts: true}).Shared(t).Apply(t.Context(), "test", pod); !apierrors.IsForbidden(err) {
		t.Errorf("without its account: got %v, want a refusal", err)
	}
	kubetest.Shared(t).MustApply(t, "test", pod)
}
