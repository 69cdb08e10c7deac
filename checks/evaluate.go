package checks

import (
	"cmp"
	"slices"
	"strings"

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
	{"recreate", recreate},
	{"ownership", ownership},
	{"adoption", adoption},
	{"hand-edit", handEdit},
	{"patch-drops-fields", patchDropsFields},
	{"undefined-variable", undefinedVariable},
	{"missing-reference", missingReference},
	{"unused-value", unusedValue},
	{"fresh-cluster", freshCluster},
	{result.Caution, caution},
	{"no-effect", noEffect},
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
	judged := result.Result{Plan: *plan}
	if policy.CountsOnly {
		judged.Plan = withoutValues(*plan)
	}
	for _, cluster := range judged.Plan.Clusters {
		var found []finding
		if cluster.Err != "" {
			found = append(found, unfinished(cluster))
		}
		for _, r := range rules {
			found = append(found, r.run(cluster.Facts, policy.Levels[r.name])...)
		}
		for _, f := range found {
			f.Cluster = cluster.Name
			judged.Findings = append(judged.Findings, f)
		}
	}
	levels, names := []Level{Error, Warning, Notice}, Rules()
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

// run judges the facts, and gives each finding its final level. Facts that are
// old, or opted out of, are judged apart, so that no finding groups them with others.
func (r rule) run(facts []kube.Fact, chosen Level) []finding {
	if chosen == Off {
		return nil
	}
	type standing struct{ old, optedOut bool }
	standingOf := func(f kube.Fact) standing { return standing{f.Old, slices.Contains(f.OptOut, r.name)} }

	var findings []finding
	for _, group := range result.Group(facts, standingOf) {
		s := standingOf(group[0])
		for _, f := range r.judge(group) {
			f.Rule, f.Old, f.Level = r.name, s.old, cmp.Or(chosen, f.Level)
			if s.optedOut && f.Level != Error {
				continue
			}
			if f.Old && f.Level == Error {
				f.Level = Warning
			}
			if f.Old && f.Blocks {
				f.Message = prose.Say("The base branch has this error too, and this change will not apply until that is mended.").
					Then("{}", f.Message)
			}
			findings = append(findings, f)
		}
	}
	return findings
}
