package deploy_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// diagnosed waits until one of doctor's checks of a cluster says all the parts, since the server takes a moment to honour a role.
func diagnosed(t *testing.T, kubeconfig, check string, parts ...string) {
	t.Helper()
	var said string
	_ = wait.PollUntilContextTimeout(t.Context(), 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		planner, err := kube.NewPlanner(kube.Settings{})
		must(t, err)
		defer planner.Close()
		for _, d := range planner.Diagnose(ctx, kube.Cluster{Kubeconfig: kubeconfig}) {
			if d.Check == check {
				said = fmt.Sprintf("%+v", d)
			}
		}
		return strings.Contains(said, parts[0]), nil
	})
	contains(t, said, parts...)
}

func TestDoctorFindsTheGuardOfItsOwnAccount(t *testing.T) {
	cluster := kubetest.Shared(t)
	const check, chartsGuard = "write guard", guard + ".review-preflux.tools"
	plain := install(t, cluster, "{path: deploy/access}")
	charts := installChart(t, cluster, "tools", "review").kubeconfig("review-preflux")
	diagnosed(t, plain, check, "the policy "+guard+" denies")
	diagnosed(t, charts, check, "the policy "+chartsGuard+" denies")
	diagnosed(t, cluster.Kubeconfig, check, "would let it write", "Err: Fix:Install")

	must(t, cluster.Client.Delete(t.Context(), get[admissionv1.ValidatingAdmissionPolicyBinding](t, cluster, "", chartsGuard)))
	diagnosed(t, charts, check, "the policy "+chartsGuard+" is not bound", "upgrade the release")
}

func TestDoctorSaysWhenNewCRDsCallForAnUpgrade(t *testing.T) {
	cluster := kubetest.Shared(t)
	r := installChart(t, cluster, "tools", "preflux")
	kubeconfig := r.kubeconfig("preflux")
	cluster.MustApply(t, "kubectl", crd("widgets", "Widget", "example.com"))
	diagnosed(t, kubeconfig, "role", "but not widgets.example.com,", "Err: Fix:If the chart")

	cluster.MustApply(t, "kubectl", `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps, namespace: tools}
spec: {interval: 1h, prune: true, sourceRef: {kind: GitRepository, name: fleet}}`)
	must(t, cluster.ReconcileObjects(t.Context(), "tools", "apps", kubetest.Object(t, "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: new}")))
	diagnosed(t, kubeconfig, "role", "may not read and dry-run Widget.example.com", "upgrade the release")

	r.upgrade()
	diagnosed(t, kubeconfig, "role", "covers the 3 kinds that Flux applies Err: Fix:}")
}
