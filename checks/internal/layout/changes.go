package layout

import (
	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// inView is the length up to which an essential list is shown unfolded.
const inView = 10

var verbs = map[kube.Action]prose.Words{
	kube.Create: "Create", kube.Update: "Update", kube.Recreate: "Recreate", kube.Delete: "Delete", kube.Adopt: "Adopt",
}

// deletions stand apart from the other changes, since they outlast them in a short comment.
func (w *writer) deletions() []page.Block {
	if len(w.deleted) == 0 {
		return nil
	}
	shown := min(len(w.deleted), w.left.essentials)
	var list page.List
	for _, c := range w.deleted[:shown] {
		list = append(list, prose.Say("{} of {}", w.objectLine(c), prose.Object(c.item.owner)))
	}
	if rest := w.deleted[shown:]; len(rest) > 0 {
		w.cut.changes += len(rest)
		list = append(list, prose.Say("Not listed: {}", byKind(rest)))
	}
	return []page.Block{page.Fold{
		Title:  prose.Say("Deletes {}", prose.Count(len(w.deleted), "object")),
		Open:   len(list) <= inView,
		Blocks: []page.Block{list},
	}}
}

func (w *writer) objectLine(c shared[change]) prose.Text {
	line := prose.Say("{}{}", prose.Object(c.item.object), w.where(c.clusters))
	switch {
	case c.item.action == kube.Delete:
	case c.item.verified == "schema":
		line = line.Then("(checked against its schema only)")
	case c.item.verified == "none":
		line = line.Then("(unverified)")
	}
	return line
}

func (w *writer) changes() []page.Block {
	var folds []page.Block
	for _, s := range w.sections {
		opened := take(&w.left.details, 1) == 1
		shown := take(&w.left.details, len(s.entries))
		left := 0
		for _, e := range s.entries[shown:] {
			left += len(e.changes)
			if e.diff != "" {
				w.cut.diffs++
			}
		}
		w.cut.changes += left
		if !opened {
			w.cut.others += len(s.notes)
			continue
		}

		var blocks []page.Block
		for _, note := range s.notes {
			blocks = append(blocks, page.Paragraph{Text: note})
		}
		for _, e := range s.entries[:shown] {
			blocks = w.appendEntry(blocks, e)
		}
		if left > 0 {
			blocks = appendItem(blocks, prose.Say("And {} more", left))
		}
		folds = append(folds, page.Fold{Title: s.title, Blocks: blocks})
	}
	return folds
}

func (w *writer) appendEntry(blocks []page.Block, e entry) []page.Block {
	first := e.changes[0]
	line := w.objectLine(first)
	if len(e.changes) > 1 {
		named := min(len(e.changes), w.left.alike)
		names := make([]prose.Text, named)
		for i, c := range e.changes[:named] {
			names[i] = w.objectLine(c)
		}
		if rest := len(e.changes) - named; rest > 0 {
			w.cut.changes += rest
			names = append(names, prose.Say("{} more", rest))
		}
		line = prose.Say("{} objects alike: {}", len(e.changes), prose.And(names))
	}
	verb := verbs[first.item.action]
	if e.diff != "" && w.diffs[e.diff] < w.left.diffs {
		return append(blocks, page.Paragraph{Label: verb, Text: line}, page.Listing{Language: "diff", Text: e.diff})
	}
	if e.diff != "" {
		w.cut.diffs++
		line = line.Then("(diff left out)")
	}
	return appendItem(blocks, prose.Say("{} {}", verb, line))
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

func (w *writer) secretCodes() []page.Block {
	if len(w.secrets) == 0 {
		return nil
	}
	table := page.Table{Columns: []page.Column{{Title: "Secret"}, {Title: "Exit code", Numbers: true}, {Title: "Reason"}}}
	shown := min(len(w.secrets), w.left.essentials)
	for _, s := range w.secrets[:shown] {
		name := prose.Say("{}{}", s.item.Namespace+"/"+s.item.Name, w.where(s.clusters))
		table.Rows = append(table.Rows, []prose.Text{name, prose.Say("{}", s.item.ExitCode), prose.Foreign(s.item.Reason)})
	}
	byCode := func(s shared[kube.Secret]) int { return s.item.ExitCode }
	for _, rest := range result.Group(w.secrets[shown:], byCode) {
		w.cut.changes += len(rest)
		table.Rows = append(table.Rows, []prose.Text{prose.Say("{} more", len(rest)), prose.Say("{}", byCode(rest[0])), nil})
	}
	if len(table.Rows) <= inView {
		return []page.Block{table}
	}
	var tally []prose.Text
	for _, group := range result.Group(w.secrets, byCode) {
		tally = append(tally, prose.Say("{} with exit code {}", len(group), byCode(group[0])))
	}
	return []page.Block{page.Fold{Title: prose.Say("Secrets: {}", prose.And(tally)), Blocks: []page.Block{table}}}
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
	return []page.Block{page.Fold{Title: prose.Say("Owners that are not applied"), Blocks: []page.Block{list}}}
}
