package layout

import (
	"strconv"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
)

// perRule is the number of findings of one rule and level that a comment shows unfolded.
const perRule = 5

var tones = map[result.Level]page.Tone{result.Error: page.Bad, result.Warning: page.Caution, result.Notice: page.Remark}

// stale reports whether a finding is no news: the base has it, and it does not hold the change up.
func stale(f result.Finding) bool { return f.Old && !f.Blocks }

// findingsInView shows the first few findings of each rule, and folds the others after them.
func (w *writer) findingsInView() []page.Block {
	type class struct {
		level result.Level
		rule  string
	}
	var current []shared[result.Finding]
	for _, f := range w.findings {
		if !stale(f.item) {
			current = append(current, f)
		}
	}
	var blocks []page.Block
	errorsLeft := w.left.essentials
	for _, group := range result.Group(current, func(f shared[result.Finding]) class { return class{f.item.Level, f.item.Rule} }) {
		first, left := group[0].item, &w.left.warnings
		if first.Level == result.Error {
			left = &errorsLeft
		}
		shown := take(left, len(group))
		unfolded := shown
		if w.comment && shown > perRule+1 {
			unfolded = perRule
		}
		blocks = append(blocks, w.findingBlocks(group[:unfolded])...)
		more := func(n int) prose.Text {
			return prose.Say("{} more {} of the rule {}", n, prose.Words(first.Level)+prose.Pick(n, "", "s"), first.Rule)
		}
		if unfolded < shown {
			blocks = append(blocks, page.Fold{Title: more(shown - unfolded), Blocks: w.findingBlocks(group[unfolded:shown])})
		}
		if cut := len(group) - shown; cut > 0 {
			w.cut.findings += cut
			blocks = append(blocks, page.Paragraph{Tone: tones[first.Level], Text: prose.Say("Left out: {}.", more(cut))})
		}
	}
	return blocks
}

// findingsFolded shows what the base has too.
func (w *writer) findingsFolded() []page.Block {
	var old []shared[result.Finding]
	for _, f := range w.findings {
		if stale(f.item) {
			old = append(old, f)
		}
	}
	shown := take(&w.left.details, len(old))
	w.cut.findings += len(old) - shown
	if shown == 0 {
		return nil
	}
	title := prose.Say("{} that the base branch has too", prose.Count(len(old), "finding"))
	return []page.Block{page.Fold{Title: title, Blocks: w.findingBlocks(old[:shown])}}
}

func (w *writer) findingBlocks(findings []shared[result.Finding]) []page.Block {
	var blocks []page.Block
	for _, s := range findings {
		f := s.item
		head := page.Paragraph{Tone: tones[f.Level], Label: prose.Words(f.Rule), Text: f.Message}
		if !w.comment {
			head.Label = prose.Words(f.Level) + " " + head.Label
		}
		if place := w.place(s); len(place) > 0 {
			head.Text = prose.Say("{}: {}", place, f.Message)
		} else {
			head.Label += ":"
		}

		if f.Quote == "" {
			head.Text = head.Text.Then("{}", f.Hint)
			blocks = append(blocks, head)
		} else {
			blocks = append(blocks, head, page.Listing{Language: "text", Text: prose.Clip(f.Quote, w.left.quote)})
			if len(f.Hint) > 0 {
				blocks = append(blocks, page.Paragraph{Label: "Fix:", Text: f.Hint})
			}
		}
		if f.Example != "" {
			blocks = append(blocks, page.Listing{Language: "yaml", Text: f.Example})
		}
	}
	return blocks
}

// place says where a finding is, as in "at apps/a.yaml:7 on staging".
func (w *writer) place(s shared[result.Finding]) prose.Text {
	var place prose.Text
	switch f := s.item; {
	case f.Rule == result.Unchecked: // its message names the cluster
		return nil
	case f.File != "" && f.Line > 0:
		place = prose.Say("at {}", f.File+":"+strconv.Itoa(f.Line))
	case f.File != "":
		place = prose.Say("in {}", f.File)
	}
	if w.everywhere(s.clusters) {
		return place
	}
	return place.Then("on {}", prose.Names(s.clusters))
}
