package layout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A digest is a result in which whatever repeats is told once. Pages of any length are made from it.
type digest struct {
	result  *result.Result
	faults  []fault
	moves   []move
	secrets []shared[kube.Secret]
	owners  []shared[kube.Owner]
	// deleted and caused are the changes that the pull request makes, and drifted the others.
	deleted, caused, drifted []shared[change]

	sections []section
	// diffs gives each diff its place in the order in which a short comment keeps them.
	diffs map[string]int
}

// A shared item is the same on each of some clusters.
type shared[T any] struct {
	item     T
	clusters []string
}

// collect gathers a list from every cluster, and merges the items that are
// the same. Within a cluster they stay apart: masking can make two names equal.
func collect[T any](clusters []kube.ClusterPlan, list func(kube.ClusterPlan) []T) []shared[T] {
	type identity struct {
		value  string
		repeat int
	}
	var all []shared[T]
	index := map[identity]int{}
	for _, c := range clusters {
		repeats := map[string]int{}
		for _, item := range list(c) {
			var value string
			if len(clusters) > 1 { // printing is slow, and one cluster has nothing to merge
				value = fmt.Sprintf("%#v", item)
			}
			repeats[value]++
			id := identity{value, repeats[value]}
			if _, seen := index[id]; !seen {
				index[id] = len(all)
				all = append(all, shared[T]{item: item})
			}
			all[index[id]].clusters = append(all[index[id]].clusters, c.Name)
		}
	}
	return all
}

// digestOf returns all that the first screen needs.
func digestOf(r *result.Result) *digest {
	d := &digest{
		result:  r,
		faults:  faultsOf(r),
		moves:   movesOf(r.Plan),
		secrets: collect(r.Plan.Clusters, func(c kube.ClusterPlan) []kube.Secret { return c.Secrets }),
		owners:  collect(r.Plan.Clusters, func(c kube.ClusterPlan) []kube.Owner { return c.Owners }),
	}
	slices.SortStableFunc(d.secrets, func(a, b shared[kube.Secret]) int { return b.item.ExitCode - a.item.ExitCode })
	for _, c := range collect(r.Plan.Clusters, func(c kube.ClusterPlan) []change { return d.changesOf(c.Changes) }) {
		if c.item.drift {
			d.drifted = append(d.drifted, c)
		} else {
			d.caused = append(d.caused, c)
		}
	}
	d.deleted, d.caused = splitDeletions(d.caused)
	return d
}

// withSections adds the folds of changes.
func (d *digest) withSections() *digest {
	held := collect(d.result.Plan.Clusters, func(c kube.ClusterPlan) []change { return d.changesOf(c.Held) })
	for i, c := range held {
		if c.item.drift && !d.result.Plan.Audit { // An owner that has long been stuck would fill every comment.
			held[i].item.diffs, held[i].item.labels = nil, nil
		}
	}
	d.sections = slices.Concat(
		d.sectionsByOwner(d.caused),
		sectionOf(prose.Say("Held back until a failure is mended"), held),
		sectionOf(prose.Say("Where the cluster has drifted from Git"), d.drifted),
	)
	d.rankDiffs()
	return d
}

// rankDiffs puts the diffs of workloads first, and then the others, each from the smallest. A huge diff would crowd out all the rest, whatever it is of.
func (d *digest) rankDiffs() {
	const huge = 16 << 10
	var diffs []string
	ahead := map[string]int{}
	for _, s := range d.sections {
		for _, e := range s.entries {
			if e.diff != "" {
				diffs = append(diffs, e.diff)
			}
			if e.isWorkload() && len(e.diff) < huge {
				ahead[e.diff] = 1
			}
		}
	}
	slices.SortFunc(diffs, func(a, b string) int { return cmp.Or(ahead[b]-ahead[a], len(a)-len(b), cmp.Compare(a, b)) })
	d.diffs = map[string]int{}
	for rank, diff := range slices.Compact(diffs) {
		d.diffs[diff] = rank
	}
}

// items is a number that no list of the digest, nor all together, exceeds.
func (d *digest) items() int {
	n := len(d.faults) + len(d.moves) + len(d.deleted) + len(d.secrets) + len(d.owners)
	for _, s := range d.sections {
		n += 1 + len(s.entries)
	}
	for _, c := range d.result.Plan.Clusters {
		n += 1 + len(c.Stages)
	}
	return n
}

func (d *digest) everywhere(clusters []string) bool {
	return len(clusters) >= len(d.result.Plan.Clusters)
}

// where names the clusters of an item, if the plan has others too.
func (d *digest) where(clusters []string) prose.Text {
	if d.everywhere(clusters) {
		return nil
	}
	return prose.Say(" (on {})", prose.Names(clusters))
}
