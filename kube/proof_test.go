package kube_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/kubetest"
)

func (r result) wantConclusion(want checks.Conclusion) result {
	r.t.Helper()
	if !strings.Contains(r.JSON, `"conclusion": "`+string(want)+`"`) {
		r.t.Errorf("the conclusion is not %s:\n%s", want, r.Text)
	}
	return r
}

func listing(resources string) string { return "resources: [" + resources + "]\n" }

func TestAFailureThatFluxHasTodayHoldsTheChangeBack(t *testing.T) {
	f := newFleet(t, oneApp(""))
	f.advance(files{"apps/service.yaml": invalidService})
	f.plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).
		wantConclusion(checks.ActionRequired).wantFacts(fact.HeldBack).wantOwners("failed "+apps).shows("not-applied", "ConfigMap web/a")
	f.plan(files{"apps/service.yaml": ""}).wantConclusion(checks.Success)
	f.plan(files{"README.md": "words"}).wantConclusion(checks.Success)
}

func TestALimitThatTheBaseExceedsTooIsUnverified(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"apps/b.yaml": configMap("web/b", "mode: a"), "apps/c.yaml": configMap("web/c", "mode: a")}))
	f.settings.Limits.BuildObjects = 2
	f.plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).
		wantConclusion(checks.ActionRequired).wantFacts(fact.NotVerified).wantOwners("unverified "+apps).shows("although Flux has applied it", "0 of 1 Kustomization")
}

func TestASuspensionHidesNoFault(t *testing.T) {
	for name, suspend := range map[string]string{
		"owner":  kustomization("apps", "apps", "suspend: true"),
		"source": gitRepository("flux-system", kubetest.RepoURL, "suspend: true"),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, oneApp(""))
			must(t, f.cluster.Client.Patch(t.Context(), kubetest.Object(t, suspend), client.RawPatch(types.MergePatchType, []byte(`{"spec": {"suspend": true}}`))))
			f.plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantConclusion(checks.Success).wantChanges().shows("no-effect")
			f.plan(files{"apps/a.yaml": "a: [b\n"}).wantConclusion(checks.ActionRequired).shows("not-applied", "is resumed", "does not build")
			f.plan(files{"apps/service.yaml": invalidService}).wantConclusion(checks.ActionRequired).wantChanges().shows("70000")
		})
	}
}

func TestWhatCannotBeJudgedCountsOnlyIfTheChangeAltersIt(t *testing.T) {
	release := func(spec string) string { return helmRelease("shop", "shop", "1.0.0", spec) }
	f := newFleet(t, oneApp("").with(files{"apps/charts.yaml": helmRepository("https://charts.example.com", ""), "apps/shop.yaml": release("")}))
	f.settings.Offline = true
	f.plan(files{"apps/shop.yaml": release("values: {replicas: 2}")}).wantConclusion(checks.ActionRequired).shows("0 of 1 release")
	f.plan(files{"apps/shop.yaml": release("timeout: 9m")}).wantConclusion(checks.Success)
	f.advance(files{"apps/shop.yaml": release("values: {replicas: 2}")})
	f.plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantConclusion(checks.Success).wantOwners("applied " + apps)
}

func TestAnAnnotationEndsAWaitOnlyIfTheBaseHasIt(t *testing.T) {
	const ignore = "  annotations: {preflux.dev/ignore: missing-reference}\n"
	job := func(metadata, secret string) string {
		return object("batch/v1", "CronJob", "web/report", metadata+`spec: {schedule: "0 1 * * *", jobTemplate: {spec: {template: {spec: {restartPolicy: Never,
  containers: [{name: main, image: report, envFrom: [{secretRef: {name: `+secret+`}}]}]}}}}}`)
	}
	f := newFleet(t, oneApp("").with(files{"apps/job.yaml": job("", "present")}), secret("web/present", "a: b"))
	f.plan(files{"apps/job.yaml": job(ignore, "absent")}).wantConclusion(checks.ActionRequired).shows("only once the base branch has it")
	f.advance(files{"apps/job.yaml": job(ignore, "present")})
	f.plan(files{"apps/job.yaml": job(ignore, "absent")}).wantConclusion(checks.Success)
}

func TestManifestsThatNoClusterReadsAreNamed(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"other/kustomization.yaml": listing("a.yaml"), "other/a.yaml": configMap("web/a", "mode: a")}))
	f.plan(files{"other/a.yaml": configMap("web/a", "mode: b"), "apps/a.yaml": configMap("web/a", "mode: b"), "ci.yaml": "on: push\n"}).
		wantConclusion(checks.Success).wantFacts(fact.FilesUnread).shows("No connected cluster reads other/a.yaml, so")
	f.plan(files{"other/a.yaml": ""}).wantConclusion(checks.ActionRequired).wantFacts(fact.FilesUnread, fact.UnreadBroken).shows("The folder other no longer builds")
	f.plan(files{"apps/a.yaml": ""}).wantOfKind(fact.FilesUnread)
	f.plan(files{"apps/a.yaml": "", "apps/kustomization.yaml": listing("")}).wantOfKind(fact.FilesUnread)
}

func TestValuesAreHeldAgainstASchemaAtAnotherAddress(t *testing.T) {
	registry := remotetest.Start(remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/common.json" {
			_, _ = io.WriteString(w, `{"properties": {"replicas": {"type": "integer"}}}`)
		}
		return r.URL.Path == "/common.json"
	}})
	t.Cleanup(registry.Close)
	for version, schema := range map[string]string{"1.0.0": "/common.json", "2.0.0": "/gone.json"} {
		registry.AddChart("app", version, map[string]string{"values.schema.json": `{"$ref": "` + registry.URL + schema + `"}`, "templates/a.yaml": configMap("app", "a: b")})
	}
	f := newFleet(t, oneApp("").with(files{"apps/charts.yaml": helmRepository(registry.URL, "")}))
	plan := func(version, values string) result {
		return f.plan(files{"apps/app.yaml": helmRelease("app", "app", version, "values: {"+values+"}")})
	}
	plan("1.0.0", "replicas: 2").wantConclusion(checks.Success)
	plan("1.0.0", "replicas: two").wantConclusion(checks.Failure).shows("do not meet the schema")
	plan("2.0.0", "replicas: two").wantConclusion(checks.ActionRequired).shows("gone.json")
}
