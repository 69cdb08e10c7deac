//go:build fidelity

package bot_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

const (
	appsKustomization = `{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: apps, namespace: flux-system},
  spec: {interval: 1h, timeout: 5s, prune: true, path: ./apps, sourceRef: {kind: GitRepository, name: flux-system}, %s}}`
	shopDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop, namespace: default}, spec: {
  selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: shop, image: %q}]}}}}`
	siteRelease = `{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: site, namespace: flux-system},
  spec: {interval: 1h, chart: {spec: {chart: ./chart, sourceRef: {kind: GitRepository, name: flux-system}}}, values: {color: %s}}}`
	dbSecret = `{apiVersion: v1, kind: Secret, metadata: {name: db, namespace: default}, stringData: {password: %s}}`
)

func TestFidelityMergesAreConfirmedByWhatFluxDoes(t *testing.T) {
	w, cluster := newWorld(t), kubetest.Shared(t)
	w.repo.MakePublic()
	must(w.repo.Push("main", map[string]string{
		"cluster/apps.yaml":         fmt.Sprintf(appsKustomization, ""),
		"apps/shop.yaml":            fmt.Sprintf(shopDeployment, "shop:1.0"),
		"apps/site.yaml":            fmt.Sprintf(siteRelease, "red"),
		"apps/db.yaml":              fmt.Sprintf(dbSecret, "first-password"),
		"apps/old.yaml":             `{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: default}}`,
		"chart/Chart.yaml":          `{apiVersion: v2, name: site, version: 1.0.0}`,
		"chart/templates/site.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: site\ndata:\n  color: {{ .Values.color }}\n",
	}))
	flux := must(cluster.StartControllers(w.ctx, kubetest.ControllerOptions{}))
	defer flux.Stop()
	check(flux.Bootstrap(w.ctx, w.repo.URL, "./cluster"))
	check(flux.Settle(w.ctx))
	w.config.Repositories[0].Clusters = []kube.Cluster{{Name: "production", Kubeconfig: cluster.Kubeconfig}}
	w.spawn(w.config, &kube.Settings{Watch: true})

	merge := func(branch string, files map[string]string, start string) string {
		t.Helper()
		must(w.repo.Push(branch, files))
		pull := must(w.repo.Open(branch, "wes"))
		w.expect(pull.Head(), 0, "success")
		must(pull.Merge("squash", time.Now()))
		w.deliver()
		check(flux.Settle(w.ctx))
		line := w.told(pull, start)
		t.Log(line)
		return line
	}

	contains(t, merge("bump", map[string]string{
		"apps/shop.yaml":    fmt.Sprintf(shopDeployment, "shop:1.1"),
		"apps/site.yaml":    fmt.Sprintf(siteRelease, "green"),
		"apps/db.yaml":      fmt.Sprintf(dbSecret, "second-password"),
		"apps/service.yaml": `{apiVersion: v1, kind: Service, metadata: {name: shop, namespace: default}, spec: {selector: {app: shop}, ports: [{port: 80}]}}`,
		"apps/old.yaml":     "",
	}, "Applied on production"), "as planned")

	// Nothing makes Pods here, so the Deployment passes its dry run and never becomes healthy.
	line := merge("wait", map[string]string{"cluster/apps.yaml": fmt.Sprintf(appsKustomization, "wait: true")}, "Failed on production")
	contains(t, line, "`Kustomization flux-system/apps`", "HealthCheckFailed")
	if strings.Contains(line, "timeout waiting") {
		t.Errorf("the line has Flux's message: %s", line)
	}
}
