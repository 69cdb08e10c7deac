package kube_test

import (
	"fmt"
	"testing"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
)

const shop = "HelmRelease/web/shop"

// withCharts returns a fleet whose cluster has a HelmRepository on a loopback server.
func withCharts(t *testing.T) (*fleet, *remotetest.Server) {
	charts := remotetest.Start(remotetest.Options{Username: "flux", Password: oldSecret})
	t.Cleanup(charts.Close)
	return newFleet(t, oneApp(""), helmRepository(charts.URL, "secretRef: {name: login}"), secret("web/login", "username: flux, password: "+oldSecret)), charts
}

func templates(manifests ...string) map[string]string {
	return map[string]string{"templates/all.yaml": stream(manifests...)}
}

func TestReleasesShareOneFetchOfTheirChart(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", templates(configMap("{{ .Release.Name }}", "version: '{{ .Chart.Version }}'")))
	charts.AddChart("shop", "1.2.0", templates(configMap("{{ .Release.Name }}", "version: '{{ .Chart.Version }}'")))
	change := files{}
	for i := range 10 {
		change[fmt.Sprintf("apps/shop%d.yaml", i)] = helmRelease(fmt.Sprint("shop", i), "shop", "1.x", "")
	}
	r := f.plan(change).shows("install shop 1.2.0").hides(oldSecret)
	if len(r.Changes) != 20 || charts.Downloads() != 1 {
		t.Errorf("%d changes and %d downloads, want 20 and 1:\n%s", len(r.Changes), charts.Downloads(), r.Text)
	}
}

func TestAMissingVersionFailsAndARegistryThatIsDownIsNotChecked(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", templates(configMap("shop", "mode: a")))
	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "2.0.0", "")}).wantOwners("applied "+apps, "failed "+shop).shows("2.0.0", "apps/shop.yaml")

	charts.Close()
	r := f.tryToRun(f.propose(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "")})).wantChanges("create " + shop)
	if r.want("unchecked", r.Unchecked, []string{shop}); r.Err == "" || !r.Temporary {
		t.Errorf("the error is %q, and temporary is %t", r.Err, r.Temporary)
	}
}

func TestVolatileValuesGiveTheSameOutputTwice(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", templates(
		configMap("shop", `id: '{{ uuidv4 }}', at: '{{ now | date "2006" }}', mode: steady`),
		configMap("job-{{ randAlpha 8 | lower }}", "mode: a")))
	request := f.propose(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "")})
	first, second := f.run(request).shows("steady", "job-***"), f.run(request)
	if first.Output != second.Output {
		t.Errorf("two plans differ:\n%s\n%s", first.Text, second.Text)
	}
}

func TestWhatAChartBringsIsFollowed(t *testing.T) {
	f, charts := withCharts(t)
	chart := templates(
		widget("one", "size: 1"),
		kustomization("more", "more", "dependsOn: [{name: apps}]"),
		object("batch/v1", "Job", "migrate", "  annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}\n"+
			"spec: {template: {spec: {restartPolicy: Never, containers: [{name: migrate, image: migrate}]}}}"),
		object("v1", "PersistentVolumeClaim", "data", "spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"))
	chart["crds/widgets.yaml"] = widgets("size: {type: integer}")
	charts.AddChart("shop", "1.0.0", chart)
	f.plan(files{
		"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "targetNamespace: store, install: {createNamespace: true}"),
		"more/w.yaml":    widget("store/two", "size: 2"),
	}).wantChanges(
		"create "+shop, "create CustomResourceDefinition/widgets.example.com", "create Namespace/store", "create Widget/store/one",
		"create PersistentVolumeClaim/store/data", "create Kustomization/flux-system/more", "create Widget/store/two",
	).wantFacts(fact.ClassMissing).shows("pre-install Job/store/migrate")
}

func TestAKindThatAnUnrenderedChartMaySupplyIsNoError(t *testing.T) {
	f, _ := withCharts(t)
	f.settings.Offline = true
	f.plan(files{
		"apps/shop.yaml":      helmRelease("shop", "shop", "1.0.0", ""),
		"cluster/config.yaml": kustomization("config", "config", "dependsOn: [{name: apps}]"),
		"config/w.yaml":       widget("web/one", "size: 1"),
	}).wantOwners("applied "+root, "applied "+apps, "unverified "+shop, "unverified Kustomization/flux-system/config").wantFacts(fact.NotVerified)
}

func TestValuesThatAControllerWillMakeAreUnverified(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", templates(configMap("shop", "mode: a")))
	f.cluster.MustApply(t, "admin", widgets("secretName: {type: string}"))
	release := helmRelease("shop", "shop", "1.0.0", "valuesFrom: [{kind: Secret, name: values}]")

	f.plan(files{"apps/shop.yaml": release}).wantOwners("applied "+apps, "failed "+shop)
	f.plan(files{"apps/shop.yaml": stream(release, widget("web/maker", "secretName: values"))}).wantOwners("applied "+apps, "unverified "+shop)
}

func TestATemplateErrorIsToldUnlessItQuotesASecret(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", templates(configMap("shop", `mode: '{{ required "mode is needed" .Values.mode }}'`)))
	charts.AddChart("shop", "2.0.0", templates(`{{ fail (upper .Values.token) }}`))
	const values = "valuesFrom: [{kind: Secret, name: login, valuesKey: password, targetPath: token}]"

	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", values)}).wantFacts(fact.BuildFailed).shows("mode is needed")
	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "2.0.0", values)}).wantFacts(fact.BuildFailed).hides(oldSecret)
}

func TestATenantsChartMayBindItsOwnRole(t *testing.T) {
	f, charts := withCharts(t)
	f.cluster.MustApply(t, "admin", grant("tenant", "web", "apiGroups: ['', rbac.authorization.k8s.io], resources: ['*'], verbs: [get, list, create, update, patch]"))
	charts.AddChart("shop", "1.0.0", templates(grant("reader", "web", "apiGroups: [''], resources: [configmaps], verbs: [get]")))
	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "serviceAccountName: tenant")}).wantOwners("applied "+apps, "applied "+shop)
}

func TestOnlyAHookMayUseAKindFromTheChartsTemplates(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", templates(widgets("size: {type: integer}"), widget("one", "size: 1")))
	charts.AddChart("shop", "2.0.0", templates(widgets("size: {type: integer}"),
		object("example.com/v1", "Widget", "one", "  annotations: {helm.sh/hook: post-install}\nspec: {size: 1}")))
	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "")}).wantFacts(fact.KindMissing)
	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "2.0.0", "")}).wantFacts().shows("post-install Widget/web/one")
}

func TestTheKeysInSecretValuesAreSecret(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", templates(object("v1", "ConfigMap", "shop", "data: {{ toJson .Values.tokens }}")))
	f.cluster.MustApply(t, "admin", secret("web/values", "values.yaml: 'tokens: {"+newSecret+": admin}'"))
	f.plan(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "valuesFrom: [{kind: Secret, name: values}]")}).
		wantChanges("create "+shop, "create ConfigMap/web/shop").hides(newSecret)
}
