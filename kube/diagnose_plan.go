package kube

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/fact"
)

const seeAudit = "Run `preflux audit` in a clone, which says how to mend what fails."

// An obstacle keeps preflux from verifying an owner.
type obstacle struct{ owner, cause, fix string }

// Diagnose tells from an audit how much of a cluster preflux can verify. Each
// thing to mend is one warning, and the last diagnosis has the counts.
func (c ClusterPlan) Diagnose() []Diagnosis {
	const check = "verified"
	if c.Err != "" && len(c.Unchecked) == 0 {
		return []Diagnosis{{Check: check, Err: "nothing, since the plan stopped: " + c.Err}}
	}
	byFix, hindered := map[string][]obstacle{}, map[string]bool{}
	for _, o := range c.obstacles() {
		// A cause begins with what it is about, and ends with the reason.
		parts := strings.Split(o.cause, ": ")
		key := cmp.Or(o.fix, parts[len(parts)-1])
		byFix[key], hindered[o.owner] = append(byFix[key], o), true
	}
	groups := slices.SortedFunc(maps.Values(byFix), func(a, b []obstacle) int {
		return cmp.Or(len(b)-len(a), strings.Compare(a[0].owner+a[0].cause, b[0].owner+b[0].cause))
	})
	var found []Diagnosis
	for _, group := range groups {
		found = append(found, diagnoseObstacles(group))
	}
	return append(found, Diagnosis{Check: check, Detail: c.counts(hindered)})
}

func (c ClusterPlan) obstacles() (all []obstacle) {
	for _, owner := range c.Unchecked {
		cause, fix, _ := strings.Cut(c.UncheckedErrs[owner], "; ")
		if fix != "" {
			fix = strings.ToUpper(fix[:1]) + fix[1:] + "."
		}
		all = append(all, obstacle{owner, cause, fix})
	}
	for _, f := range c.Facts {
		// On a branch that Flux has applied, a failure can be preflux's alone, such as a login that is refused.
		switch f.Kind {
		case fact.NotVerified, fact.BuildFailed:
			all = append(all, obstacle{f.Owner, f.Detail, f.Hint})
		case fact.Refused, fact.ReleaseRefused:
			all = append(all, obstacle{f.Owner, f.Detail, cmp.Or(f.Hint, seeAudit)})
		}
	}
	for _, o := range c.Owners {
		explained := slices.ContainsFunc(all, func(other obstacle) bool { return other.owner == o.ID })
		if !explained && (o.Outcome == Failed || o.Outcome == Unverified) {
			all = append(all, obstacle{o.ID, "it fails in the plan", seeAudit})
		}
	}
	return all
}

// diagnoseObstacles sums up obstacles that have one fix, with a line for each of their first causes.
func diagnoseObstacles(group []obstacle) Diagnosis {
	const shown = 3
	owners := map[string][]string{}
	for _, o := range group {
		owners[o.cause] = append(owners[o.cause], cmp.Or(o.owner, "the cluster"))
	}
	var lines []string
	for _, cause := range slices.Sorted(maps.Keys(owners)) {
		lines = append(lines, strings.Join(first(distinct(owners[cause]), shown), ", ")+": "+cause)
	}
	return Diagnosis{
		Check: "unverified", Detail: strings.Join(first(lines, shown), "\n"),
		Fix: cmp.Or(group[0].fix, "A change to this will wait for a person. See docs/troubleshooting.md."),
	}
}

func first(items []string, n int) []string {
	if len(items) <= n+1 {
		return items
	}
	return append(items[:n:n], fmt.Sprintf("and %d more", len(items)-n))
}

func (c ClusterPlan) counts(hindered map[string]bool) string {
	ids := slices.Clone(c.Unchecked)
	for _, o := range c.Owners {
		ids = append(ids, o.ID)
	}
	verified, total := map[string]int{}, map[string]int{}
	for _, id := range distinct(ids) {
		kind, _, _ := strings.Cut(id, "/")
		if total[kind]++; !hindered[id] {
			verified[kind]++
		}
	}
	counts := fmt.Sprintf("%d of %d releases, %d of %d Kustomizations",
		verified["HelmRelease"], total["HelmRelease"], verified["Kustomization"], total["Kustomization"])
	for _, kind := range []string{"ResourceSet", "FluxInstance"} {
		if total[kind] > 0 {
			counts += fmt.Sprintf(", %d of %d %ss", verified[kind], total[kind], kind)
		}
	}
	return counts
}
