package checks_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

const (
	apps    = "Kustomization/flux-system/apps"
	infra   = "Kustomization/flux-system/infra"
	release = "HelmRelease/web/shop"
)

func golden(t *testing.T, name, got string) {
	t.Helper()
	path := filepath.Join("testdata", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Errorf("%s differs; run with -update to accept (-want +got):\n%s", path, diff)
	}
}

func contains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%.3000s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, s := range unwanted {
		if strings.Contains(text, s) {
			t.Errorf("%q in:\n%.3000s", s, text)
		}
	}
}

func jsonOf(t *testing.T, r *checks.Report) string {
	t.Helper()
	var b strings.Builder
	if err := r.WriteJSON(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func textOf(t *testing.T, r *checks.Report, colour bool) string {
	t.Helper()
	var b strings.Builder
	if err := r.WriteText(&b, colour); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func htmlOf(t *testing.T, r *checks.Report) string {
	t.Helper()
	var b strings.Builder
	if err := r.WriteHTML(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// raw returns a value's JSON, or nil for nil.
func raw(value any) json.RawMessage {
	if value == nil {
		return nil
	}
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

func field(path string, before, after any) kube.Field {
	return kube.Field{Path: path, Before: raw(before), After: raw(after)}
}

func core(kind, name string) kube.Object {
	return kube.Object{APIVersion: "v1", Kind: kind, Namespace: "web", Name: name}
}

func deployment(name string) kube.Object {
	return kube.Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "web", Name: name}
}

func change(owner string, action kube.Action, object kube.Object, fields ...kube.Field) kube.Change {
	return kube.Change{Owner: owner, Object: object, Action: action, Verified: "server", Fields: fields}
}

func planOf(clusters ...kube.ClusterPlan) *kube.Plan {
	return &kube.Plan{
		Branch: "main", Base: strings.Repeat("0", 40), Head: "a1b2c3d" + strings.Repeat("e", 33),
		Took: 1234 * time.Millisecond, Clusters: clusters,
	}
}

func judge(policy checks.Policy, facts ...kube.Fact) *checks.Report {
	return checks.Evaluate(planOf(kube.ClusterPlan{Name: "production", Facts: facts}), policy)
}

// busyPlan has some of everything, on two clusters that mostly agree.
func busyPlan() *kube.Plan {
	cluster := func(name string) kube.ClusterPlan {
		labels := []kube.Field{
			field("/metadata/labels/app.kubernetes.io~1version", "1.0", "1.1"),
			field("/metadata/labels/helm.sh~1chart", "shop-1.0.0", "shop-1.1.0"),
		}
		crd := change(release, kube.Update, kube.Object{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition", Name: "carts.shop.example"},
			field("/spec/versions/0/schema/openAPIV3Schema/description", "A cart", "A shopping cart"))
		crd.Summary = []string{"v1: adds spec.coupon"}
		created := change(apps, kube.Create, core("Service", "cache"))
		created.Manifest, created.Verified = json.RawMessage(`{"spec":{"ports":[{"port":6379}]}}`), "schema"
		image := field("/spec/template/spec/containers/0/image", "shop:1.0", "shop:1.1")
		image.Name = "spec.template.spec.containers[shop].image"
		rolled := change(release, kube.Update, deployment("shop"), append(labels[:2:2],
			kube.Field{Path: "/spec/template/metadata/annotations/rollme", Before: raw("***"), After: raw("***"), Volatile: true}, image)...)
		rolled.Restarts = true
		return kube.ClusterPlan{
			Name: name, Unchanged: 37,
			Versions: []kube.Version{
				{Kind: kube.ImageVersion, Name: "shop", Before: "1.0", After: "1.1", Object: deployment("shop")},
				{Kind: kube.ChartVersion, Name: "shop", Before: "1.0.0", After: "1.1.0", Object: kube.Object{Kind: "HelmRelease", Namespace: "web", Name: "shop"}},
			},
			Owners: []kube.Owner{
				{ID: release, Outcome: kube.Applied, Release: "upgrade to shop 1.1.0", Hooks: []string{"pre-upgrade Job/web/migrate"}},
				{ID: apps, Outcome: kube.Applied},
			},
			Changes: []kube.Change{
				crd,
				rolled,
				change(release, kube.Update, core("Service", "shop"), labels...),
				change(release, kube.Update, core("ServiceAccount", "shop"), labels...),
				change(apps, kube.Update, core("ConfigMap", "settings"),
					field("/data/Corefile", "a\nb\nc\nd\ne\ncache 30\nf\n", "a\nb\nc\nd\ne\ncache 60\nf\n"),
					field("/data/hotfix", "***", nil)),
				change(apps, kube.Delete, core("ConfigMap", "unused")),
				change(apps, kube.Adopt, core("Secret", "db")),
				created,
			},
			Secrets: []kube.Secret{{Namespace: "web", Name: "db", Reason: "adopted; loses only the last-applied annotation"}},
			Facts: []kube.Fact{
				{Kind: fact.HandEditRemoved, Owner: apps, Object: core("ConfigMap", "settings"), File: "apps/settings.yaml", Line: 1, Items: []string{"/data/hotfix"}},
				{Kind: fact.Adopted, Owner: apps, Object: core("Secret", "db"), Subject: "kubectl-client-side-apply", Case: fact.Unchanged},
				{Kind: fact.VariableBlank, Owner: apps, Object: core("ConfigMap", "links"), Items: []string{"HOST"}, Old: true},
			},
		}
	}
	production, staging := cluster("production"), cluster("staging")
	drift := change(apps, kube.Update, deployment("worker"), field("/spec/replicas", 5, 2))
	drift.Drift = true
	production.Changes = append(production.Changes, drift)
	staging.Owners = append(staging.Owners, kube.Owner{ID: infra, Outcome: kube.Failed})
	staging.Held = []kube.Change{change(infra, kube.Update, core("ConfigMap", "proxy"), field("/data/mode", "strict", "lenient"))}
	staging.Facts = append(staging.Facts, kube.Fact{
		Kind: fact.Refused, Owner: infra, Object: core("Service", "proxy"), File: "infra/proxy.yaml", Line: 7,
		Detail: `Service "proxy" is invalid: spec.ports[0].port: Invalid value: 70000: must be between 1 and 65535, inclusive`,
	})
	return planOf(production, staging)
}
