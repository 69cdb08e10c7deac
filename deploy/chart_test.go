package deploy_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/kubetest"
)

// everything switches on all that can be on at once.
const everything = `
config:
  github: {url: "https://github.example.com:8443", webhookSecretFile: secret}
  repositories: {acme/fleet: {rules: {data-loss: off}}}
image: {repository: registry.example.com/preflux, tag: v1}
imagePullSecrets: [{name: registry}]
existingSecret: mine
ingress: {enabled: true, host: preflux.example.com, tlsSecret: tls}
httpRoute: {enabled: true, host: preflux.example.com, parentRefs: [{name: public}]}
postgres: {enabled: true, port: 6432, replicas: 3}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
ca: {configMap: trust}
proxy: {url: "http://user:hunter2@proxy.example.com:3128", noProxy: [.example.com]}
impersonation: {accounts: [tenant]}
tolerations: [{operator: Exists}]
env: [{name: GOGC, value: "100"}]
service: {port: 80, labels: {tier: edge}, annotations: {example.com/health: /readyz}}
commonLabels: {team: platform}
securityContext: {readOnlyRootFilesystem: false}
extraVolumes: [{name: keys, secret: {secretName: sops}}]
extraVolumeMounts: [{name: keys, mountPath: /keys}]`

// optionalKinds stand in for the CRDs of Gateway API and Prometheus Operator, and accept any spec.
var optionalKinds = strings.NewReplacer(
	"scope: Cluster", "scope: Namespaced",
	"type: object", "type: object, x-kubernetes-preserve-unknown-fields: true",
	"metadata: {", "metadata: {annotations: {api-approved.kubernetes.io: unapproved}, ",
).Replace(strings.Join([]string{
	crd("httproutes", "HTTPRoute", "gateway.networking.k8s.io"),
	crd("servicemonitors", "ServiceMonitor", "monitoring.coreos.com"),
	crd("prometheusrules", "PrometheusRule", "monitoring.coreos.com"),
}, "\n---"))

var kubernetes = &common.KubeVersion{Version: "v1.30.0", Major: "1", Minor: "30"}

// objectsOf returns a release's objects of one type, in any namespace.
func objectsOf(t *testing.T, cluster *kubetest.Cluster, release, apiVersion, kind string) []unstructured.Unstructured {
	t.Helper()
	list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
	must(t, cluster.Client.List(t.Context(), list, client.MatchingLabels{"app.kubernetes.io/instance": release}))
	return slices.DeleteFunc(list.Items, func(obj unstructured.Unstructured) bool { return obj.GetDeletionTimestamp() != nil })
}

// kindsOf returns the built-in kinds that a release has in its namespace, sorted.
func kindsOf(t *testing.T, cluster *kubetest.Cluster, release string) (kinds []string) {
	t.Helper()
	for kind, apiVersion := range map[string]string{
		"ConfigMap": "v1", "PersistentVolumeClaim": "v1", "Secret": "v1", "Service": "v1", "ServiceAccount": "v1", "Deployment": "apps/v1",
		"Ingress": "networking.k8s.io/v1", "NetworkPolicy": "networking.k8s.io/v1", "PodDisruptionBudget": "policy/v1",
	} {
		if len(objectsOf(t, cluster, release, apiVersion, kind)) > 0 {
			kinds = append(kinds, kind)
		}
	}
	slices.Sort(kinds)
	return kinds
}

func yamlOf(t *testing.T, value any) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	must(t, err)
	return string(text)
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestHelmLint(t *testing.T) {
	for _, values := range []map[string]any{nil, valuesOf(t), valuesOf(t, everything), valuesOf(t, "accessOnly: true")} {
		lint := action.Lint{Strict: true, Namespace: "preflux", KubeVersion: kubernetes}
		if result := lint.Run([]string{"chart"}, values); len(result.Errors) > 0 || result.TotalChartsLinted != 1 {
			t.Errorf("with %v: %v", values, result.Errors)
		}
	}
}

func TestWrongValuesAreRefused(t *testing.T) {
	for values, want := range map[string]string{
		"ingres: {enabled: true}":                                "'ingres' not allowed",
		"postgres: {replica: 3}":                                 "'replica' not allowed",
		"config: {repositories: {acme/fleet: {rule: {}}}}":       "'rule' not allowed",
		"config: {github: {appID: 0}}":                           "preflux setup",
		"config: {database: queue.db}":                           "remove config.database",
		"config: {repositories: {acme/web: {clusters: [edge]}}}": "names the cluster edge",
		"config: {clusters: {edge: {kubeconfig: edge.yaml}}}":    "names the file edge.yaml",
		"config: {github: {webhookSecretFile: secret}}":          "names the file secret",
		"ingress: {enabled: true}":                               "ingress.host is empty",
		"httpRoute: {enabled: true, host: example.com}":          "httpRoute.parentRefs is empty",
		"postgres: {enabled: true}":                              "postgres.secret is empty",
		"ca: {bundle: ca.pem}":                                   "BEGIN CERTIFICATE",
		`serviceAccount: {name: 'a" && false && "'}`:             "does not match pattern",
	} {
		template := action.NewInstall(action.NewConfiguration())
		template.Namespace, template.ReleaseName = "preflux", "preflux"
		template.DryRunStrategy, template.KubeVersion = action.DryRunClient, kubernetes
		_, err := template.RunWithContext(t.Context(), loadChart(t), valuesOf(t, values))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want an error with %q", values, err, want)
		}
	}
}

func TestTheChartAndKustomizeRunTheSamePod(t *testing.T) {
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", defaultClass)
	install(t, cluster, "{path: deploy}")
	installChart(t, cluster, "tools", "preflux")
	apart := cmp.Options{
		cmpopts.IgnoreFields(corev1.Container{}, "Image", "ImagePullPolicy", "Args"),
		cmpopts.IgnoreFields(corev1.ConfigMapProjection{}, "LocalObjectReference"),
		cmpopts.IgnoreFields(networkingv1.NetworkPolicySpec{}, "PodSelector"),
	}
	specs := func(namespace string) []any {
		d := deployment(t, cluster, namespace).Spec
		return []any{
			d.Replicas, d.Strategy, d.Template.Spec,
			get[networkingv1.NetworkPolicy](t, cluster, namespace, "preflux").Spec,
			get[corev1.PersistentVolumeClaim](t, cluster, namespace, "preflux").Spec,
			get[corev1.Service](t, cluster, namespace, "preflux").Spec.Ports,
		}
	}
	if diff := cmp.Diff(specs("preflux"), specs("tools"), apart); diff != "" {
		t.Errorf("-kustomize +chart:\n%s", diff)
	}
}

func TestValuesSwitchEverythingOnAndOff(t *testing.T) {
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", defaultClass+"\n---"+optionalKinds+`
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: kubernetes, namespace: default}, addressType: IPv4, endpoints: [], ports: [{port: 16443}]}`)
	r := installChart(t, cluster, "tools", "preflux")
	plain := kindsOf(t, cluster, r.name)
	specOf := func(apiVersion, kind string) string {
		t.Helper()
		objects := objectsOf(t, cluster, r.name, apiVersion, kind)
		if len(objects) != 1 {
			t.Fatalf("%d objects of the kind %s", len(objects), kind)
		}
		return yamlOf(t, objects[0].Object["spec"])
	}

	r.upgrade(everything)
	if kinds := kindsOf(t, cluster, r.name); slices.Contains(kinds, "PersistentVolumeClaim") || !slices.Contains(kinds, "PodDisruptionBudget") {
		t.Errorf("with PostgreSQL, the release has %v", kinds)
	}
	spec := yamlOf(t, deployment(t, cluster, "tools").Spec)
	contains(t, spec, "replicas: 3", "type: RollingUpdate", "image: registry.example.com/preflux:v1", "name: registry", "operator: Exists",
		"PREFLUX_DATABASE", "name: mine", "SSL_CERT_FILE", "name: trust", "HTTPS_PROXY", "$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local,.example.com", "GOGC",
		"secretName: sops", "mountPath: /keys", "readOnlyRootFilesystem: false", "team: platform")
	contains(t, yamlOf(t, get[corev1.Service](t, cluster, "tools", "preflux")), "port: 80\n", "tier: edge", "team: platform", "example.com/health: /readyz")
	contains(t, specOf("gateway.networking.k8s.io/v1", "HTTPRoute"), "port: 80\n")
	if strings.Contains(spec, "hunter2") {
		t.Error("the Deployment shows the proxy's password")
	}
	contains(t, get[corev1.ConfigMap](t, cluster, "tools", "preflux").Data["config.yaml"], "appID: 1234567", `data-loss: "off"`)
	contains(t, specOf("networking.k8s.io/v1", "NetworkPolicy"), "port: 8443", "port: 3128", "port: 6432", "port: 16443")
	contains(t, specOf("monitoring.coreos.com/v1", "ServiceMonitor"), "port: metrics")
	for _, route := range []string{specOf("networking.k8s.io/v1", "Ingress"), specOf("gateway.networking.k8s.io/v1", "HTTPRoute")} {
		if paths := regexp.MustCompile(` /\S*`).FindAllString(route, -1); !slices.Equal(paths, []string{" /reports", " /webhook"}) {
			t.Errorf("the paths%v are exposed", paths)
		}
	}
	manual, err := os.ReadFile("../docs/operations.md")
	must(t, err)
	alerts := specOf("monitoring.coreos.com/v1", "PrometheusRule")
	contains(t, alerts, "PrefluxDown", "PrefluxMergeNotApplied", "PrefluxWebhooksRefused")
	for _, metric := range regexp.MustCompile(`preflux_\w+`).FindAllString(alerts, -1) {
		if !strings.Contains(string(manual), "`"+strings.TrimSuffix(metric, "_count")+"`") {
			t.Errorf("an alert uses %s, which the manual does not list", metric)
		}
	}

	r.upgrade("persistence: {enabled: false}")
	plain = slices.DeleteFunc(plain, func(kind string) bool { return kind == "PersistentVolumeClaim" })
	if kinds := kindsOf(t, cluster, r.name); !slices.Equal(kinds, plain) {
		t.Errorf("the release has %v, want %v", kinds, plain)
	}
	if d := deployment(t, cluster, "tools").Spec; *d.Replicas != 1 || d.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
		t.Errorf("SQLite is shared by %d replicas, with the strategy %s", *d.Replicas, d.Strategy.Type)
	}
}

func TestAChangedSettingRestartsThePod(t *testing.T) {
	cluster := kubetest.Shared(t)
	values := []string{"existingSecret: mine"}
	r := installChart(t, cluster, "tools", "preflux", values...)
	for _, step := range []struct {
		values, secret string
		restarts       bool
	}{
		{},
		{values: "networkPolicy: {enabled: false}"},
		{values: "config: {checkName: other}", restarts: true},
		{values: "credentials: {key.pem: a new key}", restarts: true},
		{secret: "first", restarts: true},
		{secret: "second", restarts: true},
	} {
		before := get[appsv1.Deployment](t, cluster, "tools", "preflux").Spec.Template
		if step.secret != "" {
			cluster.MustApply(t, "kubectl", "apiVersion: v1\nkind: Secret\nmetadata: {name: mine, namespace: tools}\nstringData: {secret: "+step.secret+"}")
		}
		values = append(values, step.values)
		r.upgrade(values...)
		if restarts := !cmp.Equal(before, get[appsv1.Deployment](t, cluster, "tools", "preflux").Spec.Template); restarts != step.restarts {
			t.Errorf("%+v: restarts = %v", step, restarts)
		}
	}
}
