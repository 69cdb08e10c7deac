package takeover_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/kubetest"
)

const shop = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: default}
spec:
  replicas: 1
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec: {containers: [{name: shop, image: "shop:1"}]}`

// editedShop returns a Deployment that Flux applied, and that people and a controller then wrote to.
func editedShop(t *testing.T) (server, *unstructured.Unstructured) {
	s := server{t, kubetest.Shared(t).Client}
	obj := kubetest.Object(t, shop)
	s.must(s.apply(obj, flux))
	strategic := func(text string) client.Patch { return client.RawPatch(types.StrategicMergePatchType, []byte(text)) }
	s.must(s.client.Patch(t.Context(), obj, strategic(`{
		"metadata": {"annotations": {"example.com/why": "hotfix", "kubectl.kubernetes.io/last-applied-configuration": "{}"}},
		"spec": {"template": {"spec": {"containers": [{"name": "shop", "image": "shop:2", "env": [{"name": "A", "value": "1"}]}]}}}}`),
		client.FieldOwner("kubectl-edit")))
	s.must(s.client.SubResource("scale").Patch(t.Context(), obj.DeepCopy(), strategic(`{"spec": {"replicas": 7}}`), client.FieldOwner("kubectl")))
	s.must(s.client.Status().Patch(t.Context(), obj, strategic(`{"status": {"replicas": 7}}`), client.FieldOwner("kube-controller-manager")))
	return s, obj
}

func TestManagersAndEdits(t *testing.T) {
	_, live := editedShop(t)
	if diff := cmp.Diff([]string{"kubectl", "kubectl-edit", flux}, takeover.Managers(live)); diff != "" {
		t.Errorf("Managers (-want +got):\n%s", diff)
	}
	want := []string{
		"/metadata/annotations/example.com~1why",
		"/spec/replicas",
		"/spec/template/spec/containers/0/env/0/name",
		"/spec/template/spec/containers/0/env/0/value",
		"/spec/template/spec/containers/0/image",
	}
	if diff := cmp.Diff(want, takeover.Edits(live)); diff != "" {
		t.Errorf("Edits (-want +got):\n%s", diff)
	}
}

func TestPredictNamesWhatGoes(t *testing.T) {
	s, _ := editedShop(t)
	desired := kubetest.Object(t, shop)
	result, _, err := s.predict(desired)
	s.must(err)
	want := []string{
		"/metadata/annotations/example.com~1why",
		"/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
		"/spec/template/spec/containers/0/env",
	}
	if diff := cmp.Diff(want, result.Removed); diff != "" || !result.Cleans {
		t.Errorf("Cleans = %v, Removed (-want +got):\n%s", result.Cleans, diff)
	}

	s.must(s.reconcile(desired))
	result, _, err = s.predict(desired)
	s.must(err)
	if result.Cleans || len(result.Removed) > 0 {
		t.Errorf("after the cleanup: Cleans = %v, Removed = %v, want none", result.Cleans, result.Removed)
	}
}
