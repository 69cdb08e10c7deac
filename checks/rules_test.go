package checks_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

func TestEveryKindOfFactHasOneRule(t *testing.T) {
	used := map[string]bool{}
	for _, kind := range fact.Kinds() {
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
		{Kind: fact.ReplicasDropped, Object: shop, Items: []string{"6", "1"}},
		{Kind: fact.ReplicasDropped, Object: shop, Items: []string{"6", "1"}, Other: "HorizontalPodAutoscaler/web/shop"},
		{Kind: fact.ReplicasReset, Object: shop, Items: []string{"6", "2"}},
		{Kind: fact.ReplicasReset, Object: shop, Items: []string{"6", "2"}, Other: "HorizontalPodAutoscaler/web/shop"},
		{Kind: fact.DrainBlocked, Object: shop, Other: "PodDisruptionBudget/web/shop"},
		{Kind: fact.NoNodeFits, Case: fact.NotSelected, Object: shop},
		{Kind: fact.NoNodeFits, Case: fact.NotTolerated, Object: shop},
		{Kind: fact.NoNodeYet, Object: shop},
		{Kind: fact.ImageForeign, Object: shop, Subject: "shop:1.1"},
		{Kind: fact.ImageForeignYet, Object: shop, Subject: "shop:1.1"},
		{Kind: fact.StartsEmpty, Object: shop, Subject: "PersistentVolumeClaim/web/store", Items: []string{claim.String()}},
		{Kind: fact.VolumeStillClaimed, Object: claim, Other: "PersistentVolume/media"},
		{Kind: fact.ClaimUnused, Object: claim, Other: "StorageClass/local"},
		{Kind: fact.DataDeleted, Case: fact.Retained, Object: claim},
		{Kind: fact.DataDeleted, Case: fact.Reclaimed, Object: claim},
		{Kind: fact.NotReloaded, Object: core("ConfigMap", "settings"), Items: []string{shop.String()}},
		{Kind: fact.TargetPortMissing, Object: shop, Other: "Service/web/shop", Subject: "http"},
		{Kind: fact.ProbePortMissing, Object: shop, Subject: "health"},
		{Kind: fact.DNSCutOff, Object: kube.Object{Kind: "NetworkPolicy", Namespace: "web", Name: "deny"}, Items: []string{shop.String()}},
		{Kind: fact.CronJobSuspended, Object: kube.Object{Kind: "CronJob", Namespace: "web", Name: "backup"}},
		{Kind: fact.FieldKept, Object: shop, Subject: "spec.template.spec.serviceAccountName"},
		{Kind: fact.FieldKept, Object: core("Service", "shop"), Subject: "spec.clusterIP"},
		{Kind: fact.ValueOverridden, Object: core("ConfigMap", "values"), Other: release, Items: []string{"image.tag"}},
		{Kind: fact.ImageUnmatched, Subject: "shpo"},
		{Kind: fact.PatchIdle},
		{Kind: fact.BuildFailed, Detail: "accumulating resources: gone.yaml: no such file"},
		{Kind: fact.BuildFailed, Detail: "path not found", Hint: "restore ./apps, or change spec.path"},
		{Kind: fact.Refused, Object: shop, Detail: "spec.replicas: Invalid value: -1"},
		{Kind: fact.Refused, Cause: fact.Immutable, Object: shop, Detail: "spec.selector: field is immutable"},
		{Kind: fact.Refused, Cause: fact.Immutable, Owner: release, Object: shop, Detail: "spec.selector: field is immutable"},
		{Kind: fact.Refused, Cause: fact.Immutable, Object: claim, Detail: "spec is immutable\n@@ -1,3 +1,3 @@\n  \"VolumeName\": \"pvc-1\",\n- \"Class\": \"a\",\n+ \"Class\": \"b\",\n"},
		{Kind: fact.Refused, Cause: fact.Immutable, Object: kube.Object{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: "web", Name: "db"}, Detail: "spec: Forbidden: updates to statefulset spec"},
		{Kind: fact.Refused, Cause: fact.Immutable, Object: issuer, Detail: "spec.acme is immutable"},
		{Kind: fact.Refused, Cause: fact.Denied, Object: shop, Detail: `deployments.apps "shop" is forbidden: User "tenant" cannot patch`},
		{Kind: fact.RefusedOnceStripped, Object: shop, Items: []string{"/spec/template/spec/containers/0/image"}, Detail: "image: Required value"},
		{Kind: fact.KindMissing, Object: issuer},
		{Kind: fact.KindMissing, Owner: infra, Object: issuer, Other: certManager},
		{Kind: fact.KindMissing, Owner: release, Object: monitor, Case: fact.NoRetries},
		{Kind: fact.KindMissing, Owner: release, Object: monitor, Other: operator},
		{Kind: fact.NamespaceMissing, Object: kube.Object{APIVersion: "v1", Kind: "Service", Name: "shop"}},
		{Kind: fact.NamespaceMissing, Object: shop, Subject: "web", Items: []string{"webs"}},
		{Kind: fact.NamespaceMissing, Owner: release, Object: shop, Subject: "web"},
		{Kind: fact.NamespaceMissing, Object: shop, Subject: "web", Other: infra},
		{Kind: fact.APIRemoved, Object: legacy, Subject: "apps/v1"},
		{Kind: fact.DeletionRefused, Owner: release, Object: core("ConfigMap", "shop"), Detail: "remove the guard label first"},
		{Kind: fact.ServerWarns, Owner: release, Object: core("Service", "shop"), Detail: "external IPs are refused from March on"},
		{Kind: fact.ServerWarns, Owner: release, Object: core("ConfigMap", "shop")},
		{Kind: fact.APIDeprecated, Owner: release, Object: core("Endpoints", "shop"), Detail: "v1 Endpoints is deprecated in v1.33+"},
		{Kind: fact.Undecrypted, Object: core("Secret", "db"), Hint: "the Kustomization has no spec.decryption"},
		{Kind: fact.Undecrypted, Object: core("Secret", "db"), Case: fact.AlsoRefused},
		{Kind: fact.DependencyMissing, Subject: "Kustomization/flux-system/infar", Other: infra},
		{Kind: fact.DependencyCycle, Items: []string{apps, infra}},
		{Kind: fact.DependencyCycle, Items: []string{apps}},
		{Kind: fact.DependencyStuck, Other: infra, Case: fact.Suspended},
		{Kind: fact.Adopted, Object: shop, Subject: "kubectl-create", Case: fact.Unchanged},
		{Kind: fact.Adopted, Object: shop, Subject: "kubeadm", Case: fact.Tuned, Items: []string{"/spec/replicas"}},
		{Kind: fact.Adopted, Object: shop, Subject: "kubectl-create, kubectl-edit", Items: []string{"/spec/replicas"}},
		{Kind: fact.Adopted, Owner: release, Object: shop, Subject: "kubectl-create"},
		{Kind: fact.AdoptionStrips, Object: shop, Items: []string{"/spec/paused"}},
		{Kind: fact.AdoptionUnprotected, Object: kube.Object{APIVersion: "v1", Kind: "ConfigMap", Namespace: "kube-system", Name: "coredns"}},
		{Kind: fact.ForceDeletes, Object: shop, Detail: "spec.selector: field is immutable"},
		{Kind: fact.ForceDeletes, Object: shop, Case: fact.AlsoRefused, Detail: "spec.replicas: Invalid value: -1"},
		{Kind: fact.ForceDeletes, Object: claim, Detail: "spec is immutable"},
		{Kind: fact.DataDeleted, Object: claim},
		{Kind: fact.DataDeleted, Owner: release, Object: claim},
		{Kind: fact.DataDeleted, Object: kube.Object{APIVersion: "v1", Kind: "Namespace", Name: "web"}, Items: two},
		{Kind: fact.BuildEmptied, Items: two},
		{Kind: fact.DeclaredTwice, Other: infra, Items: two},
		{Kind: fact.MoveDeletes, Other: infra, Items: two[:1]},
		{Kind: fact.MoveDeletes, Other: release, Case: fact.Racing, Items: two},
		{Kind: fact.DataDeleted, Object: claim, Subject: "Database/web/orders"},
		{Kind: fact.DataDeleted, Object: claim, Subject: "StatefulSet/web/db"},
		{Kind: fact.RaceDeletes, Case: fact.OldSpec, Items: two},
		{Kind: fact.RaceDeletes, Case: fact.Moving, Other: infra, Items: two},
		{Kind: fact.RaceDeletes, Case: fact.Removed, Other: infra, Items: two},
		{Kind: fact.RaceApplies, Case: fact.OldInputs, Other: "ConfigMap/flux-system/vars", Items: two},
		{Kind: fact.RaceApplies, Case: fact.Suspended, Other: infra, Items: two},
		{Kind: fact.RaceApplies, Case: fact.Failing, Other: infra, Items: two},
		{Kind: fact.RaceApplies, Case: fact.SameObject, Other: infra, Items: two},
		{Kind: fact.RaceOrphans, Case: fact.Removed, Other: infra, Items: two},
		{Kind: fact.RaceDecides, Case: fact.Withdrawn},
		{Kind: fact.RaceDecides, Case: fact.Obstacle, Owner: release, Other: infra},
		{Kind: fact.RaceDecides, Case: fact.SamePort, Other: infra},
		{Kind: fact.LeftBehind, Owner: release, Items: two},
		{Kind: fact.HandEditReverted, Object: shop, Items: []string{"/spec/replicas"}},
		{Kind: fact.HandEditRemoved, Object: shop, Items: []string{"/metadata/annotations/example.com~1note", "/spec/paused"}},
		{Kind: fact.HandEditStays, Owner: release, Object: core("ConfigMap", "shop"), Items: []string{"/data/hotfix"}},
		{Kind: fact.HandEditStays, Owner: release, Object: shop, Case: fact.AlsoDeclared, Items: []string{"/spec/replicas"}},
		{Kind: fact.FreshDeadlock, Owner: infra, Object: issuer, Subject: "ClusterIssuer.cert-manager.io", Other: certManager},
		{Kind: fact.FreshUnprovided, Owner: release, Object: monitor, Subject: "PodMonitor.monitoring.coreos.com"},
		{Kind: fact.FreshUnordered, Object: shop, Subject: "Namespace/web", Other: infra},
		{Kind: fact.FreshStaysFailed, Owner: release, Object: monitor, Subject: "PodMonitor.monitoring.coreos.com", Other: operator},
		{Kind: fact.FreshNamespaceByHand, Items: []string{"web"}},
		{Kind: fact.FreshServiceMissing, Object: kube.Object{Kind: "APIService", Name: "v1beta1.metrics.k8s.io"}, Subject: "kube-system/metrics"},
		{Kind: fact.VariableBlank, Object: shop, Items: []string{"HSOT"}},
		{Kind: fact.SecretUsed, Subject: "the templates of its chart, which this change supplies or alters", Items: []string{"Secret/web/db", "the variable TOKEN in spec.values.token"}},
		{Kind: fact.ClassMissing, Object: claim, Subject: "StorageClass/fast-ssd", Items: []string{"standard"}},
		{Kind: fact.ImageMissing, Object: shop, Subject: "ghcr.io/acme/shop:1.1.O"},
		{Kind: fact.ImageMissingOrPrivate, Object: shop, Subject: "ghcr.io/acme/shop:1.1.O"},
		{Kind: fact.ImageInvalid, Object: shop, Subject: "ghcr.io/acme/shop:"},
		{Kind: fact.FilesUnread, Items: []string{"staging/shop.yaml"}},
		{Kind: fact.UnreadBroken, Subject: "staging", Detail: "gone.yaml: no such file or directory"},
		{Kind: fact.HeldBack, Other: infra, Items: []string{"Deployment/web/shop"}},
		{Kind: fact.BuildFailed, OnceResumed: true, Detail: "gone.yaml: no such file or directory"},
		{Kind: fact.ObjectMissing, Object: shop, Subject: "Secret/web/db"},
		{Kind: fact.ObjectMissing, Object: shop, Subject: "ConfigMap/web/settings", Items: []string{"ConfigMap/web/settings"}},
		{Kind: fact.ObjectMissing, Object: shop, Subject: "Secret/web/db", Items: []string{"ExternalSecret/web/db"}},
		{Kind: fact.ObjectMissing, Object: shop, Subject: "ConfigMap/web/conf", Other: "ConfigMap/default/conf-b9t2424hkf"},
		{Kind: fact.ObjectMissing, Object: kube.Object{Kind: "HTTPRoute", Namespace: "web", Name: "shop"}, Subject: "Gateway/web/public", Other: "Gateway/edge/public"},
		{Kind: fact.PullSecretMissing, Object: shop, Subject: "Secret/web/registry"},
		{Kind: fact.PartMissing, Object: shop, Subject: "Secret/web/db", Other: "passwrod"},
		{Kind: fact.PartMissing, Object: shop, Subject: "ConfigMap/web/settings", Other: "mdoe", Items: []string{"mode"}},
		{Kind: fact.PartMissing, Object: kube.Object{Kind: "Ingress", Namespace: "web", Name: "shop"}, Subject: "Service/web/shop", Other: "80", Items: []string{"8080", "http"}},
		{Kind: fact.SelectsNothing, Object: core("Service", "shop")},
		{Kind: fact.SelectsNothing, Object: core("Service", "shop"), Other: "Deployment/web/shop"},
		{Kind: fact.ValueUnused, Owner: release, Subject: "servcie", Other: "service"},
		{Kind: fact.ValueDropped, Owner: release, Subject: "ingress.class"},
		{Kind: fact.PatchDropsFields, Object: legacy, Subject: "/spec/template/spec/containers", Items: []string{
			"/spec/template/spec/containers/0/image", "/spec/template/spec/containers/0/livenessProbe",
		}},
		{Kind: fact.PrivilegeGained, Object: shop, Items: []string{"hostPID: true", "privileged: true"}},
		{Kind: fact.PodSecurityLowered, Object: kube.Object{Kind: "Namespace", Name: "web"}, Subject: "privileged"},
		{Kind: fact.RightsGained, Object: kube.Object{Kind: "ClusterRole", Name: "agent"}, Items: []string{"list secrets"}},
		{Kind: fact.RoleGranted, Object: kube.Object{Kind: "ClusterRoleBinding", Name: "ci"}, Subject: "ClusterRole/cluster-admin", Items: []string{"Group/ci"}},
		{Kind: fact.NotableRemoved, Object: kube.Object{Kind: "StatefulSet", Namespace: "web", Name: "db"}},
		{Kind: fact.NotableRemoved, Object: kube.Object{Kind: "NetworkPolicy", Namespace: "web", Name: "db"}},
		{Kind: fact.NotableRemoved, Object: core("Service", "gateway")},
		{Kind: fact.ScaledToZero, Object: shop},
		{Kind: fact.MajorVersion, Object: shop, Subject: "registry.example.com/shop", Items: []string{"2.9", "3.0"}},
		{Kind: fact.SourcePinned, Other: "GitRepository/flux-system/stable", Subject: "tag v1"},
		{Kind: fact.OwnerSuspended},
		{Kind: fact.ChartNotBumped, Owner: release, Subject: "1.0.0"},
		{Kind: fact.EditSkipped, Object: shop, Subject: "kustomize.toolkit.fluxcd.io/ssa: IfNotPresent"},
		{Kind: fact.FieldDropped, Object: shop, Subject: "/spec/replica", Other: "replicas"},
		{Kind: fact.FieldDropped, Subject: "resourcs", Other: "resources"},
		{Kind: fact.FileMisnamed, File: "apps/kustomisation.yaml", Other: "kustomization.yaml"},
		{Kind: fact.FileUnlisted, File: "apps/new/kustomization.yaml", Other: "apps/kustomization.yaml"},
		{Kind: fact.NotVerified, Detail: "preflux may not read the Secret flux-system/sops-age"},
	}
	var out strings.Builder
	for _, given := range facts {
		if given.Owner == "" {
			given.Owner = apps
		}
		if given.File == "" {
			given.File = "apps/shop.yaml"
		}
		for _, f := range judge(checks.Policy{}, given).Findings() {
			fmt.Fprintf(&out, "== %s: %s %s\n%s\n-> %s\n\n", given.Kind, f.Rule, f.Level, f.Message, f.Hint)
		}
	}
	golden(t, "findings.txt", out.String())
}

func TestLevels(t *testing.T) {
	ignore := []string{"build", "data-loss", "no-effect"}
	for name, test := range map[string]struct {
		given  kube.Fact
		levels map[string]checks.Level
		want   checks.Level
	}{
		"a new error fails":              {given: kube.Fact{Kind: fact.BuildFailed}, want: checks.Error},
		"an old error warns":             {given: kube.Fact{Kind: fact.BuildFailed, Old: true}, want: checks.Warning},
		"an old warning stays":           {given: kube.Fact{Kind: fact.DataDeleted, Old: true}, want: checks.Warning},
		"an old rebuild fault is quiet":  {given: kube.Fact{Kind: fact.FreshDeadlock, Old: true}, want: checks.Off},
		"opting out silences a warning":  {given: kube.Fact{Kind: fact.DataDeleted, OptOut: ignore, OptOutOnBase: ignore}, want: checks.Off},
		"opting out silences a notice":   {given: kube.Fact{Kind: fact.OwnerSuspended, OptOut: ignore}, want: checks.Off},
		"opting out is for one rule":     {given: kube.Fact{Kind: fact.ForceDeletes, OptOut: ignore}, want: checks.Warning},
		"opting out leaves an error":     {given: kube.Fact{Kind: fact.BuildFailed, OptOut: ignore}, want: checks.Error},
		"opting out leaves an old error": {given: kube.Fact{Kind: fact.BuildFailed, OptOut: ignore, Old: true}, want: checks.Warning},
		"the operator lowers a rule": {
			given: kube.Fact{Kind: fact.BuildFailed}, levels: map[string]checks.Level{"build": checks.Notice}, want: checks.Notice},
		"the operator turns a rule off": {
			given: kube.Fact{Kind: fact.BuildFailed}, levels: map[string]checks.Level{"build": checks.Off}, want: checks.Off},
		"the operator's error outranks opting out": {
			given: kube.Fact{Kind: fact.DataDeleted, OptOut: ignore}, levels: map[string]checks.Level{"data-loss": checks.Error}, want: checks.Error},
		"the operator's error warns when old": {
			given: kube.Fact{Kind: fact.DataDeleted, Old: true}, levels: map[string]checks.Level{"data-loss": checks.Error}, want: checks.Warning},
	} {
		t.Run(name, func(t *testing.T) {
			report := judge(checks.Policy{Levels: test.levels}, test.given)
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
		kube.Fact{Kind: fact.Refused, Owner: apps, Object: deployment("broken"), Old: true},
		kube.Fact{Kind: fact.VariableBlank, Owner: apps, Items: []string{"HOST"}, Old: true},
		kube.Fact{Kind: fact.HeldBack, Owner: apps, Other: apps},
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
			kube.Fact{Kind: fact.Adopted, Owner: apps, Object: object, Subject: []string{"kubeadm", "kubectl"}[i%2], Case: fact.Unchanged},
			kube.Fact{Kind: fact.NamespaceMissing, Owner: infra, Object: object, Subject: "web"},
			kube.Fact{Kind: fact.NotVerified, Owner: fmt.Sprint(release, i), Detail: "fetching is off"},
		)
	}
	// These look alike, but must not share a level with the others.
	facts = append(facts,
		kube.Fact{Kind: fact.NamespaceMissing, Owner: infra, Object: deployment("old"), Subject: "web", Old: true},
		kube.Fact{Kind: fact.Adopted, Owner: apps, Object: deployment("quiet"), Case: fact.Unchanged, OptOut: []string{"adoption"}},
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
		facts = append(facts, kube.Fact{Kind: fact.ChartNotBumped, Owner: fmt.Sprint(release, i), Subject: fmt.Sprint("1.0.", i)})
	}
	inView, folded, _ := strings.Cut(judge(checks.Policy{}, facts...).Markdown(0), "<details>")
	if got := []int{strings.Count(inView, "version stays"), strings.Count(folded, "version stays")}; !slices.Equal(got, []int{5, 15}) {
		t.Errorf("in view and folded: %v, want 5 and 15", got)
	}
}
