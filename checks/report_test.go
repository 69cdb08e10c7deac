package checks_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

func TestForms(t *testing.T) {
	report := checks.Evaluate(busyPlan(), checks.Policy{})
	golden(t, "busy.md", report.Markdown(65_000))
	golden(t, "busy.txt", textOf(t, report, false))
	golden(t, "busy.json", jsonOf(t, report))
}

func TestColourAddsOnlyColour(t *testing.T) {
	report := checks.Evaluate(busyPlan(), checks.Policy{})
	coloured := textOf(t, report, true)
	contains(t, coloured, "\x1b[32m+ spec.template.spec.containers[shop].image: shop:1.1\x1b[0m")
	if diff := cmp.Diff(textOf(t, report, false), regexp.MustCompile("\x1b\\[[0-9;]+m").ReplaceAllString(coloured, "")); diff != "" {
		t.Errorf("text (-plain +coloured):\n%s", diff)
	}
}

func TestJSONHasNoTiming(t *testing.T) {
	slow := busyPlan()
	slow.Took *= 7
	if jsonOf(t, checks.Evaluate(slow, checks.Policy{})) != jsonOf(t, checks.Evaluate(busyPlan(), checks.Policy{})) {
		t.Error("the JSON depends on the time taken")
	}
}

func TestNothingReached(t *testing.T) {
	report := judge(checks.Policy{})
	if !report.Empty() || report.Conclusion() != checks.Success || report.Title() != "no changes on production" {
		t.Errorf("empty %t, conclusion %s, title %q", report.Empty(), report.Conclusion(), report.Title())
	}
	lacks(t, jsonOf(t, report), "null")

	reached := planOf(kube.ClusterPlan{Name: "production", Owners: []kube.Owner{{ID: apps, Outcome: kube.Applied}}, Unchanged: 3})
	if checks.Evaluate(reached, checks.Policy{}).Empty() {
		t.Error("a plan that reaches an owner is empty")
	}
}

func TestUnchecked(t *testing.T) {
	report := checks.Unchecked(errors.New("the merge conflicts in apps/a.yaml: merge main into the branch"))
	if report.Conclusion() != checks.Failure || report.Complete() || report.Empty() || report.Title() != "could not check" {
		t.Errorf("conclusion %s, complete %t, empty %t, title %q", report.Conclusion(), report.Complete(), report.Empty(), report.Title())
	}
	contains(t, report.Markdown(0), "❌", "the merge conflicts in `apps/a.yaml`: merge main into the branch.")
	contains(t, jsonOf(t, report), `"conclusion": "failure"`, `"complete": false`, `"changes": []`)
}

func TestClusterFault(t *testing.T) {
	for _, optional := range []bool{false, true} {
		report := checks.Evaluate(planOf(
			kube.ClusterPlan{Name: "production", Changes: []kube.Change{change(apps, kube.Create, deployment("shop"))}},
			kube.ClusterPlan{Name: "sandbox", Optional: optional, Err: "connection refused", Unchecked: []string{infra}},
		), checks.Policy{Levels: map[string]checks.Level{"unchecked": checks.Off}})
		if (report.Conclusion() == checks.Success) != optional || report.Complete() != optional {
			t.Errorf("optional %t: conclusion %s, complete %t", optional, report.Conclusion(), report.Complete())
		}
		contains(t, report.Markdown(0), "could not check sandbox, 1 change on production", "| production | 1 |", "| sandbox (unfinished) | ? |", "connection refused", "flux-system/infra")
	}
}

func TestAudit(t *testing.T) {
	drift := change(apps, kube.Update, deployment("shop"), field("/spec/replicas", 5, 2))
	drift.Drift = true
	plan := planOf(kube.ClusterPlan{Name: "production", Changes: []kube.Change{drift}, Stages: [][]string{{infra}, {apps, release}}})
	plan.Audit = true
	comment := checks.Evaluate(plan, checks.Policy{}).Markdown(0)
	contains(t, comment, "1 change on production", "drifted", "Stage 2: `Kustomization flux-system/apps`, `HelmRelease web/shop`", "audited")
	lacks(t, comment, "/recheck")
}

func TestCountsOnly(t *testing.T) {
	plan := func() *kube.Plan {
		plan := busyPlan()
		for _, detail := range []string{
			"execution error at (shop/templates/a.yaml:3:4): tier platinum is not offered",
			`yaml: line 4: invalid map key: map[string]interface {}{"platinum":nil}`,
			"line 9: cannot unmarshal !!str `platinum` into int",
			"variable not set: HSOT\ntier: platinum",
		} {
			plan.Clusters[0].Facts = append(plan.Clusters[0].Facts, kube.Fact{Kind: fact.BuildFailed, Owner: apps, Detail: detail})
		}
		plan.Clusters[0].Facts = append(plan.Clusters[0].Facts,
			kube.Fact{Kind: fact.PodRefused, Object: deployment("shop"), Detail: "the tier platinum is not allowed"},
			kube.Fact{Kind: fact.PodsIrreplaceable, Object: deployment("shop"), Detail: "exceeded quota, requested: cpu=70000"},
			kube.Fact{Kind: fact.NotVerified, Owner: apps, Detail: "cannot fetch the chart shop 9.8.7: it wants platinum"},
			kube.Fact{Kind: fact.ChartNotBumped, Owner: apps, Subject: "9.8.7"},
			kube.Fact{Kind: fact.PrivilegeGained, Object: deployment("shop"), Items: []string{"hostPath.path: /platinum"}},
			kube.Fact{Kind: fact.MajorVersion, Object: deployment("shop"), Subject: "platinum", Items: []string{"platinum", "platinum"}})
		plan.Clusters[0].Owners = append(plan.Clusters[0].Owners, kube.Owner{ID: "HelmRelease/web/more", Outcome: kube.Applied, Release: "upgrade to more 9.8.7"})
		return plan
	}
	given := plan()
	report := checks.Evaluate(given, checks.Policy{CountsOnly: true})
	for _, form := range []string{report.Markdown(0), textOf(t, report, false), jsonOf(t, report), htmlOf(t, report), fmt.Sprint(report.Findings())} {
		lacks(t, form, "shop:1.", "→", "shop-1.0.0", "cache 60", "6379", "lenient", "70000", "coupon", "platinum", "9.8.7")
		contains(t, form, "spec.ports[0].port: Invalid value", "shop/templates/a.yaml:3:4", "HSOT")
	}
	contains(t, report.Markdown(0), "| production and staging, each | 1 | 5 | 0 | 1 | 1 | 37 |", "| `web/db` | 0 (same) |")
	if diff := cmp.Diff(plan(), given); diff != "" {
		t.Errorf("the plan was changed:\n%s", diff)
	}
}

func TestEqualUpdatesShowOnce(t *testing.T) {
	var cluster kube.ClusterPlan
	for i := range 200 {
		cluster.Changes = append(cluster.Changes,
			change(fmt.Sprint(apps, i), kube.Update, deployment(fmt.Sprint("app", i)), field("/metadata/labels/team", "red", "blue")))
	}
	report := checks.Evaluate(planOf(cluster), checks.Policy{})
	comment := report.Markdown(65_000)
	if n := strings.Count(comment, "team: blue"); n != 1 {
		t.Errorf("the diff shows %d times, want once", n)
	}
	contains(t, comment, "200 objects alike", "161 more", "leaves out 161 object names")
	contains(t, textOf(t, report, false), "web/app199")
}

func TestLargestDiffGoesFirst(t *testing.T) {
	var cluster kube.ClusterPlan
	for name, size := range map[string]int{"small": 10, "medium": 300, "large": 600} {
		cluster.Changes = append(cluster.Changes, change(apps, kube.Update, core("ConfigMap", name), field("/data/a", "x", strings.Repeat(name+" line\n", size))))
	}
	comment := checks.Evaluate(planOf(cluster), checks.Policy{}).Markdown(8000)
	contains(t, comment, "small line", "medium line", "`ConfigMap web/large` (diff left out)", "leaves out 1 diff",
		"`preflux plan --base origin/main --head a1b2c3d`")
	lacks(t, comment, "large line")
}

// hugePlan has n changes, of which a fifth are deletions, and an error and a Secret for every fiftieth.
func hugePlan(n int) *kube.Plan {
	cluster := kube.ClusterPlan{Name: "production"}
	for i := range n {
		owner, name := fmt.Sprint(apps, i/25), fmt.Sprint("größe-", i)
		c := change(owner, kube.Update, deployment(name), field("/spec/replicas", i, i+1))
		if i%5 == 0 {
			c = change(owner, kube.Delete, core("ConfigMap", name))
		}
		cluster.Changes = append(cluster.Changes, c)
		if i%50 == 0 {
			cluster.Facts = append(cluster.Facts, kube.Fact{Kind: fact.Refused, Owner: owner, Object: core("Service", name), Detail: fmt.Sprint(i, strings.Repeat("é", 2000))})
			cluster.Secrets = append(cluster.Secrets, kube.Secret{Namespace: "web", Name: name, ExitCode: i % 3, Reason: "differs"})
		}
	}
	return planOf(cluster)
}

func TestHugeChangeIsAccountedFor(t *testing.T) {
	report := checks.Evaluate(hugePlan(5000), checks.Policy{})
	comment := report.Markdown(65_000)
	if len(comment) > 65_000 || len(comment) < 60_000 {
		t.Errorf("%d bytes, want nearly 65,000", len(comment))
	}
	contains(t, comment, "❌ preflux: 5,000 changes on production, 100 errors, 1,000 deletions", "| production | 0 | 4,000 | 0 | 1,000 |",
		"Deletes 1,000 objects", "× `ConfigMap`", "33 with exit code 2", "Shortened")
	if listed := strings.Count(comment, "The cluster refuses"); listed < 100 {
		contains(t, comment, fmt.Sprintf("Left out: %d more errors", 100-listed))
	}

	var whole struct{ Changes, Findings []json.RawMessage }
	if err := json.Unmarshal([]byte(jsonOf(t, report)), &whole); err != nil || len(whole.Changes) != 5000 || len(whole.Findings) != 100 {
		t.Errorf("the JSON has %d changes and %d findings (%v)", len(whole.Changes), len(whole.Findings), err)
	}
}

func TestCommentFitsAnyLimit(t *testing.T) {
	for _, plan := range []*kube.Plan{busyPlan(), hugePlan(150)} {
		report := checks.Evaluate(plan, checks.Policy{})
		for limit := 1; limit < 20_000; limit += 1 + limit/4 {
			comment := report.Markdown(limit)
			if len(comment) > limit || !utf8.ValidString(comment) || strings.Count(comment, "<details") != strings.Count(comment, "</details>") {
				t.Fatalf("limit %d gives %d bytes:\n%s", limit, len(comment), comment)
			}
			if limit > 100 {
				contains(t, comment, "❌ preflux: ")
			}
		}
	}
}
