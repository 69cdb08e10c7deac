package layout

import (
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

var verbs = map[kube.Action]prose.Words{
	kube.Create: "Create", kube.Update: "Update", kube.Recreate: "Recreate", kube.Delete: "Delete", kube.Adopt: "Adopt",
}

// objectList names at most so many objects, with the clusters of those that are not on all.
func (w *writer) objectList(changes []*shared[change], most int) prose.Text {
	where := func(c *shared[change]) string { return c.item.remote + "\x00" + strings.Join(c.clusters, "\x00") }
	var lists []prose.Text
	for _, group := range result.Group(changes, where) {
		ids := make([]string, len(group))
		for i, c := range group {
			ids[i] = c.item.object
		}
		list := prose.ObjectsUpTo(ids, most).On(group[0].clusters...)
		if remote := group[0].item.remote; remote != "" {
			list = list.Then("on the remote cluster {}", remote)
		}
		lists = append(lists, prose.Say("{}{}", list, w.where(group[0].clusters)))
	}
	return prose.Join(lists, ", ")
}

// chooseEntries spends the budget on the entries of workloads, and then on the others. A section costs as much as an entry.
func (w *writer) chooseEntries() (opened []bool, shown map[*entry]bool) {
	opened, shown = make([]bool, len(w.sections)), map[*entry]bool{}
	for _, workloads := range []bool{true, false} {
		for i, s := range w.sections {
			if !opened[i] && (!workloads || slices.ContainsFunc(s.entries, entry.isWorkload)) {
				opened[i] = take(&w.left.details, 1) == 1
			}
			for j, e := range s.entries {
				if e.isWorkload() == workloads {
					shown[&s.entries[j]] = take(&w.left.details, 1) == 1
				}
			}
		}
	}
	return opened, shown
}

func (w *writer) changes() []page.Block {
	var folds []page.Block
	opened, shown := w.chooseEntries()
	for i, s := range w.sections {
		var blocks []page.Block
		for _, note := range s.notes {
			blocks = append(blocks, page.Paragraph{Text: note})
		}
		left := 0
		for j, e := range s.entries {
			if shown[&s.entries[j]] {
				blocks = w.appendEntry(blocks, e)
			} else if left += len(e.changes); e.diff != "" {
				w.cut.diffs++
			}
		}
		if w.cut.changes += left; !opened[i] {
			w.cut.others += len(s.notes)
			continue
		}
		if left > 0 {
			blocks = appendItem(blocks, prose.Say("And {} more", left))
		}
		folds = append(folds, page.Fold{Title: s.title, Blocks: blocks})
	}
	return folds
}

func (w *writer) appendEntry(blocks []page.Block, e entry) []page.Block {
	if len(e.labels) > 0 {
		return append(blocks, page.Paragraph{Text: prose.Say("Labels change on {}: {}.", prose.Count(len(e.changes), "object"), e.labels)})
	}
	line := w.objectList(e.changes, w.left.alike)
	if n := len(e.changes); n > w.left.alike {
		w.cut.changes += n - w.left.alike + 1
	}
	if n := len(e.changes); n > 2 && e.diff != "" {
		line = prose.Say("{} objects alike: {}", n, line)
	}
	if e.changes[0].item.edited && e.diff != "" {
		line = line.Then("({})", Edited)
	}
	line = line.Then("{}", verification(e.changes))
	verb := verbs[e.changes[0].item.action]
	if e.diff != "" && w.diffs[e.diff] < w.left.diffs {
		if len(e.legend) > 0 {
			line = prose.Say("{}, where {}", line, e.legend)
		}
		return append(blocks, page.Paragraph{Label: verb, Text: line}, page.Listing{Language: "diff", Text: e.diff})
	}
	if e.diff != "" {
		w.cut.diffs++
		line = line.Then("(diff left out)")
	}
	return appendItem(blocks, prose.Say("{} {}", verb, line))
}

// verification tells of the changes that the API server has not dry-run.
func verification(changes []*shared[change]) prose.Text {
	var text prose.Text
	for _, group := range result.Group(changes, func(c *shared[change]) string { return c.item.verified }) {
		switch caveat := Caveat(group[0].item.action, group[0].item.verified); {
		case caveat == "":
		case len(group) == len(changes):
			text = text.Then("({})", caveat)
		default:
			text = text.Then("({} of them {})", len(group), caveat)
		}
	}
	return text
}

// Edited marks a new object whose diff is not the whole of it.
const Edited prose.Words = "compared with the base branch"

// Caveat says what was done in place of a dry run, if there was none.
func Caveat(action kube.Action, verified string) prose.Words {
	if action == kube.Delete {
		return ""
	}
	return map[string]prose.Words{"schema": "checked against the schema only", "none": "unverified"}[verified]
}

// appendItem adds to the list that ends blocks, or starts one.
func appendItem(blocks []page.Block, item prose.Text) []page.Block {
	if last := len(blocks) - 1; last >= 0 {
		if list, ok := blocks[last].(page.List); ok {
			blocks[last] = append(list, item)
			return blocks
		}
	}
	return append(blocks, page.List{item})
}

// stages shows the order of a bootstrap.
func (w *writer) stages() []page.Block {
	var folds []page.Block
	for _, c := range w.result.Plan.Clusters {
		shown := take(&w.left.details, len(c.Stages))
		w.cut.others += len(c.Stages) - shown
		var list page.List
		for i, stage := range c.Stages[:shown] {
			owners := make([]prose.Text, len(stage))
			for j, id := range stage {
				owners[j] = prose.Object(id)
			}
			list = append(list, prose.Say("Stage {}: {}", i+1, prose.Join(owners, ", ")))
		}
		if len(list) > 0 {
			title := prose.Say("Order of the bootstrap{}", w.where([]string{c.Name}))
			folds = append(folds, page.Fold{Title: title, Open: true, Blocks: []page.Block{list}})
		}
	}
	return folds
}

// outcomes lists the owners that are reached and not simply applied.
func (w *writer) outcomes() []page.Block {
	var list page.List
	for _, o := range w.owners {
		switch {
		case o.item.Outcome == kube.Applied:
		case take(&w.left.details, 1) == 0:
			w.cut.others++
		default:
			list = append(list, prose.Say("{}{}: {}", prose.Object(o.item.ID), w.where(o.clusters), prose.Name(string(o.item.Outcome))))
		}
	}
	if len(list) == 0 {
		return nil
	}
	return []page.Block{page.Fold{Title: prose.Say("Kustomizations and HelmReleases that are not applied"), Blocks: []page.Block{list}}}
}
