package kube_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

var editA = files{"apps/a.yaml": configMap("web/a", "mode: b")}

func TestAStaleBranchShowsOnlyItsOwnEffect(t *testing.T) {
	f := newFleet(t, oneApp(""))
	request := f.propose(editA)
	f.advance(files{"apps/b.yaml": configMap("web/b", "mode: a")})
	f.reconcile("flux-system", "apps")
	f.run(request).wantChanges("update ConfigMap/web/a")

	f.advance(files{"apps/a.yaml": configMap("web/a", "mode: c")})
	if _, err := newPlanner(t, kube.Settings{}).Plan(t.Context(), request); err == nil || !strings.Contains(err.Error(), "apps/a.yaml") {
		t.Errorf("a conflict gives %v, want the file's name", err)
	}
}

func TestEachClusterAnswersForItself(t *testing.T) {
	f := newFleet(t, oneApp(""))
	down := newListener(t)
	down.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(kubeconfig, []byte(kubeconfigFor(down.URL, "token: x")), 0o600))
	request := f.propose(editA)
	request.Clusters = append(request.Clusters,
		kube.Cluster{Name: "down", Kubeconfig: kubeconfig}, kube.Cluster{Name: "other", Kubeconfig: kubetest.Shared(t).Kubeconfig})

	plan, err := newPlanner(t, kube.Settings{}).Plan(t.Context(), request)
	must(t, err)
	for i, want := range []string{"", "cannot be reached", "does not follow " + kubetest.RepoURL} {
		if got := plan.Clusters[i]; !strings.Contains(got.Err, want) || (got.Err == "") != (len(got.Changes) == 1) {
			t.Errorf("%s: %d changes and the fault %q, want %q", got.Name, len(got.Changes), got.Err, want)
		}
	}
	if !slices.Contains(plan.Inputs, "apps/") || !slices.Contains(plan.Inputs, "cluster/") {
		t.Errorf("the plan rests on %q, want the folders of its owner and of that owner's parent", plan.Inputs)
	}
}

func TestLimitsAreNamed(t *testing.T) {
	f := newFleet(t, oneApp(""))
	child := func(suffix string) string {
		return kustomization("k${N}"+suffix, "apps", "postBuild: {substitute: {N: '${N}"+suffix+"'}}")
	}
	f.settings.Limits.Nesting = 8
	f.plan(files{
		"cluster/apps.yaml": kustomization("apps", "apps", "postBuild: {substitute: {N: x}}"),
		"apps/a.yaml":       stream(child("a"), child("b")),
	}).shows("nest more than 8 deep")

	f.settings.Limits = kube.Limits{BuildObjects: 1}
	f.plan(files{"apps/b.yaml": configMap("web/b", "mode: a")}).wantOwners("failed " + apps).shows("limit")

	f.settings.Limits = kube.Limits{PlanTime: time.Nanosecond}
	if _, err := newPlanner(t, f.settings).Plan(t.Context(), f.propose(editA)); err == nil || !strings.Contains(err.Error(), "limit of 1ns") {
		t.Errorf("a plan without time gives %v, want the limit", err)
	}
}

func TestFilesSavedAnotherWayGiveTheSamePlan(t *testing.T) {
	f := newFleet(t, oneApp(""))
	text := editA["apps/a.yaml"]
	for _, change := range []files{
		{"apps/a.yaml": "\ufeff" + text},
		{"apps/a.yaml": strings.ReplaceAll(text, "\n", "\r\n")},
		{"apps/a.yaml": "", "apps/a.yml": "---\n" + text + "---\n"},
	} {
		f.plan(change).wantChanges("update ConfigMap/web/a").wantFacts()
	}
}

func TestASourceCanBeMappedToTheRepository(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"kubernetes/oci/b.yaml": configMap("web/b", "mode: a")}),
		object("source.toolkit.fluxcd.io/v1", "OCIRepository", "flux-system/fleet", "spec: {interval: 1h, url: 'oci://registry.example.com/fleet'}"),
		strings.Replace(kustomization("oci", "oci", ""), "GitRepository, name: flux-system", "OCIRepository, name: fleet", 1))
	request := f.propose(files{"kubernetes/oci/b.yaml": configMap("web/b", "mode: b")})
	f.run(request).wantOwners()

	request.Clusters[0].Sources = map[string]string{"OCIRepository/flux-system/fleet": "kubernetes"}
	f.run(request).wantChanges("create ConfigMap/web/b")

	request.Clusters[0].Sources = map[string]string{"OCIRepository/flux-system/felet": "kubernetes"}
	f.tryToRun(request).shows("felet, which the cluster does not have")
}

func TestAnAuditListsAllDrift(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"apps/w.yaml": widget("web/one", "size: 1")}), widgets("size: {type: integer}"))
	f.cluster.MustApply(t, "kubectl", configMap("web/a", "mode: edited"))
	request := f.propose(nil)
	request.Audit = true
	f.run(request).wantOwners("applied "+root, "applied "+apps).
		wantChanges("update ConfigMap/web/a (drift)").wantFacts(fact.FreshUnprovided, fact.HandEditReverted)

	request.Clusters[0].Provides = []string{"example.com"}
	f.run(request).wantFacts(fact.HandEditReverted)
}

func TestABootstrapIsPlayedThrough(t *testing.T) {
	f := &fleet{t: t, cluster: kubetest.Shared(t)}
	f.commitBase(files{
		"clusters/new/all.yaml": stream(kustomization("apps", "apps", "dependsOn: [{name: infra}]"), kustomization("infra", "infra", "")),
		"infra/all.yaml":        stream(object("v1", "Namespace", "web", ""), widgets("size: {type: integer}")),
		"apps/all.yaml": stream(widget("web/one", "size: 1"), object("apiregistration.k8s.io/v1", "APIService", "v1.metrics.example.com",
			"spec: {group: metrics.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: web, name: metrics}}")),
	})
	request := f.propose(nil)
	request.Audit, request.Fresh, request.Root = true, true, "clusters/new"
	r := f.run(request).wantOwners("applied "+root, "applied Kustomization/flux-system/infra", "applied "+apps).wantFacts(fact.FreshServiceMissing)
	if diff := cmp.Diff([][]string{{root}, {"Kustomization/flux-system/infra"}, {apps}}, r.Stages); diff != "" {
		t.Errorf("stages (-want +got):\n%s", diff)
	}

	request.Root = "clusters/mistyped"
	f.tryToRun(request).shows("is not a folder of the repository")
}

func TestAnObjectOptsOutOfAWarning(t *testing.T) {
	f := newFleet(t, oneApp(""), configMap("web/theirs", "mode: a"))
	adopted := func(metadata string) files {
		return files{"apps/theirs.yaml": object("v1", "ConfigMap", "web/theirs", metadata+"data: {mode: b}")}
	}
	f.plan(adopted("")).shows("warning adoption")
	if r := f.plan(adopted("  annotations: {preflux.dev/ignore: 'recreate, adoption'}\n")); strings.Contains(r.Text, "warning") {
		t.Errorf("the warning stays:\n%s", r.Text)
	}
}
