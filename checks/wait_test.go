package checks_test

import (
	"strings"
	"testing"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

func claimDeleted(name string) kube.Fact {
	return kube.Fact{Kind: fact.DataDeleted, Owner: apps, Object: core("PersistentVolumeClaim", name)}
}

func TestConclusion(t *testing.T) {
	ignore := []string{"data-loss"}
	major := kube.Fact{Kind: fact.MajorVersion, Object: deployment("shop")}
	for name, test := range map[string]struct {
		facts  []kube.Fact
		policy checks.Policy
		want   checks.Conclusion
	}{
		"nothing passes":                   {want: checks.Success},
		"an unlisted warning passes":       {facts: []kube.Fact{{Kind: fact.HandEditRemoved}}, want: checks.Success},
		"lost data waits":                  {facts: []kube.Fact{claimDeleted("a")}, want: checks.ActionRequired},
		"an unverified part waits":         {facts: []kube.Fact{{Kind: fact.NotVerified}}, want: checks.ActionRequired},
		"a missing Secret waits":           {facts: []kube.Fact{{Kind: fact.ObjectMissing}}, want: checks.ActionRequired},
		"an edit that is held back waits":  {facts: []kube.Fact{{Kind: fact.HeldBack}}, want: checks.ActionRequired},
		"an old finding does not wait":     {facts: []kube.Fact{{Kind: fact.ObjectMissing, Old: true}}, want: checks.Success},
		"an error outranks a wait":         {facts: []kube.Fact{claimDeleted("a"), {Kind: fact.BuildFailed}}, want: checks.Failure},
		"a suspended owner's error waits":  {facts: []kube.Fact{{Kind: fact.BuildFailed, OnceResumed: true}}, want: checks.ActionRequired},
		"a suspended owner's loss waits":   {facts: []kube.Fact{{Kind: fact.DataDeleted, OnceResumed: true}}, want: checks.ActionRequired},
		"a suspended owner's remark is no": {facts: []kube.Fact{{Kind: fact.HandEditRemoved, OnceResumed: true}}, want: checks.Success},
		"a change cannot end its own wait": {facts: []kube.Fact{{Kind: fact.DataDeleted, OptOut: ignore}}, want: checks.ActionRequired},
		"the base's annotation ends it":    {facts: []kube.Fact{{Kind: fact.DataDeleted, OptOut: ignore, OptOutOnBase: ignore}}, want: checks.Success},
		"a removed annotation does not":    {facts: []kube.Fact{{Kind: fact.DataDeleted, OptOutOnBase: ignore}}, want: checks.ActionRequired},
		"an empty list never waits":        {facts: []kube.Fact{claimDeleted("a")}, policy: checks.Policy{Review: []string{}}, want: checks.Success},
		"a major version passes":           {facts: []kube.Fact{major}, want: checks.Success},
		"a listed notice waits":            {facts: []kube.Fact{major}, policy: checks.Policy{Review: []string{"caution"}}, want: checks.ActionRequired},
	} {
		t.Run(name, func(t *testing.T) {
			report := judge(test.policy, test.facts...)
			if got := report.Conclusion(); got != test.want {
				t.Errorf("got %s, want %s:\n%s", got, test.want, report.Markdown(0))
			}
			contains(t, jsonOf(t, report), `"conclusion": "`+string(test.want))
		})
	}
}

func TestAWaitingReportSaysWhatForAndHowToGoOn(t *testing.T) {
	report := judge(checks.Policy{}, claimDeleted("data"))
	contains(t, report.Title(), "needs a person for data-loss")
	firstScreen, _, _ := strings.Cut(report.Markdown(0), "<details")
	contains(t, firstScreen, "✋", "PersistentVolumeClaim web/data", "`/preflux accept`")
	contains(t, textOf(t, report, false), "--accept")
	contains(t, jsonOf(t, report), `"review": true`)
	contains(t, htmlOf(t, report), `<h1 class="waiting">`)
}

func TestAnAcceptanceCoversOnlyWhatWasShown(t *testing.T) {
	by := map[string]string{}
	for _, wait := range judge(checks.Policy{}, claimDeleted("a"), claimDeleted("b")).Waits() {
		by[wait.Key] = "octocat"
	}
	moved := claimDeleted("a")
	moved.File, moved.Line = "apps/claims.yaml", 9
	for name, test := range map[string]struct {
		facts []kube.Fact
		want  checks.Conclusion
	}{
		"the same":         {[]kube.Fact{claimDeleted("a"), claimDeleted("b")}, checks.Success},
		"less":             {[]kube.Fact{claimDeleted("b")}, checks.Success},
		"on another line":  {[]kube.Fact{moved}, checks.Success},
		"a further object": {[]kube.Fact{claimDeleted("a"), claimDeleted("c")}, checks.ActionRequired},
		"a further rule":   {[]kube.Fact{claimDeleted("a"), {Kind: fact.NotVerified}}, checks.ActionRequired},
		"an error":         {[]kube.Fact{claimDeleted("a"), {Kind: fact.BuildFailed}}, checks.Failure},
	} {
		t.Run(name, func(t *testing.T) {
			report := judge(checks.Policy{}, test.facts...).Accepted(by)
			if got := report.Conclusion(); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
			if accepted := strings.HasSuffix(report.Title(), "accepted by octocat"); accepted != (test.want == checks.Success) {
				t.Errorf("the title is %q", report.Title())
			}
		})
	}
}

func TestTheFirstScreenSaysHowMuchWasChecked(t *testing.T) {
	const other = "HelmRelease/web/cart"
	report := checks.Evaluate(planOf(kube.ClusterPlan{
		Name:   "production",
		Owners: []kube.Owner{{ID: apps, Outcome: kube.Applied}, {ID: release, Outcome: kube.Applied}, {ID: other, Outcome: kube.Unverified}},
		Facts:  []kube.Fact{{Kind: fact.NotVerified, Owner: other}},
		Images: kube.ImageCount{New: 2, Answered: 1},
	}), checks.Policy{Review: []string{}})
	contains(t, report.Markdown(0), "unverified changes on production", "Checked 1 of 2 releases, 1 of 1 Kustomization and 1 of 2 new images.")
}

func TestPolicies(t *testing.T) {
	plan := planOf(kube.ClusterPlan{Name: "production", Changes: []kube.Change{
		change(apps, kube.Update, deployment("shop"), field("/spec/replicas", 2, 30)),
		change(apps, kube.Delete, kube.Object{APIVersion: "v1", Kind: "Namespace", Name: "old"}),
	}})
	for when, want := range map[string]string{
		`change.cluster == 'production' && change.kind == 'Deployment'`: "applies to Deployment web/shop.",
		`change.namespace == ''`: "applies to Namespace old.",
		`change.fields.exists(f, f.path == '/spec/replicas' && f.after > 10)`:   "applies to Deployment web/shop.",
		`change.kind == 'Deployment' && change.manifest.spec.replicas > 1`:      "cannot be evaluated for Deployment web/shop",
		`has(change.manifest) && change.manifest.spec.replicas > 1`:             "",
		`change.restarts || change.name.startsWith('x') || change.line > 10000`: "",
	} {
		t.Run(when, func(t *testing.T) {
			custom, err := checks.NewCustom("ask-first", when, checks.Notice, "Ask the platform team.")
			if err != nil {
				t.Fatal(err)
			}
			report := checks.Evaluate(plan, checks.Policy{Policies: []checks.Custom{custom}, Review: []string{"ask-first"}})
			if waits := report.Conclusion() == checks.ActionRequired; waits != (want != "") {
				t.Fatalf("got %s:\n%s", report.Conclusion(), report.Markdown(0))
			}
			if want != "" {
				contains(t, textOf(t, report, false), want, "Ask the platform team.")
			}
		})
	}
}

func TestAMistakeInAPolicyIsRefused(t *testing.T) {
	for when, want := range map[string]string{
		`change.knd == 'Ingress'`:              "knd",
		`change.kind = 'Ingress'`:              "1:13",
		`change.kind`:                          "true or false",
		`change.line == 'one'`:                 "no matching overload",
		`change.fields.exists(f, f.pth == '')`: "pth",
		`change.name.matches('(')`:             "missing closing )",
	} {
		if _, err := checks.NewCustom("ask-first", when, checks.Notice, "Ask."); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", when, err, want)
		}
	}
	if _, err := checks.NewCustom("data-loss", "true", checks.Notice, "Ask."); err == nil {
		t.Error("a policy may take a rule's name")
	}
}
