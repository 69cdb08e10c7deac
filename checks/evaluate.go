package checks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/fielddiff"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A rule picks the facts that it knows from one cluster's, and judges them.
type rule struct {
	name  string
	judge func([]kube.Fact) []finding
}

// rules is in the order in which findings of one level are shown.
var rules = []rule{
	{"build", build},
	{"dry-run", dryRun},
	{"removed-api", removedAPI},
	{"undecrypted", undecrypted},
	{"dependency", dependency},
	{"pod-refused", podRefused},
	{"missing-image", missingImage},
	{"data-loss", dataLoss},
	{"unschedulable", unschedulable},
	{"recreate", recreate},
	{"ownership", ownership},
	{"race", race},
	{"adoption", adoption},
	{"hand-edit", handEdit},
	{"server-warning", serverWarning},
	{"patch-drops-fields", patchDropsFields},
	{"undefined-variable", undefinedVariable},
	{"missing-reference", missingReference},
	{"unused-value", unusedValue},
	{"fresh-cluster", freshCluster},
	{result.Caution, caution},
	{"no-effect", noEffect},
	{SecretUse, secretUse},
	{notAppliedRule, notApplied},
	{"unverified", unverified},
}

// Rules lists the names of the rules.
func Rules() []string {
	names := make([]string, len(rules))
	for i, r := range rules {
		names[i] = r.name
	}
	return names
}

// Evaluate runs the rules on a plan, which it does not change.
func Evaluate(plan *kube.Plan, policy Policy) *Report {
	judged := result.Result{Plan: *plan, Diffs: new(fielddiff.Memo)}
	if policy.CountsOnly {
		judged.Plan = withoutValues(*plan)
	}
	for _, cluster := range judged.Plan.Clusters {
		var found []finding
		if cluster.Err != "" {
			found = append(found, unfinished(cluster))
		}
		for _, f := range slices.Concat(found, policy.judge(judged.Plan, cluster)) {
			f.Cluster = cluster.Name
			judged.Findings = append(judged.Findings, f)
		}
	}
	levels, names := []Level{Error, Warning, Notice}, append([]string{result.Unchecked}, Rules()...)
	for _, custom := range policy.Policies {
		names = append(names, custom.name)
	}
	slices.SortStableFunc(judged.Findings, func(a, b finding) int {
		return cmp.Or(
			slices.Index(levels, a.Level)-slices.Index(levels, b.Level),
			slices.Index(names, a.Rule)-slices.Index(names, b.Rule),
		)
	})
	return &Report{judged}
}

// Unchecked returns the failing report for a plan that could not be made.
func Unchecked(err error) *Report {
	return &Report{result.Result{Findings: []finding{{
		Rule: result.Unchecked, Level: Error, Message: prose.Say("Could not check: {}.", fault(err.Error())),
	}}}}
}

// fault returns the words of a fault, which may list files without end, as the end of a sentence.
func fault(words string) prose.Text {
	const longest = 4000
	return prose.Foreign(prose.Clip(strings.TrimRight(words, ".\n"), longest))
}

// unfinished reports a cluster's fault. No policy can turn it off.
func unfinished(cluster kube.ClusterPlan) finding {
	f := finding{
		Rule: result.Unchecked, Level: Error, Items: cluster.Unchecked,
		Message: prose.Say("The cluster {} could not be checked: {}.", cluster.Name, fault(cluster.Err)),
	}
	if len(cluster.Unchecked) > 0 {
		f.Message = f.Message.Then("That leaves {} unchecked.", prose.Objects(cluster.Unchecked))
	}
	if cluster.Optional {
		f.Level = Warning
		f.Message = f.Message.Then("This cluster is not required, so the check goes on without it.")
	}
	return f
}

// judge runs every rule on one cluster's plan.
func (p Policy) judge(plan kube.Plan, cluster kube.ClusterPlan) []finding {
	var findings []finding
	for _, facts := range result.Group(cluster.Facts, func(f kube.Fact) bool { return f.OnceResumed }) {
		for _, r := range rules {
			found := p.run(r, facts)
			if facts[0].OnceResumed {
				found = p.onceResumed(found)
			}
			findings = append(findings, found...)
		}
	}
	for _, custom := range p.Policies {
		findings = append(findings, p.weigh(custom.name, standing{}, custom.judge(plan, cluster))...)
	}
	return findings
}

// A standing is what decides a finding's weight, beside its rule.
type standing struct{ old, optedOut, optedOutOnBase bool }

// run judges facts of each standing apart, so that no finding groups them with others.
func (p Policy) run(r rule, facts []kube.Fact) []finding {
	standingOf := func(f kube.Fact) standing {
		if r.name == SecretUse {
			return standing{} // No annotation can stand in for a second person.
		}
		return standing{f.Old, slices.Contains(f.OptOut, r.name), p.reviews(r.name) && slices.Contains(f.OptOutOnBase, r.name)}
	}
	var findings []finding
	for _, group := range result.Group(facts, standingOf) {
		findings = append(findings, p.weigh(r.name, standingOf(group[0]), r.judge(group))...)
	}
	return findings
}

// weigh gives a rule's findings their final level, says which need a person, and drops those that are turned off.
func (p Policy) weigh(rule string, s standing, findings []finding) []finding {
	var kept []finding
	for _, f := range findings {
		f.Rule, f.Old, f.Level = rule, s.old, cmp.Or(p.Levels[rule], f.Level)
		f.Review = p.reviews(rule) && !f.Old && f.Level != Error
		// A change cannot end its own wait.
		if silenced := s.optedOut && f.Level != Error && (!f.Review || s.optedOutOnBase); silenced || f.Level == Off {
			continue
		}
		if s.optedOut && f.Review {
			f.Hint = f.Hint.Then("The annotation `preflux.dev/ignore` ends this wait only once the base branch has it.")
		}
		if f.Old && f.Level == Error {
			f.Level = Warning
		}
		if f.Old && f.Blocks {
			f.Message = prose.Say("The base branch has this error too.").Then("{}", f.Message)
		}
		kept = append(kept, f)
	}
	return kept
}
