package checks_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

func commentOn(cluster kube.ClusterPlan) string {
	cluster.Name = "production"
	return checks.Evaluate(planOf(cluster), checks.Policy{}).Markdown(65_000)
}

func firstScreen(comment string) string {
	screen, _, _ := strings.Cut(comment, "<details")
	return screen
}

func image(name, before, after string) kube.Version {
	return kube.Version{Kind: kube.ImageVersion, Name: "registry.example.com/" + name, Before: before, After: after, Object: deployment(name)}
}

func TestTitleNamesTheVersions(t *testing.T) {
	chart := kube.Version{Kind: kube.ChartVersion, Name: "shop", Before: "1.4.2", After: "1.5.0"}
	drifted := image("shop", "1", "2")
	drifted.Drift = true
	for want, versions := range map[string][]kube.Version{
		"shop 1.4.2 → 1.5.0":               {image("cart", "2.9", "3.0"), chart},
		"shop 1.0 → 1.1":                   {image("shop", "1.0@sha256:"+strings.Repeat("a", 64), "1.1@sha256:"+strings.Repeat("b", 64))},
		"shop main@aaaaaaa → main@bbbbbbb": {image("shop", "main@sha256:"+strings.Repeat("a", 64), "main@sha256:"+strings.Repeat("b", 64))},
		"a 1 → 2 and b 3 → 4":              {image("a", "1", "2"), image("b", "3", "4")},
		"a 1 → 2 and 2 more versions":      {image("a", "1", "2"), image("b", "3", "4"), image("c", "5", "6")},
		"1 change":                         {image("new", "", "1.0"), drifted},
	} {
		plan := planOf(kube.ClusterPlan{Name: "production", Versions: versions, Changes: []kube.Change{change(apps, kube.Update, deployment("shop"))}})
		if got := checks.Evaluate(plan, checks.Policy{}).Title(); got != want+" on production" {
			t.Errorf("title %q, want %q on production", got, want)
		}
	}
}

func TestFirstScreenComesBeforeEveryFold(t *testing.T) {
	var cluster kube.ClusterPlan
	for i := range 30 {
		name := fmt.Sprint("app", i)
		cluster.Versions = append(cluster.Versions, image(name, "1.0", "1.1"))
		cluster.Changes = append(cluster.Changes, change(apps, kube.Delete, core("Service", name)))
		cluster.Secrets = append(cluster.Secrets, kube.Secret{Namespace: "web", Name: name, ExitCode: 1})
		cluster.Facts = append(cluster.Facts, kube.Fact{Kind: fact.Refused, Owner: apps, Object: deployment(name), Detail: fmt.Sprint("error ", i)})
	}
	cluster.Versions[29].Major = true
	cluster.Facts = append(cluster.Facts, kube.Fact{Kind: fact.DataDeleted, Owner: apps, Object: core("PersistentVolumeClaim", "data")})
	comment := commentOn(cluster)
	contains(t, firstScreen(comment), "25 more errors", "| Image `registry.example.com/app29` | 1.0 | 1.1 (major) | `web/app29` |", "And 20 more versions",
		"30 objects are deleted: 30 × `Service`", "| production | 0 | 0 | 0 | 30 |", "web/data", "30 with exit code 1 (differs)")
	contains(t, comment, "error 29", "registry.example.com/app9", "`web/app28` and `web/app29`")
}

func TestImpact(t *testing.T) {
	edit := change(apps, kube.Update, core("ConfigMap", "settings"))
	rolled := change(apps, kube.Update, deployment("shop"))
	rolled.Restarts = true
	drifted := rolled
	drifted.Drift = true
	for want, changes := range map[string][]kube.Change{
		"Flux restarts no workload. Nothing is deleted.":                       {edit, drifted},
		"`Deployment web/shop` restarts. Nothing is deleted.":                  {rolled},
		"Flux restarts no workload. `Job web/a` is deleted and created again.": {change(apps, kube.Recreate, core("Job", "a"))},
		"Flux restarts no workload. `ConfigMap web/a-h29d89cmmt` is deleted.":  {change(apps, kube.Delete, core("ConfigMap", "a-h29d89cmmt"))},
		"Flux restarts no workload. Nothing is deleted, apart from 1 generated object that is replaced.": {
			change(apps, kube.Create, core("ConfigMap", "a-6gtghh96k8")), change(apps, kube.Delete, core("ConfigMap", "a-h29d89cmmt"))},
	} {
		contains(t, firstScreen(commentOn(kube.ClusterPlan{Changes: changes})), "\n"+want+"\n")
	}
	unknown := kube.ClusterPlan{Changes: []kube.Change{edit}, Owners: []kube.Owner{{ID: release, Outcome: kube.Unverified}}}
	lacks(t, commentOn(unknown), "Flux restarts no workload", "Nothing is deleted")
}

func TestSharedChartIsToldOnce(t *testing.T) {
	var cluster kube.ClusterPlan
	label := field("/metadata/labels/helm.sh~1chart", "shop-1.0.0", "shop-1.1.0")
	for i := range 60 {
		name := fmt.Sprint("app", i)
		owner := "HelmRelease/web/" + name
		cluster.Owners = append(cluster.Owners, kube.Owner{ID: owner, Outcome: kube.Applied, Release: "upgrade to shop 1.1.0"})
		fields := []kube.Field{field("/data/owner", nil, name+"-team"), field("/data/mode", "a", "b"), label}
		if i == 7 {
			fields = append(fields, field("/data/extra", 1, 2))
		}
		cluster.Changes = append(cluster.Changes,
			change(owner, kube.Update, core("ConfigMap", name), fields...), change(owner, kube.Update, core("Service", name), label))
	}
	comment := commentOn(cluster)
	contains(t, comment, "Helm, for 60 releases: upgrade to shop 1.1.0.", "Labels change on 120 objects", "60 objects alike",
		"`<name>` stands for each object's name", "+ data.owner: <name>-team\n- data.mode: a\n+ data.mode: b\n",
		"**Update** `ConfigMap web/app7`\n\n```diff\n- data.extra: 1\n+ data.extra: 2\n```")
	if folds := strings.Count(comment, "<details"); folds != 2 || len(comment) > 2500 {
		t.Errorf("%d folds and %d bytes:\n%s", folds, len(comment), comment)
	}
}

func TestSameFaultIsOneEntry(t *testing.T) {
	var facts []kube.Fact
	for i := range 12 {
		name := fmt.Sprint("app", i)
		facts = append(facts, kube.Fact{
			Kind: fact.Refused, Cause: fact.Immutable, Owner: fmt.Sprint(apps, i), Object: core("PersistentVolumeClaim", name), File: name + ".yaml", Line: 1,
			Detail: fmt.Sprintf("PersistentVolumeClaim %q is invalid: spec is immutable\n@@ -1 +1 @@\n  \"VolumeName\": \"pvc-%d\",\n- slow\n+ fast", name, 100+i),
		})
	}
	report := judge(checks.Policy{}, facts...)
	comment := report.Markdown(0)
	contains(t, comment, "1 error", "The same goes for `PersistentVolumeClaim web/app1`, `web/app2`", "and `web/app11`.", "The data on the volume is lost")
	if entries, marks := strings.Count(comment, "is invalid"), len(report.Findings()); entries != 1 || marks != 12 {
		t.Errorf("%d entries and %d findings, want one entry and a finding for each file", entries, marks)
	}
}

func TestMissingProviderIsToldOnce(t *testing.T) {
	var facts []kube.Fact
	for i := range 30 {
		kind := []string{"PodMonitor", "ServiceMonitor"}[i%2]
		facts = append(facts, kube.Fact{Kind: fact.FreshUnprovided, Owner: fmt.Sprint(apps, i), Object: core(kind, "a"), Subject: kind + ".monitoring.coreos.com"})
	}
	findings := judge(checks.Policy{}, facts...).Findings()
	if len(findings) != 1 {
		t.Fatalf("%d findings, want 1", len(findings))
	}
	contains(t, findings[0].Hint, "\nprovides: [monitoring.coreos.com]")
}

func TestCommentLinksOnlyToAPageThatExists(t *testing.T) {
	const address = "https://preflux.example.com/reports/abc"
	report := checks.Evaluate(busyPlan(), checks.Policy{})
	linked := report.WithPage(address)
	contains(t, linked.Markdown(0), "[Full report]("+address+").", "**[dry-run]("+address+"#rule-dry-run)**")
	contains(t, linked.Markdown(2500), "The [full report]("+address+") has everything.")
	contains(t, htmlOf(t, linked), `id="rule-dry-run"`, "port: 99999")
	contains(t, report.WithPage("https://example.com/a (b)").Markdown(0), "(https://example.com/a%20%28b%29)")
	lacks(t, report.Markdown(0), "](")
}

func TestTitleTellsOfWhatDeservesALook(t *testing.T) {
	major := image("shop", "2.9", "3.0")
	major.Major = true
	comment := commentOn(kube.ClusterPlan{Versions: []kube.Version{major}, Facts: []kube.Fact{
		{Kind: fact.MajorVersion, Owner: apps, Object: deployment("shop"), Subject: major.Name, Items: []string{"2.9", "3.0"}},
		{Kind: fact.ScaledToZero, Owner: apps, Object: deployment("cart")},
	}})
	contains(t, comment, "shop 2.9 → 3.0 (major) on production, 1 caution\n", "scaled to zero")
	lacks(t, comment, "another major version")
}

func TestASourceThatHoldsAChartHasNoRow(t *testing.T) {
	comment := commentOn(kube.ClusterPlan{Versions: []kube.Version{
		{Kind: kube.SourceVersion, Name: "registry.example.com/charts/shop", Before: "v1.0.0@sha256:aa", After: "v1.1.0@sha256:bb"},
		{Kind: kube.ChartVersion, Name: "shop", Before: "1.0.0", After: "1.1.0"},
		{Kind: kube.SourceVersion, Name: "git.example.com/fleet", Before: "v1", After: "v1.1"},
	}})
	contains(t, comment, "| Chart `shop` |", "| Source `git.example.com/fleet` |")
	lacks(t, comment, "charts/shop")
}

func TestAnOwnerThatHasLongBeenStuckShowsNoDiffs(t *testing.T) {
	waiting := func(name string, drift bool) kube.Change {
		c := change(apps, kube.Create, core("ConfigMap", name))
		c.Manifest, c.Drift = []byte(`{"data": {"of": "`+name+`"}}`), drift
		return c
	}
	comment := commentOn(kube.ClusterPlan{Held: []kube.Change{waiting("old", true), waiting("new", false)}})
	contains(t, comment, "1 change held back", "ConfigMap web/old", "of: new")
	lacks(t, comment, "of: old")
}

func TestWorkloadsOutlastBoilerplate(t *testing.T) {
	var cluster kube.ClusterPlan
	for i := range 300 {
		cluster.Changes = append(cluster.Changes, change(apps, kube.Update, core("ServiceAccount", fmt.Sprint("account", i)), field("/metadata/labels/a", i, -i)))
	}
	cluster.Changes = append(cluster.Changes, change(release, kube.Update, deployment("shop"), field("/spec/template/spec/containers/0/image", "shop:1.0", "shop:1.1")),
		change(infra, kube.Update, deployment("proxy"), field("/spec/template/spec/containers/0/image", "proxy:1.0", "proxy:1.1")))
	report := checks.Evaluate(planOf(cluster), checks.Policy{})
	contains(t, report.Markdown(20_000), "Shortened", "image: shop:1.1", "image: proxy:1.1")
	contains(t, report.Markdown(2000), "`Deployment web/shop`", "`Deployment web/proxy`")
}

func TestOneEditToManyNewObjectsIsOneEntry(t *testing.T) {
	var cluster kube.ClusterPlan
	for i := range 28 {
		job := change(apps, kube.Create, core("Job", fmt.Sprint("job", i)))
		job.Manifest, job.Edits = raw(map[string]int{"own": i}), []kube.Field{field("/spec/ttlSecondsAfterFinished", 86400, 600)}
		cluster.Changes = append(cluster.Changes, job)
	}
	comment := commentOn(cluster)
	contains(t, comment, "28 objects alike", "(compared with the base branch)", "- spec.ttlSecondsAfterFinished: 86400")
	if n := strings.Count(comment, "```diff"); n != 1 {
		t.Errorf("%d diffs, want 1:\n%s", n, comment)
	}
}

func TestARemoteClusterIsNamed(t *testing.T) {
	var cluster kube.ClusterPlan
	for _, remote := range []string{"fleet/east", "fleet/west"} {
		c := change(apps, kube.Delete, deployment("shop"))
		c.Remote = remote
		cluster.Changes = append(cluster.Changes, c)
	}
	contains(t, commentOn(cluster), "`Deployment web/shop` on the remote cluster `fleet/east`, `Deployment web/shop` on the remote cluster `fleet/west` are deleted")
}

func TestAVersionThatIsHeldBackDoesNotMove(t *testing.T) {
	held := image("shop", "1.0", "1.1")
	held.Held = true
	comment := commentOn(kube.ClusterPlan{Versions: []kube.Version{held}, Held: []kube.Change{change(apps, kube.Update, deployment("shop"))}})
	contains(t, comment, "1 change held back on production", "| 1.0 | 1.1 (held back) |")
	lacks(t, comment, "→")
}

func TestARefusalKeepsItsLastWords(t *testing.T) {
	dump := `{"Args":["a}: b","\"}: "],"Env":[` + strings.Repeat(`{"Name":"A"},`, 200) + `{}]}`
	comment := commentOn(kube.ClusterPlan{Facts: []kube.Fact{{
		Kind: fact.Refused, Owner: apps, Object: core("Job", "a"), Edits: []kube.Field{field("/spec/completions", 1, 2)},
		Detail: `[spec.selector: Invalid value: {"a":"b"}: is wrong, spec.template: Invalid value: ` + dump + `: field is immutable]`,
	}}})
	contains(t, comment, `[spec.selector: Invalid value: {"a":"b"}: is wrong, spec.template: Invalid value: {…}: field is immutable]`, "+ spec.completions: 2")
}
