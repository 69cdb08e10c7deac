package kube_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
)

// localRelease is the release web/shop of the chart in the repository.
func localRelease(spec string) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/shop",
		"spec: {interval: 1h, chart: {spec: {chart: ./charts/shop, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}, "+spec+"}")
}

// withRelease returns a fleet in which helm-controller has stored a revision of [localRelease]. status holds further members of its status.
func withRelease(t *testing.T, spec, template string, stored flux.Release, status string) *fleet {
	t.Helper()
	f := newFleet(t, oneApp("").with(files{
		"apps/shop.yaml":                 localRelease(spec),
		"charts/shop/Chart.yaml":         "{apiVersion: v2, name: shop, version: 1.0.0}\n",
		"charts/shop/values.yaml":        "level: usual\n",
		"charts/shop/templates/all.yaml": template,
	}))
	stored.Revision, stored.Chart.Metadata.Name, stored.Chart.Metadata.Version = 1, "shop", "1.0.0"
	encoded, err := json.Marshal(stored)
	must(t, err)
	f.cluster.MustApply(t, "helm-controller", object("v1", "Secret", "web/sh.helm.release.v1.shop.v1", fmt.Sprintf(
		"  labels: {owner: helm, name: shop, version: '1', status: %s}\ntype: helm.sh/release.v1\nstringData: {release: %s}",
		stored.Info.Status, base64.StdEncoding.EncodeToString(encoded))))

	values := chartutil.DigestValues(digest.Canonical, stored.Values)
	patch := fmt.Sprintf(`{"status": {"storageNamespace": "web", "lastAttemptedGeneration": 1, "lastAttemptedRevision": "1.0.0", "lastAttemptedConfigDigest": %[1]q, %[2]s
		"history": [{"name": "shop", "namespace": "web", "version": 1, "status": %[3]q, "chartName": "shop", "chartVersion": "1.0.0",
		"configDigest": %[1]q, "digest": "sha256:0", "firstDeployed": "2026-01-01T00:00:00Z", "lastDeployed": "2026-01-01T00:00:00Z"}]}}`,
		values, status, stored.Info.Status)
	release := &unstructured.Unstructured{}
	release.SetGroupVersionKind(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
	release.SetNamespace("web")
	release.SetName("shop")
	must(t, f.cluster.Client.Status().Patch(t.Context(), release, client.RawPatch(types.MergePatchType, []byte(patch))))
	return f
}

func revision(status, manifest string) (r flux.Release) {
	r.Info.Status, r.Manifest = status, manifest
	return r
}

func TestAReleaseThatHoldsAKindThatIsGoneCannotBeUninstalled(t *testing.T) {
	manifest := stream(configMap("shop", "mode: a"), widget("one", "size: 1"))
	f := withRelease(t, "", manifest, revision("deployed", manifest), "")
	f.cluster.MustApply(t, "helm-controller", configMap("web/shop", "mode: a"))
	f.plan(files{"apps/shop.yaml": ""}).wantOwners("applied "+apps, "failed "+shop).wantChanges("delete " + shop).
		wantFacts(fact.StoredAPIRemoved).shows("fail to uninstall")
}

func TestAnUninstallThatRacesItsCRDIsUnverified(t *testing.T) {
	f := withRelease(t, "", widget("one", "size: 1"), revision("deployed", widget("one", "size: 1")), "")
	f.advance(files{"apps/crd.yaml": widgets("size: {type: integer}")})
	f.reconcile("flux-system", "apps")
	f.plan(files{"apps/shop.yaml": "", "apps/crd.yaml": ""}).wantOwners("applied "+apps, "removed "+shop).wantFacts(fact.DataDeleted, fact.RaceDecides, fact.NotVerified)
}

func TestAReleaseWithoutRetriesStaysFailedUntilItChanges(t *testing.T) {
	const stalled = `"conditions": [{"type": "Stalled", "status": "True", "reason": "RetriesExceeded", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}],`
	template := configMap("shop", "mode: a")
	f := withRelease(t, "", template, revision("failed", template), stalled)

	unbumped := f.propose(files{"charts/shop/values.yaml": "level: high\n"})
	f.run(unbumped).wantOwners("failed "+shop).wantChanges().wantFacts(fact.ChartNotBumped, fact.HeldBack).shows("does not try again")
	unbumped.Audit = true
	f.run(unbumped).wantFacts(fact.ReleaseRefused)

	f.plan(files{"apps/shop.yaml": localRelease("timeout: 10m")}).wantOwners("applied "+apps, "applied "+shop).wantFacts()
}

func TestAChartThatGitMendedWithoutANewVersionIsUnverified(t *testing.T) {
	chart := func(version string) string { return "{apiVersion: v2, name: shop, version: " + version + "}\n" }
	f := newFleet(t, oneApp("").with(files{
		"apps/shop.yaml": localRelease(""), "charts/shop/Chart.yaml": chart("1.0.0"), "charts/shop/templates/all.yaml": configMap("shop", "mode: a"),
	}))
	f.setStatus(localRelease(""), `{"lastAttemptedRevision": "1.0.0", "conditions": [{"type": "Ready", "status": "False", "reason": "InstallFailed",
		"message": "Helm install failed: execution error at (shop/templates/all.yaml:9:14): set a mode", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}`)
	f.plan(files{"apps/shop.yaml": localRelease("timeout: 10m")}).wantOwners("applied "+apps, "unverified "+shop).shows("Raise the version")
	f.plan(files{"charts/shop/Chart.yaml": chart("1.0.1")}).wantOwners("applied " + shop).wantFacts()
}

func TestAReleaseMayUpgradeBeforeItsSpecChanges(t *testing.T) {
	f := withRelease(t, "", claim("web/data"), revision("deployed", claim("web/data")), "")
	f.cluster.MustApply(t, "helm-controller", withMetadata(claim("web/data"),
		"labels: {app.kubernetes.io/managed-by: Helm, helm.toolkit.fluxcd.io/name: shop, helm.toolkit.fluxcd.io/namespace: web}\n"+
			"  annotations: {meta.helm.sh/release-name: shop, meta.helm.sh/release-namespace: web}"))
	f.plan(files{
		"apps/shop.yaml":                 localRelease("values: {persistent: true}"),
		"charts/shop/Chart.yaml":         "{apiVersion: v2, name: shop, version: 1.1.0}\n",
		"charts/shop/templates/all.yaml": "{{ if .Values.persistent }}\n" + claim("web/data") + "{{ end }}\n",
	}).wantFacts(fact.RaceDeletes, fact.NotVerified, fact.DataDeleted).shows("before it gets the new one", "helm.sh/resource-policy: keep")
}

func TestPreservedValuesStaySecret(t *testing.T) {
	const preserves = "upgrade: {preserveValues: true}"
	template := configMap("shop", "level: '{{ .Values.level }}', set: '{{ .Values.token | upper }}', copied: '{{ .Values.copy }}', mode: '{{ .Values.mode }}'")
	stored := revision("deployed", "")
	stored.Values = map[string]any{"token": oldSecret}
	stored.Chart.Defaults = map[string]any{"level": "usual", "token": oldSecret, "copy": newSecret}
	r := withRelease(t, preserves, template, stored, "").plan(files{"apps/shop.yaml": localRelease(preserves + ", values: {mode: plain-mode}")}).
		shows("mode: plain-mode").hides(oldSecret, newSecret)
	if !strings.Contains(r.JSON, `"level": "usual"`) {
		t.Errorf("the chart's own default is not shown:\n%s", r.JSON)
	}
}

func TestAControllerThatWatchesOneNamespaceLeavesTheOthersAlone(t *testing.T) {
	controller := object("apps/v1", "Deployment", "flux-system/helm-controller", `  labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/component: helm-controller}
spec:
  selector: {matchLabels: {app: helm-controller}}
  template:
    metadata: {labels: {app: helm-controller}}
    spec: {containers: [{name: manager, image: "helm-controller:v1.6.2", args: [--watch-all-namespaces=false]}]}`)
	newFleet(t, oneApp(""), controller).plan(files{"apps/shop.yaml": localRelease("")}).
		wantOwners("applied "+apps, "unverified "+shop).shows("--watch-all-namespaces=false")
}

func TestAReleaseThatWasRolledBackHoldsItsDependantsUp(t *testing.T) {
	const rolledBack = `"conditions": [{"type": "Ready", "status": "False", "reason": "RollbackSucceeded", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}],`
	template := configMap("{{ .Release.Name }}", "mode: a")
	dependant := strings.Replace(localRelease("dependsOn: [{name: shop}]"), `name: "shop"`, `name: "store"`, 1)
	withRelease(t, "", template, revision("deployed", ""), rolledBack).plan(files{"apps/store.yaml": dependant}).
		wantOwners("applied "+apps, "blocked HelmRelease/web/store").wantFacts(fact.DependencyStuck, fact.HeldBack)
}

func TestAChangeOfValuesNeedsNoRegistryWhereHelmHasStoredTheWholeChart(t *testing.T) {
	const template = "{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {ports: [{port: {{ .Values.port }} }]}}"
	for name, c := range map[string]struct {
		alter   func(*flux.StoredChart)
		version string
		whole   bool
	}{
		"the same version": {version: "1.0.0", whole: true},
		"another version":  {version: "1.1.0"},
		"locked subcharts": {version: "1.0.0", alter: func(c *flux.StoredChart) { c.Lock = &struct{}{} }},
		"a library": {version: "1.0.0", alter: func(c *flux.StoredChart) {
			c.Templates = append(c.Templates, flux.StoredFile{Name: "templates/more.yaml", Data: []byte(`{{ include "common.all" . }}`)})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			stored := revision("deployed", "")
			stored.Chart.Defaults, stored.Chart.Templates = map[string]any{"port": 80}, []flux.StoredFile{{Name: "templates/all.yaml", Data: []byte(template)}}
			if c.alter != nil {
				c.alter(&stored.Chart)
			}
			f := withRelease(t, "", "", stored, "")
			f.advance(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", ""), "apps/charts.yaml": helmRepository("http://127.0.0.1:1", "")})
			f.reconcile("flux-system", "apps")
			f.settings.Offline = true

			r := f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", c.version, "values: {port: 70000}")})
			if c.whole {
				r.wantOwners("applied "+apps, "failed "+shop).shows("must be between 1 and 65535")
			} else {
				r.wantOwners("applied "+apps, "unverified "+shop)
			}
		})
	}
}
