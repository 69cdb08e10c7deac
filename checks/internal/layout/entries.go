package layout

import (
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

// A change is a [kube.Change] as it is shown.
type change struct {
	owner, object, remote string
	action                kube.Action
	verified              string
	drift, restarts       bool
	// edited is set for a creation that is shown by how it differs from the base.
	edited bool
	// diffs has a diff for each field, or one for the manifest.
	diffs []string
	// labels are the chart and version labels that change. They are not among diffs.
	labels []kube.Field
}

// chartLabels change on every object of a chart when its version does. On a
// pod template they are left in the diff, since there they restart the pods.
var chartLabels = []string{
	"/metadata/labels/helm.sh~1chart",
	"/metadata/labels/app.kubernetes.io~1version",
	"/metadata/labels/chart",
}

func (d *digest) changesOf(changes []kube.Change) []change {
	shown := make([]change, len(changes))
	for i, c := range changes {
		edited := len(c.Edits) > 0
		if edited {
			c.Fields, c.Edits, c.Manifest = c.Edits, nil, nil
		}
		var labels, others []kube.Field
		for _, f := range c.Fields {
			if slices.Contains(chartLabels, f.Path) {
				labels = append(labels, f)
			} else {
				others = append(others, f)
			}
		}
		c.Fields = others
		shown[i] = change{
			owner: c.Owner, object: c.Object.String(), action: c.Action, verified: c.Verified, drift: c.Drift, restarts: c.Restarts,
			remote: c.Remote, edited: edited, diffs: d.result.Diffs.Change(c), labels: labels,
		}
	}
	return shown
}

// An entry is something that happens to each of some objects, told once.
type entry struct {
	changes []*shared[change]
	diff    string
	// legend explains the placeholders in diff.
	legend prose.Text
	// labels, if set, tells of chart labels. Such an entry has no diff, and names no object.
	labels prose.Text
}

// workloadKinds are the kinds that decide what runs. A reviewer wants their changes ahead of all others.
var workloadKinds = []string{"Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "Pod", "HelmRelease"}

func (e entry) isWorkload() bool {
	return len(e.labels) == 0 && slices.ContainsFunc(e.changes, func(c *shared[change]) bool {
		kind, _, _ := strings.Cut(c.item.object, "/")
		return slices.Contains(workloadKinds, kind)
	})
}

// A part is a piece of one change's diff.
type part struct {
	of   *shared[change]
	diff string
}

// widespread is the least number of objects from whose diffs a common field is taken out.
const widespread = 3

// entriesOf tells changes so that nothing is said twice: first the chart labels,
// then each field that many objects have in common, and then the rest of each object.
func entriesOf(changes []shared[change]) []entry {
	all := pointers(changes)
	entries, fields := takeLabels(all)
	common, taken := takeCommon(fields)
	entries = append(entries, common...)

	told := map[*shared[change]]bool{}
	for _, e := range entries {
		for _, c := range e.changes {
			told[c] = c.item.action == kube.Update || e.diff != ""
		}
	}
	own := map[*shared[change]][]string{}
	for _, p := range fields {
		if !taken[p] {
			own[p.of] = append(own[p.of], p.diff)
		}
	}
	var rests []part
	for _, c := range all {
		if len(own[c]) > 0 || !told[c] {
			rests = append(rests, part{c, strings.Join(own[c], "\n")})
		}
	}
	for _, group := range groupParts(rests) {
		entries = append(entries, entryOf([]alike[part]{group}))
	}
	return entries
}

// takeLabels returns an entry for the chart labels that change alike on
// several objects, and the diff of every other field.
func takeLabels(changes []*shared[change]) (entries []entry, fields []part) {
	taken := map[*shared[change]]bool{}
	for _, group := range result.Group(changes, func(c *shared[change]) string { return labelLine(c.item.labels).String() }) {
		if labels := group[0].item.labels; len(labels) > 0 && len(group) > 1 {
			entries = append(entries, entry{changes: group, labels: labelLine(labels)})
			for _, c := range group {
				taken[c] = true
			}
		}
	}
	for _, c := range changes {
		diffs := c.item.diffs
		if !taken[c] {
			for _, label := range slices.Backward(c.item.labels) {
				diffs = append([]string{fielddiff.Field(label)}, diffs...)
			}
		}
		for _, diff := range diffs {
			fields = append(fields, part{c, diff})
		}
	}
	return entries, fields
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

// takeCommon returns an entry for each set of objects that have fields in common, and those fields.
func takeCommon(fields []part) (entries []entry, taken map[part]bool) {
	taken = map[part]bool{}
	var common []alike[part]
	for _, group := range groupParts(fields) {
		// Masking can make two fields of one object read the same, and then both must show.
		if len(group.items) >= widespread && len(slices.Compact(holdersOf(group))) == len(group.items) {
			common = append(common, group)
			for _, p := range group.items {
				taken[p] = true
			}
		}
	}
	for _, groups := range result.Group(common, func(group alike[part]) string { return fmt.Sprint(holdersOf(group)) }) {
		entries = append(entries, entryOf(groups))
	}
	return entries, taken
}

// worthAPlaceholder is the least number of diffs that are told as one with a placeholder. Fewer are read faster as they are.
const worthAPlaceholder = 4

// groupParts groups the parts that read the same and have the same action.
func groupParts(parts []part) []alike[part] {
	type class struct {
		action kube.Action
		owner  string
	}
	classOf := func(p part) class {
		if p.diff == "" { // Without a diff, objects have no more in common than their owner.
			return class{p.of.item.action, p.of.item.owner}
		}
		return class{action: p.of.item.action}
	}
	var groups []alike[part]
	for _, same := range result.Group(parts, classOf) {
		groups = append(groups, groupAlike(same, worthAPlaceholder, func(p part) []string { return readings(p.diff, p.of.item.object, p.of.item.owner) })...)
	}
	return groups
}

func holdersOf(group alike[part]) []*shared[change] {
	changes := make([]*shared[change], len(group.items))
	for i, p := range group.items {
		changes[i] = p.of
	}
	return changes
}

// entryOf joins groups of the same objects.
func entryOf(groups []alike[part]) entry {
	var common, first []string
	for _, group := range groups {
		common, first = append(common, group.reading), append(first, group.items[0].diff)
	}
	e := entry{changes: holdersOf(groups[0]), diff: strings.Join(common, "\n")}
	if len(e.changes) == 1 {
		e.diff = strings.Join(first, "\n")
	}
	e.legend = legend(e.diff, strings.Join(first, "\n"))
	return e
}
