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

// planAsLimited plans as the account of limitedRole.
func (f *fleet) planAsLimited(change files) result {
	f.t.Helper()
	request := f.propose(change)
	var err error
	request.Clusters[0].Kubeconfig, err = f.cluster.KubeconfigFor(f.t.Context(), "flux-system", "limited")
	must(f.t, err)
	return f.run(request)
}

// grantLimited gives the account of limitedRole further rules.
func grantLimited(rules string) string {
	return stream(object("rbac.authorization.k8s.io/v1", "ClusterRole", "further", "rules: ["+rules+"]"),
		object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "further",
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: further}\nsubjects: [{kind: ServiceAccount, name: limited, namespace: flux-system}]"))
}

func TestAnObjectThatCannotBeReadIsHeldAgainstItsCRD(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{"apps/w.yaml": widget("web/w", "size: small")}), widgets("size: {type: string, enum: [small, large]}"),
		limitedRole, grantLimited("{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}"))
	f.planAsLimited(files{"apps/w.yaml": widget("web/w", "size: huge")}).wantConclusion(checks.Failure).shows("huge")
	f.planAsLimited(files{"apps/w.yaml": widget("web/w", "size: large")}).wantConclusion(checks.ActionRequired).wantFacts(fact.NotVerified)
	f.planAsLimited(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantConclusion(checks.Success).shows("1 of 1 Kustomization")
}

// The server's own answer, under impersonation, is the measure for the one that preflux works out.
func TestATenantsRolesTellWhatTheServerWould(t *testing.T) {
	const rbac = "rbac.authorization.k8s.io"
	role := func(resource string) string {
		return object(rbac+"/v1", "Role", "web/new", "rules: [{apiGroups: [''], resources: ["+resource+"], verbs: [get]}]")
	}
	binding := func(kind, name string) string {
		return object(rbac+"/v1", "RoleBinding", "web/new", "roleRef: {apiGroup: "+rbac+", kind: "+kind+", name: "+name+"}\nsubjects: [{kind: User, name: someone}]")
	}
	f := newFleet(t, oneApp("serviceAccountName: tenant"), limitedRole, grantLimited("{apiGroups: ['', "+rbac+"], resources: ['*'], verbs: [get, list, create, patch, bind, escalate]}"),
		grant("own", "flux-system", "apiGroups: ['', "+rbac+"], resources: [configmaps, roles, rolebindings], verbs: [get, create, patch, delete]"))
	for name, test := range map[string]struct {
		manifest string
		want     checks.Conclusion
	}{
		"an object that it may write":      {configMap("web/b", "mode: a"), checks.Success},
		"an invalid object":                {configMap("web/B", "mode: a"), checks.Failure},
		"another namespace":                {configMap("default/b", "mode: a"), checks.Failure},
		"another kind":                     {secret("web/b", "a: b"), checks.Failure},
		"a role with rights that it has":   {role("configmaps"), checks.Success},
		"a role with more":                 {role("secrets"), checks.Failure},
		"a binding of a role that it has":  {binding("Role", "own"), checks.Success},
		"a role that comes with a binding": {stream(role("configmaps"), binding("Role", "new")), checks.Failure},
		"a binding that makes an admin":    {binding("ClusterRole", "cluster-admin"), checks.Failure},
	} {
		t.Run(name, func(t *testing.T) {
			f := &fleet{t: t, cluster: f.cluster, repo: f.repo}
			f.plan(files{"apps/new.yaml": test.manifest}).wantConclusion(test.want)
			f.planAsLimited(files{"apps/new.yaml": test.manifest}).wantConclusion(test.want)
		})
	}
}
