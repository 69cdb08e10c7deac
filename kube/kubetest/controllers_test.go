//go:build fidelity

package kubetest_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest"
)

func TestFidelityControllersRollOutEachCommit(t *testing.T) {
	const shop = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, namespace: default}, spec: {
  selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: %q}]}}}}`
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cluster := t.Context(), kubetest.Options{ServiceAccounts: true}.Shared(t)
	flux, err := cluster.StartControllers(ctx, kubetest.ControllerOptions{Workloads: true})
	must(err)
	defer flux.Stop()
	repo, err := kubetest.NewRepo(ctx, t.TempDir())
	must(err)
	flux.Serve(kubetest.RepoURL, repo.Dir)
	must(flux.Bootstrap(ctx, kubetest.RepoURL, "./cluster"))

	for _, image := range []string{"shop:1.0", "shop:1.1"} {
		_, err := repo.Commit(ctx, image, map[string]string{"cluster/shop.yaml": fmt.Sprintf(shop, image)})
		must(err)
		must(flux.Settle(ctx))
		root := kubetest.Object(t, "{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization}")
		must(cluster.Client.Get(ctx, client.ObjectKey{Namespace: "flux-system", Name: "flux-system"}, root))
		var pods corev1.PodList
		must(cluster.Client.List(ctx, &pods, client.InNamespace("default")))
		if len(pods.Items) != 1 || pods.Items[0].Spec.Containers[0].Image != image || pods.Items[0].Status.Phase != corev1.PodRunning {
			t.Fatalf("got %v, want one running Pod of %s; the Kustomization's status is %v", pods.Items, image, root.Object["status"])
		}
	}
}
