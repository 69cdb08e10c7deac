package kube

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// arrange sorts and merges a plan's lists by what they show, so that neither tells anything of what is masked.
func (p *ClusterPlan) arrange() {
	p.dropRefusedRestarts()
	slices.Sort(p.Unchecked)
	sortShown(p.Owners, func(o Owner) string { return o.ID })
	for _, changes := range [][]Change{p.Changes, p.Held} {
		for _, change := range changes {
			sortMaskedFields(change.Fields)
			sortMaskedFields(change.Edits)
		}
		sortShown(changes, func(c Change) string { return c.Owner + "\x00" + c.Object.String() })
	}
	sortShown(p.Versions, func(v Version) string { return v.Name + "\x00" + v.Object.String() })
	for _, f := range p.Facts {
		sortMaskedFields(f.Edits)
	}
	p.Facts = mergeLimits(p.Facts)
	sortFacts(p.Facts)
	sortShown(p.Secrets, func(s Secret) string { return s.Namespace + "\x00" + s.Name })
	p.Secrets = mergeReplacedSecrets(p.Secrets)
}

// dropRefusedRestarts takes back the restart of each workload that will get no new Pod.
func (p *ClusterPlan) dropRefusedRestarts() {
	refused := map[[2]string]bool{}
	for _, f := range p.Facts {
		if f.Kind == fact.PodRefused && f.Case != fact.Racing && !f.OnceResumed {
			refused[[2]string{f.Owner, f.Object.String()}] = true
		}
	}
	for i, c := range p.Changes {
		p.Changes[i].Restarts = c.Restarts && !refused[[2]string{c.Owner, c.Object.String()}]
	}
}

func sortFacts(facts []Fact) {
	sortShown(facts, func(f Fact) string { return f.Owner + "\x00" + f.Object.String() })
}

// sortShown sorts by a key, and then by all that the items hold.
func sortShown[T any](items []T, key func(T) string) {
	slices.SortFunc(items, func(a, b T) int {
		if order := strings.Compare(key(a), key(b)); order != 0 {
			return order
		}
		first, _ := json.Marshal(a) // A plan is plain data.
		second, _ := json.Marshal(b)
		return bytes.Compare(first, second)
	})
}

// sortMaskedFields sorts fields if one has a secret key, which would show in their order.
func sortMaskedFields(fields []Field) {
	if slices.ContainsFunc(fields, func(f Field) bool { return strings.HasSuffix(f.Path, mask.Hidden) }) {
		slices.SortStableFunc(fields, func(a, b Field) int {
			return cmp.Or(strings.Compare(a.Path, b.Path), strings.Compare(a.Name, b.Name), bytes.Compare(a.Before, b.Before), bytes.Compare(a.After, b.After))
		})
	}
}

// mergeLimits leaves one [fact.NotVerified] for each owner and limit, at the first of its places.
func mergeLimits(facts []Fact) []Fact {
	type limit struct {
		owner, detail string
		onceResumed   bool
	}
	var merged []Fact
	index := map[limit]int{}
	slices.SortStableFunc(facts, func(a, b Fact) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) })
	for _, f := range facts {
		if f.Kind == fact.NotVerified {
			if i, known := index[limit{f.Owner, f.Detail, f.OnceResumed}]; known {
				merged[i].Items = append(merged[i].Items, f.Items...)
				continue
			}
			index[limit{f.Owner, f.Detail, f.OnceResumed}] = len(merged)
		}
		merged = append(merged, f)
	}
	for _, i := range index {
		merged[i].Items = distinct(merged[i].Items)
	}
	return merged
}

// mergeReplacedSecrets tells of a generated Secret as changed. It is one creation and one deletion under the same masked name.
func mergeReplacedSecrets(sorted []Secret) []Secret {
	for i := 1; i < len(sorted); i++ {
		first, second := &sorted[i-1], sorted[i]
		if first.Namespace == second.Namespace && first.Name == second.Name &&
			first.Reason == result.SecretCreated.Reason() && second.Reason == result.SecretDeleted.Reason() {
			first.Reason, sorted = result.SecretChanged.Reason(), slices.Delete(sorted, i, i+1)
		}
	}
	return sorted
}

func distinct(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
