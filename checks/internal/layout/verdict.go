package layout

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// longestTitle is what GitHub is known to take for a check's title.
const longestTitle = 255

// Title gives the verdict as a line of plain text.
func Title(r *result.Result) string {
	return prose.Clip(digestOf(r).headline().String(), longestTitle)
}

// verdicts holds how each conclusion is marked, and the least that a comment can say of it.
var verdicts = map[result.Conclusion]struct {
	tone  page.Tone
	words string
}{
	result.Success:        {page.Good, "passed"},
	result.ActionRequired: {page.Waiting, "needs a person"},
	result.Failure:        {page.Bad, "failed"},
}

func (d *digest) heading() page.Heading {
	return page.Heading{Tone: verdicts[d.result.Conclusion()].tone, Text: prose.Say("preflux: {}", d.headline())}
}

// headline is the summary, after what the check waits for, or before who has accepted it.
func (d *digest) headline() prose.Text {
	switch conclusion, people := d.result.Conclusion(), d.acceptedBy(); {
	case conclusion == result.ActionRequired:
		return prose.Say("needs a person for {}: {}", d.awaited(), d.summary())
	case conclusion == result.Success && len(people) > 0:
		return prose.Say("{}, accepted by {}", d.summary(), prose.List(people))
	default:
		return d.summary()
	}
}

// summary sums a result up, as in "shop 1.4.2 → 1.5.0 on production, 1 warning".
func (d *digest) summary() prose.Text {
	var checked, unchecked []string
	var changes, held int
	for _, c := range d.result.Plan.Clusters {
		if c.Err != "" {
			unchecked = append(unchecked, c.Name)
			continue
		}
		checked = append(checked, c.Name)
		for _, change := range c.Changes {
			if d.counted(change) {
				changes++
			}
		}
		for _, change := range c.Held {
			if d.counted(change) {
				held++
			}
		}
	}
	var errors, warnings, cautions int
	for _, f := range d.faults {
		switch {
		case f.Rule == result.Unchecked || f.Old:
		case f.Level == result.Error:
			errors++
		case f.Level == result.Warning:
			warnings++
		case f.Rule == result.Caution && !f.InVersions:
			cautions++
		}
	}

	var parts []prose.Text
	add := func(wanted bool, format prose.Words, args ...any) {
		if wanted {
			parts = append(parts, prose.Say(format, args...))
		}
	}
	add(len(unchecked) > 0, "could not check {}", clusterNames(unchecked))
	add(len(d.result.Plan.Clusters) == 0 && !d.result.Complete(), "could not check")
	var where prose.Text
	if len(checked) > 0 {
		where = prose.Say(" on {}", clusterNames(checked))
	}
	switch bump := d.bumpTitle(); {
	case len(bump) > 0 && !d.result.Plan.Audit:
		add(true, "{}{}", bump, where)
	case changes > 0:
		add(true, "{}{}", prose.Count(changes, "change"), where)
	case held > 0:
		add(true, "{} held back{}", prose.Count(held, "change"), where)
	case errors > 0: // An owner that does not build has changes that nobody knows.
		add(true, "{}{}", prose.Count(errors, "error"), where)
		errors = 0
	case !d.allVerified():
		add(len(checked) > 0, "unverified changes{}", where)
	case slices.ContainsFunc(d.faults, func(f fault) bool { return f.Review }):
		add(len(checked) > 0, "no changes yet{}", where)
	default:
		add(len(checked) > 0 || len(parts) == 0, "no changes{}", where)
	}
	add(errors > 0, prose.Count(errors, "error"))
	add(warnings > 0, prose.Count(warnings, "warning"))
	add(cautions > 0, prose.Count(cautions, "caution"))
	add(len(d.deleted) > 0, prose.Count(len(d.deleted), "deletion"))
	return prose.Join(parts, ", ")
}

// counted reports whether a change is in the verdict's counts. Drift is not a
// pull request's doing, but it is what an audit looks for.
func (d *digest) counted(c kube.Change) bool { return !c.Drift || d.result.Plan.Audit }

func clusterNames(names []string) prose.Text {
	if len(names) > 3 {
		return prose.Say(prose.Count(len(names), "cluster"))
	}
	return prose.Names(names)
}

// counts has a row for each cluster. Those with equal counts share one.
func (w *writer) counts() []page.Block {
	clusters := w.result.Plan.Clusters
	if w.result.Empty() {
		return []page.Block{page.Paragraph{Text: prose.Say("This change reaches no Kustomization or HelmRelease.")}}
	}
	if !slices.ContainsFunc(clusters, wasChecked) {
		return nil
	}
	table := page.Table{Columns: []page.Column{{Title: "Cluster"}}}
	for _, title := range []prose.Words{"Create", "Update", "Recreate", "Delete", "Adopt", "Unchanged"} {
		table.Columns = append(table.Columns, page.Column{Title: title, Numbers: true})
	}
	groups := result.Group(clusters, w.tallyOf)
	shown := min(len(groups), max(w.left.essentials, 1))
	w.cut.others += len(groups) - shown
	for _, group := range groups[:shown] {
		names := make([]string, len(group))
		for i, c := range group {
			names[i] = c.Name
		}
		n, row := w.tallyOf(group[0]), []prose.Text{prose.Names(names)}
		if len(group) > 1 {
			row[0] = prose.Say("{}, each", row[0])
		}
		if n.unfinished {
			row[0] = row[0].Then("(unfinished)")
		}
		for _, count := range []int{n.Create, n.Update, n.Recreate, n.Delete, n.Adopt, n.unchanged} {
			if n.checked {
				row = append(row, prose.Say("{}", count))
			} else {
				row = append(row, prose.Say("?"))
			}
		}
		table.Rows = append(table.Rows, row)
	}
	return []page.Block{table}
}

// A tally is all that the table of counts says of a cluster.
type tally struct {
	result.Counts
	unchanged           int
	checked, unfinished bool
}

func (d *digest) tallyOf(c kube.ClusterPlan) tally {
	n := tally{unchanged: c.Unchanged, checked: wasChecked(c), unfinished: c.Err != ""}
	for _, change := range c.Changes {
		if d.counted(change) {
			n.Add(change.Action)
		}
	}
	return n
}

// wasChecked reports whether anything is known of a cluster.
func wasChecked(c kube.ClusterPlan) bool { return c.Err == "" || len(c.Changes)+c.Unchanged > 0 }
