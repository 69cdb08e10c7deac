package dryrun_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

func deployment(spec, pod, container string) string {
	return `apps/v1, kind: Deployment, spec: {` + spec + ` selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {` + pod + ` containers: [{name: app, image: app, ` + container + `}]}}}`
}

// Each group holds manifests of one object, which differ in the ways that an apply merges.
var variants = [][]string{
	{
		deployment("", "", ""),
		deployment("replicas: 1,", "", ""),
		deployment("replicas: 2,", "", ""),
		deployment("strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 3}},", "", ""),
		deployment("", "nodeSelector: {a: b},", ""),
		deployment("", "nodeSelector: {a: b, c: d},", ""),
		deployment("", "volumes: [{name: a, emptyDir: {}}],", ""),
		deployment("", "volumes: [{name: a, emptyDir: {medium: Memory}}],", ""),
		deployment("", "", "args: [a, b]"),
		deployment("", "", "args: [a]"),
		deployment("", "", "env: [{name: A, value: a}, {name: B, value: a}]"),
		deployment("", "", "env: [{name: B, value: a}, {name: A, value: a}]"),
		deployment("", "", "env: [{name: A}, {name: B, value: a}]"),
		deployment("", "", "env: [{name: A, value: a}]"),
		deployment("", "", "ports: [{containerPort: 53}]"),
		deployment("", "", "ports: [{containerPort: 53, protocol: UDP}]"),
		deployment("", "", "resources: {limits: {cpu: 1000m}}"),
		deployment("", "", "imagePullPolicy: Never"),
	},
	{
		`networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, policyTypes: [Ingress]}`,
		`networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {matchLabels: {a: b}}, policyTypes: [Ingress]}`,
		`networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}, ingress: [{}]}`,
	},
	{
		`v1, kind: Service, spec: {ports: [{port: 80, targetPort: http}]}`,
		`v1, kind: Service, spec: {ports: [{port: 80, targetPort: 80}], selector: {a: b}}`,
		`v1, kind: Service, spec: {ports: [{port: 80, targetPort: 80}], type: NodePort}`,
	},
	{`v1, kind: ConfigMap`, `v1, kind: ConfigMap, data: {a: b}`, `v1, kind: ConfigMap, data: {a: c}`, `v1, kind: ConfigMap, data: {a: b, c: ""}`},
	{`v1, kind: Secret, stringData: {a: b}`, `v1, kind: Secret, data: {a: Yg==}`, `v1, kind: Secret, data: {a: Yw==}`},
}

type server struct {
	*testing.T
	*kubetest.Cluster
	client  *cluster.Client
	catalog *cluster.Catalog
}

func newServer(t *testing.T) server {
	s := server{T: t, Cluster: kubetest.Shared(t)}
	config, _, err := cluster.Config(s.Kubeconfig, "")
	s.must(err)
	s.client, err = cluster.New(config, 0)
	s.must(err)
	s.catalog, err = s.client.Catalog(t.Context())
	s.must(err)
	return s
}

func (s server) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s server) manifest(name, text string) *unstructured.Unstructured {
	object := kubetest.Object(s, "{metadata: {namespace: default, name: "+name+"}, apiVersion: "+text+"}")
	flux.Prepare(object, flux.NewID(flux.KustomizationKind, "flux-system", "apps"), nil)
	return object
}

// predict holds the answer that may be known against the server's own, and reports whether it was known.
func (s server) predict(desired *unstructured.Unstructured) (known bool) {
	target := dryrun.Target{Client: s.client}
	target.Resource, _ = s.catalog.Find(desired.GroupVersionKind())
	live, err := s.client.Get(s.Context(), target.Resource, desired.GetNamespace(), desired.GetName())
	s.must(err)
	controller := dryrun.Kustomize(false, flux.Controller{}, nil)
	asked, err := controller.Apply(s.Context(), target, desired, live)
	s.must(err)
	target.AdmitsUnchanged = func(context.Context) bool {
		known = true
		return true
	}
	unasked, err := controller.Apply(s.Context(), target, desired, live)
	s.must(err)
	if known && (asked.Refusal != nil || len(asked.Fields)+len(unasked.Fields) > 0) {
		s.Errorf("the server was not asked, and says %v:\n%s", asked.Refusal, cmp.Diff(live, asked.After))
	}
	return known
}

func TestAnApplyIsLeftOutOnlyIfItChangesNothing(t *testing.T) {
	s := newServer(t)
	for g, group := range variants {
		for i, applied := range group {
			name := fmt.Sprintf("object-%d-%d", g, i)
			s.must(s.ApplyObjects(t.Context(), flux.KustomizeController, s.manifest(name, applied)))
			for j, next := range group {
				if known := s.predict(s.manifest(name, next)); i == j && !known {
					t.Errorf("the server was asked about an unchanged %s", applied)
				}
			}
		}
	}
}

func TestAnObjectWithAnotherWriterGetsItsDryRun(t *testing.T) {
	s := newServer(t)
	const declared = `v1, kind: ConfigMap, data: {a: b}`
	for i, edit := range []string{`v1, kind: ConfigMap, data: {a: c}`, `v1, kind: ConfigMap, data: {a: b}`, `v1, kind: ConfigMap, data: {c: d}`} {
		name := fmt.Sprint("edited-", i)
		s.must(s.ApplyObjects(t.Context(), flux.KustomizeController, s.manifest(name, declared)))
		s.must(s.ApplyObjects(t.Context(), "kubectl", s.manifest(name, edit)))
		if s.predict(s.manifest(name, declared)) {
			t.Errorf("the server was not asked after kubectl applied %s", edit)
		}
	}
}
