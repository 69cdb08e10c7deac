package checks_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// factKinds reads the kinds from their declarations, so that a new one cannot be overlooked.
func factKinds(t testing.TB) []kube.FactKind {
	t.Helper()
	var nodes []ast.Node
	for _, name := range []string{"../kube/fact.go", "../kube/caution.go"} {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		nodes = slices.AppendSeq(nodes, ast.Preorder(file))
	}
	var kinds []kube.FactKind
	for _, node := range nodes {
		if spec, ok := node.(*ast.ValueSpec); ok && fmt.Sprint(spec.Type) == "FactKind" {
			kind, err := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
			if err != nil {
				t.Fatal(err)
			}
			kinds = append(kinds, kube.FactKind(kind))
		}
	}
	if len(kinds) == 0 {
		t.Fatal("found no kinds of facts")
	}
	return kinds
}

func TestEveryKindOfFactHasOneRule(t *testing.T) {
	used := map[string]bool{}
	for _, kind := range factKinds(t) {
		// Any of a fact's fields may be empty.
		findings := judge(checks.Policy{}, kube.Fact{Kind: kind}).Findings()
		if len(findings) != 1 {
			t.Errorf("%s gives %d findings, want 1", kind, len(findings))
			continue
		}
		if f := findings[0]; f.Message == "" || f.Hint == "" {
			t.Errorf("%s gives message %q and hint %q, want both", kind, f.Message, f.Hint)
		}
		used[findings[0].Rule] = true
	}
	docs, err := os.ReadFile("../docs/rules.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, rule := range checks.Rules() {
		if !used[rule] {
			t.Errorf("no kind of fact leads to the rule %s", rule)
		}
		contains(t, string(docs), "\n## "+rule+"\n")
	}
}

// TestWording holds the level and the words of every finding, in testdata/findings.txt.
func TestWording(t *testing.T) {
	shop, claim := deployment("shop"), core("PersistentVolumeClaim", "data")
	monitor := kube.Object{APIVersion: "monitoring.coreos.com/v1", Kind: "PodMonitor", Namespace: "web", Name: "shop"}
	issuer := kube.Object{APIVersion: "cert-manager.io/v1", Kind: "ClusterIssuer", Name: "public"}
	legacy := kube.Object{APIVersion: "extensions/v1beta1", Kind: "Deployment", Namespace: "web", Name: "shop"}
	const certManager, operator = "HelmRelease/cert-manager/cert-manager", "HelmRelease/monitoring/operator"
	two := []string{"ConfigMap/web/a", "Service/web/a"}
	facts := []kube.Fact{
		{Kind: kube.BuildFailed, Detail: "accumulating resources: gone.yaml: no such file"},
		{Kind: kube.BuildFailed, Detail: "path not found", Hint: "restore ./apps, or change spec.path"},
		{Kind: kube.Refused, Object: shop, Detail: "spec.replicas: Invalid value: -1"},
		{Kind: kube.Refused, Object: shop, Detail: "spec.selector: field is immutable"},
		{Kind: kube.Refused, Owner: release, Object: shop, Detail: "spec.selector: field is immutable"},
		{Kind: kube.Refused, Object: claim, Detail: "spec is immutable\n@@ -1,3 +1,3 @@\n  \"VolumeName\": \"pvc-1\",\n- \"Class\": \"a\",\n+ \"Class\": \"b\",\n"},
		{Kind: kube.Refused, Object: kube.Object{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: "web", Name: "db"}, Detail: "spec: Forbidden: updates to statefulset spec"},
		{Kind: kube.Refused, Object: issuer, Detail: "spec.acme is immutable"},
		{Kind: kube.Refused, Object: shop, Detail: `deployments.apps "shop" is forbidden: User "tenant" cannot patch`},
		{Kind: kube.RefusedOnceStripped, Object: shop, Items: []string{"/spec/template/spec/containers/0/image"}, Detail: "image: Required value"},
		{Kind: kube.KindMissing, Object: issuer},
		{Kind: kube.KindMissing, Owner: infra, Object: issuer, Other: certManager},
		{Kind: kube.KindMissing, Owner: release, Object: monitor, Subject: "no-retries"},
		{Kind: kube.KindMissing, Owner: release, Object: monitor, Other: operator},
		{Kind: kube.NamespaceMissing, Object: kube.Object{APIVersion: "v1", Kind: "Service", Name: "shop"}},
		{Kind: kube.NamespaceMissing, Object: shop, Subject: "web", Items: []string{"webs"}},
		{Kind: kube.NamespaceMissing, Owner: release, Object: shop, Subject: "web"},
		{Kind: kube.NamespaceMissing, Object: shop, Subject: "web", Other: infra},
		{Kind: kube.APIRemoved, Object: legacy, Subject: "apps/v1"},
		{Kind: kube.APIDeprecated, Owner: release, Object: core("Endpoints", "shop"), Detail: "v1 Endpoints is deprecated in v1.33+"},
		{Kind: kube.Undecrypted, Object: core("Secret", "db"), Subject: "applied", Hint: "the Kustomization has no spec.decryption"},
		{Kind: kube.Undecrypted, Object: core("Secret", "db"), Subject: "refused"},
		{Kind: kube.DependencyMissing, Subject: "Kustomization/flux-system/infar", Other: infra},
		{Kind: kube.DependencyCycle, Items: []string{apps, infra}},
		{Kind: kube.DependencyCycle, Items: []string{apps}},
		{Kind: kube.DependencyStuck, Other: infra, Subject: "suspended"},
		{Kind: kube.Adopted, Object: shop, Subject: "kubectl-create", Other: "unchanged"},
		{Kind: kube.Adopted, Object: shop, Subject: "kubeadm", Other: "tuned", Items: []string{"/spec/replicas"}},
		{Kind: kube.Adopted, Object: shop, Subject: "kubectl-create, kubectl-edit", Other: "changed", Items: []string{"/spec/replicas"}},
		{Kind: kube.Adopted, Owner: release, Object: shop, Subject: "kubectl-create", Other: "changed"},
		{Kind: kube.AdoptionStrips, Object: shop, Items: []string{"/spec/paused"}},
		{Kind: kube.AdoptionUnprotected, Object: kube.Object{APIVersion: "v1", Kind: "ConfigMap", Namespace: "kube-system", Name: "coredns"}},
		{Kind: kube.ForceDeletes, Object: shop, Detail: "spec.selector: field is immutable"},
		{Kind: kube.ForceDeletes, Object: shop, Subject: "refused", Detail: "spec.replicas: Invalid value: -1"},
		{Kind: kube.ForceDeletes, Object: claim, Detail: "spec is immutable"},
		{Kind: kube.DataDeleted, Object: claim},
		{Kind: kube.DataDeleted, Owner: release, Object: claim},
		{Kind: kube.DataDeleted, Object: kube.Object{APIVersion: "v1", Kind: "Namespace", Name: "web"}, Items: two},
		{Kind: kube.BuildEmptied, Items: two},
		{Kind: kube.DeclaredTwice, Other: infra, Items: two},
		{Kind: kube.MoveDeletes, Other: infra, Subject: "certain", Items: two[:1]},
		{Kind: kube.MoveDeletes, Other: release, Subject: "race", Items: two},
		{Kind: kube.LeftBehind, Owner: release, Items: two},
		{Kind: kube.HandEditReverted, Object: shop, Items: []string{"/spec/replicas"}},
		{Kind: kube.HandEditRemoved, Object: shop, Items: []string{"/metadata/annotations/example.com~1note", "/spec/paused"}},
		{Kind: kube.HandEditStays, Owner: release, Object: core("ConfigMap", "shop"), Items: []string{"/data/hotfix"}},
		{Kind: kube.HandEditStays, Owner: release, Object: shop, Subject: "declared", Items: []string{"/spec/replicas"}},
		{Kind: kube.FreshDeadlock, Owner: infra, Object: issuer, Subject: "ClusterIssuer.cert-manager.io", Other: certManager},
		{Kind: kube.FreshUnprovided, Owner: release, Object: monitor, Subject: "PodMonitor.monitoring.coreos.com"},
		{Kind: kube.FreshUnordered, Object: shop, Subject: "Namespace/web", Other: infra},
		{Kind: kube.FreshStaysFailed, Owner: release, Object: monitor, Subject: "PodMonitor.monitoring.coreos.com", Other: operator},
		{Kind: kube.FreshNamespaceByHand, Items: []string{"web"}},
		{Kind: kube.FreshServiceMissing, Object: kube.Object{Kind: "APIService", Name: "v1beta1.metrics.k8s.io"}, Subject: "kube-system/metrics"},
		{Kind: kube.VariableBlank, Object: shop, Items: []string{"HSOT"}},
		{Kind: kube.ClassMissing, Object: claim, Subject: "StorageClass/fast-ssd", Items: []string{"standard"}},
		{Kind: kube.ImageMissing, Object: shop, Subject: "ghcr.io/acme/shop:1.1.O"},
		{Kind: kube.ImageMissingOrPrivate, Object: shop, Subject: "ghcr.io/acme/shop:1.1.O"},
		{Kind: kube.ImageNotChecked, Object: shop, Subject: "ghcr.io/acme/shop:1.1.0", Detail: "the registry does not answer"},
		{Kind: kube.ObjectMissing, Object: shop, Subject: "Secret/web/db"},
		{Kind: kube.ObjectMissing, Object: shop, Subject: "ConfigMap/web/settings", Items: []string{"ConfigMap/web/settings"}},
		{Kind: kube.ObjectMissing, Object: shop, Subject: "Secret/web/db", Items: []string{"ExternalSecret/web/db"}},
		{Kind: kube.ObjectMissing, Object: shop, Subject: "ConfigMap/web/conf", Other: "ConfigMap/default/conf-b9t2424hkf"},
		{Kind: kube.ObjectMissing, Object: kube.Object{Kind: "HTTPRoute", Namespace: "web", Name: "shop"}, Subject: "Gateway/web/public", Other: "Gateway/edge/public"},
		{Kind: kube.PullSecretMissing, Object: shop, Subject: "Secret/web/registry"},
		{Kind: kube.PartMissing, Object: shop, Subject: "Secret/web/db", Other: "passwrod"},
		{Kind: kube.PartMissing, Object: shop, Subject: "ConfigMap/web/settings", Other: "mdoe", Items: []string{"mode"}},
		{Kind: kube.PartMissing, Object: kube.Object{Kind: "Ingress", Namespace: "web", Name: "shop"}, Subject: "Service/web/shop", Other: "80", Items: []string{"8080", "http"}},
		{Kind: kube.SelectsNothing, Object: core("Service", "shop")},
		{Kind: kube.SelectsNothing, Object: core("Service", "shop"), Other: "Deployment/web/shop"},
		{Kind: kube.ValueUnused, Owner: release, Subject: "servcie", Other: "service"},
		{Kind: kube.ValueDropped, Owner: release, Subject: "ingress.class"},
		{Kind: kube.PatchDropsFields, Object: legacy, Subject: "/spec/template/spec/containers", Items: []string{
			"/spec/template/spec/containers/0/image", "/spec/template/spec/containers/0/livenessProbe",
		}},
		{Kind: kube.PrivilegeGained, Object: shop, Items: []string{"hostPID: true", "privileged: true"}},
		{Kind: kube.PodSecurityLowered, Object: kube.Object{Kind: "Namespace", Name: "web"}, Subject: "privileged"},
		{Kind: kube.RightsGained, Object: kube.Object{Kind: "ClusterRole", Name: "agent"}, Items: []string{"list secrets"}},
		{Kind: kube.RoleGranted, Object: kube.Object{Kind: "ClusterRoleBinding", Name: "ci"}, Subject: "ClusterRole/cluster-admin", Items: []string{"Group/ci"}},
		{Kind: kube.NotableRemoved, Object: kube.Object{Kind: "StatefulSet", Namespace: "web", Name: "db"}, Subject: "StatefulSet"},
		{Kind: kube.NotableRemoved, Object: kube.Object{Kind: "NetworkPolicy", Namespace: "web", Name: "db"}, Subject: "NetworkPolicy"},
		{Kind: kube.NotableRemoved, Object: core("Service", "gateway"), Subject: "LoadBalancer"},
		{Kind: kube.ScaledToZero, Object: shop},
		{Kind: kube.MajorVersion, Object: shop, Subject: "registry.example.com/shop", Items: []string{"2.9", "3.0"}},
		{Kind: kube.SourcePinned, Other: "GitRepository/flux-system/stable", Subject: "tag v1"},
		{Kind: kube.OwnerSuspended},
		{Kind: kube.ChartNotBumped, Owner: release, Subject: "1.0.0"},
		{Kind: kube.EditSkipped, Object: shop, Subject: "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"},
		{Kind: kube.FieldDropped, Object: shop, Subject: "/spec/replica", Other: "replicas"},
		{Kind: kube.FieldDropped, Subject: "resourcs", Other: "resources"},
		{Kind: kube.FileMisnamed, File: "apps/kustomisation.yaml", Other: "kustomization.yaml"},
		{Kind: kube.FileUnlisted, File: "apps/new/kustomization.yaml", Other: "apps/kustomization.yaml"},
		{Kind: kube.NotVerified, Detail: "preflux may not read the Secret flux-system/sops-age"},
	}
	var out strings.Builder
	for _, fact := range facts {
		if fact.Owner == "" {
			fact.Owner = apps
		}
		if fact.File == "" {
			fact.File = "apps/shop.yaml"
		}
		for _, f := range judge(checks.Policy{}, fact).Findings() {
			fmt.Fprintf(&out, "== %s: %s %s\n%s\n-> %s\n\n", fact.Kind, f.Rule, f.Level, f.Message, f.Hint)
		}
	}
	golden(t, "findings.txt", out.String())
}

func TestLevels(t *testing.T) {
	ignore := []string{"build", "data-loss", "no-effect"}
	for name, test := range map[string]struct {
		fact   kube.Fact
		levels map[string]checks.Level
		want   checks.Level
	}{
		"a new error fails":              {fact: kube.Fact{Kind: kube.BuildFailed}, want: checks.Error},
		"an old error warns":             {fact: kube.Fact{Kind: kube.BuildFailed, Old: true}, want: checks.Warning},
		"an old warning stays":           {fact: kube.Fact{Kind: kube.DataDeleted, Old: true}, want: checks.Warning},
		"an old rebuild fault is quiet":  {fact: kube.Fact{Kind: kube.FreshDeadlock, Old: true}, want: checks.Off},
		"opting out silences a warning":  {fact: kube.Fact{Kind: kube.DataDeleted, OptOut: ignore, OptOutOnBase: ignore}, want: checks.Off},
		"opting out silences a notice":   {fact: kube.Fact{Kind: kube.OwnerSuspended, OptOut: ignore}, want: checks.Off},
		"opting out is for one rule":     {fact: kube.Fact{Kind: kube.ForceDeletes, OptOut: ignore}, want: checks.Warning},
		"opting out leaves an error":     {fact: kube.Fact{Kind: kube.BuildFailed, OptOut: ignore}, want: checks.Error},
		"opting out leaves an old error": {fact: kube.Fact{Kind: kube.BuildFailed, OptOut: ignore, Old: true}, want: checks.Warning},
		"the operator lowers a rule": {
			fact: kube.Fact{Kind: kube.BuildFailed}, levels: map[string]checks.Level{"build": checks.Notice}, want: checks.Notice},
		"the operator turns a rule off": {
			fact: kube.Fact{Kind: kube.BuildFailed}, levels: map[string]checks.Level{"build": checks.Off}, want: checks.Off},
		"the operator's error outranks opting out": {
			fact: kube.Fact{Kind: kube.DataDeleted, OptOut: ignore}, levels: map[string]checks.Level{"data-loss": checks.Error}, want: checks.Error},
		"the operator's error warns when old": {
			fact: kube.Fact{Kind: kube.DataDeleted, Old: true}, levels: map[string]checks.Level{"data-loss": checks.Error}, want: checks.Warning},
	} {
		t.Run(name, func(t *testing.T) {
			report := judge(checks.Policy{Levels: test.levels}, test.fact)
			got := checks.Off
			for _, f := range report.Findings() {
				got = f.Level
			}
			if got != test.want || (report.Conclusion() == checks.Failure) != (test.want == checks.Error) || !report.Complete() {
				t.Errorf("level %s, conclusion %s, complete %t; want level %s", got, report.Conclusion(), report.Complete(), test.want)
			}
		})
	}
}

func TestOldFindingsStayOffTheFirstScreen(t *testing.T) {
	comment := judge(checks.Policy{},
		kube.Fact{Kind: kube.Refused, Owner: apps, Object: deployment("broken"), Old: true},
		kube.Fact{Kind: kube.VariableBlank, Owner: apps, Items: []string{"HOST"}, Old: true},
		kube.Fact{Kind: kube.HeldBack, Owner: apps, Other: apps},
	).Markdown(0)
	inView, folded, _ := strings.Cut(comment, "<details>")
	contains(t, inView, "1 warning", "flux-system/apps", "this change will not apply until that is mended")
	lacks(t, inView, "HOST", "web/broken")
	contains(t, folded, "HOST", "web/broken")
}

func TestLikeFactsGiveOneFinding(t *testing.T) {
	var facts []kube.Fact
	for i := range 12 {
		object := deployment(fmt.Sprint("app", i))
		facts = append(facts,
			kube.Fact{Kind: kube.Adopted, Owner: apps, Object: object, Subject: []string{"kubeadm", "kubectl"}[i%2], Other: "unchanged"},
			kube.Fact{Kind: kube.NamespaceMissing, Owner: infra, Object: object, Subject: "web"},
			kube.Fact{Kind: kube.NotVerified, Owner: fmt.Sprint(release, i), Detail: "fetching is off"},
		)
	}
	// These look alike, but must not share a level with the others.
	facts = append(facts,
		kube.Fact{Kind: kube.NamespaceMissing, Owner: infra, Object: deployment("old"), Subject: "web", Old: true},
		kube.Fact{Kind: kube.Adopted, Owner: apps, Object: deployment("quiet"), Other: "unchanged", OptOut: []string{"adoption"}},
	)
	report := judge(checks.Policy{}, facts...)
	var got []string
	for _, f := range report.Findings() {
		got = append(got, f.Rule+" "+string(f.Level))
	}
	if diff := cmp.Diff([]string{"dry-run error", "dry-run warning", "unverified warning", "adoption notice"}, got); diff != "" {
		t.Errorf("findings (-want +got):\n%s", diff)
	}
	contains(t, report.Markdown(0), "and 3 more, and leaves them as they are", "`kubeadm` and `kubectl` managed them")
	contains(t, jsonOf(t, report), `"Deployment/web/app11"`)
}

func TestManyFindingsOfOneRuleFold(t *testing.T) {
	var facts []kube.Fact
	for i := range 20 {
		facts = append(facts, kube.Fact{Kind: kube.ChartNotBumped, Owner: fmt.Sprint(release, i), Subject: fmt.Sprint("1.0.", i)})
	}
	inView, folded, _ := strings.Cut(judge(checks.Policy{}, facts...).Markdown(0), "<details>")
	if got := []int{strings.Count(inView, "version stays"), strings.Count(folded, "version stays")}; !slices.Equal(got, []int{5, 15}) {
		t.Errorf("in view and folded: %v, want 5 and 15", got)
	}
}
