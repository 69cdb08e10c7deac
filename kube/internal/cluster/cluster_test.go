package cluster_test

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

const kept = "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, namespace: default}, data: {mode: a}}"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Even an ordinary client with an administrator's rights cannot write through the configuration.
func TestNoWriteLeavesWithoutDryRun(t *testing.T) {
	server := kubetest.Shared(t)
	server.MustApply(t, "admin", kept)
	config, _, err := cluster.Config(server.Kubeconfig, "")
	must(t, err)
	core, err := corev1client.NewForConfig(config)
	must(t, err)
	ctx, maps := t.Context(), core.ConfigMaps("default")
	before, err := maps.Get(ctx, "kept", metav1.GetOptions{})
	must(t, err)
	edited := before.DeepCopy()
	edited.Data["mode"] = "b"
	patch := []byte(`{"data": {"mode": "b"}}`)
	failure := func(_ *corev1.ConfigMap, err error) error { return err }

	for verb, err := range map[string]error{
		"create":                  failure(maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "new"}}, metav1.CreateOptions{})),
		"update":                  failure(maps.Update(ctx, edited, metav1.UpdateOptions{})),
		"patch":                   failure(maps.Patch(ctx, "kept", types.MergePatchType, patch, metav1.PatchOptions{})),
		"patch with another mode": failure(maps.Patch(ctx, "kept", types.MergePatchType, patch, metav1.PatchOptions{DryRun: []string{"None"}})),
		"delete":                  maps.Delete(ctx, "kept", metav1.DeleteOptions{}),
		"delete with options in a body": core.RESTClient().Delete().Namespace("default").Resource("configmaps").Name("kept").
			Param("dryRun", "All").Body(&metav1.DeleteOptions{}).Do(ctx).Error(),
		"delete with a dry run in the body": maps.Delete(ctx, "kept", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}),
		"delete collection":                 maps.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}),
	} {
		if !errors.Is(err, cluster.ErrWrite) {
			t.Errorf("%s: got %v, want the transport's refusal", verb, err)
		}
	}
	must(t, failure(maps.Update(ctx, edited, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})))
	must(t, core.RESTClient().Delete().Namespace("default").Resource("configmaps").Name("kept").Param("dryRun", "All").Do(ctx).Error())

	after, err := maps.List(ctx, metav1.ListOptions{})
	must(t, err)
	if len(after.Items) != 1 || after.Items[0].ResourceVersion != before.ResourceVersion {
		t.Errorf("the cluster now holds %v", after.Items)
	}
}

func TestAutopilotsRefusalIsNoLackOfRights(t *testing.T) {
	const reason = `User "preflux" cannot patch resource "configmaps" in API group "" in the namespace "kube-system"`
	for suffix, denied := range map[string]bool{"": true, ": GKE Warden authz [denied by managed-namespaces-limitation]": false} {
		if err := apierrors.NewForbidden(schema.GroupResource{Resource: "configmaps"}, "a", errors.New(reason+suffix)); cluster.Denied(err) != denied {
			t.Errorf("%v: a lack of rights = %v", err, !denied)
		}
	}
}

func TestRefusalsAreToldFromFaults(t *testing.T) {
	config, _, err := cluster.Config(kubetest.Shared(t).Kubeconfig, "")
	must(t, err)
	client, err := cluster.New(config, 1)
	must(t, err)
	catalog, err := client.Catalog(t.Context())
	must(t, err)
	configMaps, _ := catalog.Preferred(schema.GroupKind{Kind: "ConfigMap"})
	apply := func(client *cluster.Client, name, body string) error {
		_, _, err := client.DryRun(t.Context(), cluster.DryRun{
			Resource: configMaps, Namespace: "default", Name: name, Patch: types.ApplyPatchType, Body: []byte(body), Manager: "test",
		})
		return err
	}

	must(t, apply(client, "kept", kept))
	if live, err := client.Get(t.Context(), configMaps, "default", "kept"); live != nil || err != nil {
		t.Errorf("after a dry run, Get gives %v, %v", live, err)
	}
	if err := apply(client, "kept", kept[:len(kept)-3]+"1}}"); !cluster.Refusal(err) || cluster.Denied(err) {
		t.Errorf("a value of the wrong type gives %v", err)
	}
	if err := apply(client, "a/b", kept); !cluster.Refusal(err) {
		t.Errorf("a name with a slash gives %v", err)
	}
	if err := apply(client.As("system:serviceaccount:default:nobody"), "kept", kept); !cluster.Denied(err) {
		t.Errorf("an account without rights gives %v", err)
	}
}
