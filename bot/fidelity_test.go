//go:build fidelity

package bot_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/bot/githubtest"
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

// Flux polls its source once a minute, so the second pull request is checked and queued before the first has reached the cluster.
func TestFidelityDependentPullRequestsGoThroughAMergeQueue(t *testing.T) {
	w, cluster := newWorld(t), kubetest.Shared(t)
	w.repo.MakePublic()
	const configMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, namespace: %s}}`
	must(w.repo.Push("main", map[string]string{
		"cluster/infra.yaml": strings.ReplaceAll(fmt.Sprintf(appsKustomization, ""), "apps", "infra"),
		"cluster/apps.yaml":  fmt.Sprintf(appsKustomization, "dependsOn: [{name: infra}]"),
		"infra/keep.yaml":    fmt.Sprintf(configMap, "infra", "default"),
		"apps/keep.yaml":     fmt.Sprintf(configMap, "apps", "default"),
	}))
	flux := must(cluster.StartControllers(w.ctx, kubetest.ControllerOptions{}))
	defer flux.Stop()
	check(flux.Bootstrap(w.ctx, w.repo.URL, "./cluster"))
	source := kubetest.Object(t, `{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: flux-system, namespace: flux-system}}`)
	check(cluster.Client.Patch(w.ctx, source, client.RawPatch(types.MergePatchType, []byte(`{"spec": {"interval": "1m"}}`))))
	check(flux.Settle(w.ctx))
	w.config.Repositories[0].Clusters = []kube.Cluster{{Name: "production", Kubeconfig: cluster.Kubeconfig}}
	w.config.ReplanDelay = time.Millisecond
	w.spawn(w.config, &kube.Settings{Watch: true})

	must(w.repo.Push("namespace", map[string]string{"infra/shop.yaml": `{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`}))
	must(w.repo.Push("settings", map[string]string{"apps/settings.yaml": fmt.Sprintf(configMap, "settings", "shop")}))
	first, second := must(w.repo.Open("namespace", "wes")), must(w.repo.Open("settings", "wes"))
	w.expect(first.Head(), 0, "success")
	run := w.expect(second.Head(), 0, "failure")
	w.expect(enqueueBehind(first, ""), 0, "success")
	must(first.Merge("merge", time.Now()))

	contains(t, w.expect(second.Head(), run.ID, "success").Summary, "It now passes", "Flux had yet to apply 1 change")
	w.expect(enqueueBehind(second, ""), 0, "success")
	must(second.Merge("merge", time.Now()))
	w.deliver()
	for _, pull := range []*githubtest.Pull{first, second} {
		contains(t, w.told(pull, "Applied on production"), "as planned")
	}
}
