package layout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/fielddiff"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A digest is a result in which whatever repeats is told once. Pages of any length are made from it.
type digest struct {
	result   *result.Result
	findings []shared[result.Finding]
	deleted  []shared[change]
	secrets  []shared[kube.Secret]
	owners   []shared[kube.Owner]
	sections []section
	// diffs gives each diff its place among all, from the smallest.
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

// A change is a [kube.Change] as it is shown.
type change struct {
	owner, object string
	action        kube.Action
	verified      string
	drift         bool
	diff          string
	// labels is the diff of the chart and version labels, which is not part of
	// diff, and labelLine says the same in one line.
	labels    string
	labelLine prose.Text
}

func digestOf(r *result.Result) *digest {
	d := &digest{
		result:   r,
		findings: findingsOf(r),
		secrets:  collect(r.Plan.Clusters, func(c kube.ClusterPlan) []kube.Secret { return c.Secrets }),
		owners:   collect(r.Plan.Clusters, func(c kube.ClusterPlan) []kube.Owner { return c.Owners }),
	}
	slices.SortStableFunc(d.secrets, func(a, b shared[kube.Secret]) int { return b.item.ExitCode - a.item.ExitCode })

	var caused, drifted []shared[change]
	for _, c := range collect(r.Plan.Clusters, func(c kube.ClusterPlan) []change { return changesOf(c.Changes) }) {
		switch {
		case c.item.drift:
			drifted = append(drifted, c)
		case c.item.action == kube.Delete:
			d.deleted = append(d.deleted, c)
		default:
			caused = append(caused, c)
		}
	}
	held := collect(r.Plan.Clusters, func(c kube.ClusterPlan) []change { return changesOf(c.Held) })
	d.sections = slices.Concat(
		d.sectionsByOwner(caused),
		sectionOf(prose.Say("Held back by an owner that fails or waits"), held),
		sectionOf(prose.Say("Where the cluster has drifted from Git"), drifted),
	)
	d.rankDiffs()
	return d
}

// findingsOf merges the findings that read the same.
func findingsOf(r *result.Result) []shared[result.Finding] {
	reading := func(f result.Finding) string {
		return fmt.Sprint([]any{f.Rule, f.Level, f.Old, f.File, f.Line, f.PlainMessage(), f.PlainHint()})
	}
	var all []shared[result.Finding]
	for _, group := range result.Group(r.Findings, reading) {
		var clusters []string
		for _, f := range group {
			clusters = append(clusters, f.Cluster)
		}
		all = append(all, shared[result.Finding]{group[0], slices.Compact(clusters)})
	}
	return all
}

// chartLabels change on every object of a chart when its version does. On a
// pod template they are left in the diff, since there they restart the pods.
var chartLabels = []string{
	"/metadata/labels/helm.sh~1chart",
	"/metadata/labels/app.kubernetes.io~1version",
	"/metadata/labels/chart",
}

func changesOf(changes []kube.Change) []change {
	shown := make([]change, len(changes))
	for i, c := range changes {
		var labels, others []kube.Field
		for _, f := range c.Fields {
			if slices.Contains(chartLabels, f.Path) {
				labels = append(labels, f)
			} else {
				others = append(others, f)
			}
		}
		shown[i] = change{
			owner: c.Owner, object: c.Object.String(), action: c.Action, verified: c.Verified, drift: c.Drift,
			labels: fielddiff.Fields(labels), labelLine: labelLine(labels),
		}
		if len(c.Summary) > 0 {
			shown[i].diff = fielddiff.Notes(c.Summary)
		} else {
			shown[i].diff = cmp.Or(fielddiff.Fields(others), fielddiff.Manifest(c.Manifest))
		}
	}
	return shown
}

func labelLine(labels []kube.Field) prose.Text {
	value := func(raw json.RawMessage) prose.Text {
		if raw == nil {
			return prose.Say("nothing")
		}
		return prose.Code(strings.Trim(string(raw), `"`))
	}
	var parts []prose.Text
	for _, f := range labels {
		name := strings.ReplaceAll(path.Base(f.Path), "~1", "/")
		parts = append(parts, prose.Say("{} from {} to {}", name, value(f.Before), value(f.After)))
	}
	return prose.And(parts)
}

func (d *digest) rankDiffs() {
	var diffs []string
	for _, s := range d.sections {
		for _, e := range s.entries {
			if e.diff != "" {
				diffs = append(diffs, e.diff)
			}
		}
	}
	slices.SortFunc(diffs, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	d.diffs = map[string]int{}
	for rank, diff := range slices.Compact(diffs) {
		d.diffs[diff] = rank
	}
}

// items is a number that no list of the digest, nor all together, exceeds.
func (d *digest) items() int {
	n := len(d.findings) + len(d.deleted) + len(d.secrets) + len(d.owners)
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
