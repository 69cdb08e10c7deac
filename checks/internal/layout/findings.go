package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
)

// perRule is the number of findings of one rule and level on the first screen.
const perRule = 5

var tones = map[result.Level]page.Tone{result.Error: page.Bad, result.Warning: page.Caution, result.Notice: page.Remark}

// A fault is a finding, with the others that say the same of other objects, owners or clusters.
type fault struct {
	result.Finding
	clusters []string
	sites    []site
	// others are the ids of those objects or owners.
	others []string
}

func (f fault) needsFixing() bool { return !f.Old && f.Level != result.Notice }

func faultsOf(r *result.Result) []fault {
	var faults []fault
	taken := map[string]bool{}
	for _, group := range groupAlike(r.Findings, 2, findingReadings) {
		f := fault{Finding: group.items[0], sites: sitesOf(group.items, taken)}
		named := map[string]bool{}
		for j, other := range group.items {
			if !slices.Contains(f.clusters, other.Cluster) {
				f.clusters = append(f.clusters, other.Cluster)
			}
			for _, id := range subjects(other) {
				if j > 0 && !named[id] {
					f.others = append(f.others, id)
				}
				named[id] = true
			}
		}
		faults = append(faults, f)
	}
	return faults
}

// subjects returns the objects that a finding is about, or else its owner.
func subjects(f result.Finding) []string {
	if id := cmp.Or(f.Object, f.Owner); len(f.Objects) == 0 && id != "" {
		return []string{id}
	}
	return f.Objects
}

// findingReadings returns a finding's words without what it is about, and where.
func findingReadings(f result.Finding) []string {
	text := f.PlainMessage() + "\n" + f.PlainHint()
	for _, own := range []string{prose.Objects(subjects(f)).String(), prose.Object(f.Owner).String(), f.File} {
		if own != "" {
			text = strings.ReplaceAll(text, own, "\x00")
		}
	}
	all := readings(text, f.Object, f.Owner)
	for i := range all {
		all[i] = fmt.Sprintln(f.Rule, f.Level, f.Old, f.AcceptedBy, all[i])
	}
	return all
}

// isRemark reports whether a finding has no bearing on the verdict, and says more than the table of versions.
func (w *writer) isRemark(f fault) bool {
	inTable := f.InVersions && f.Level == result.Notice && w.medium == comment && len(w.moves) > 0
	return f.Level != result.Error && !f.Review && !inTable
}

// newFaults shows the first few new findings of each rule that pass a test, and folds the others away.
func (w *writer) newFaults(left *int, wanted func(fault) bool) []page.Block {
	type class struct {
		level result.Level
		rule  string
	}
	current := slices.DeleteFunc(slices.Clone(w.faults), func(f fault) bool { return f.Old || !wanted(f) })
	var blocks []page.Block
	for _, group := range result.Group(current, func(f fault) class { return class{f.Level, f.Rule} }) {
		first := group[0]
		shown := take(left, len(group))
		unfolded := shown
		if w.medium != terminal && shown > perRule+1 {
			unfolded = perRule
		}
		blocks = append(blocks, w.faultBlocks(group[:unfolded])...)
		more := func(n int) prose.Text {
			return prose.Say("{} more {} of the rule {}", n, prose.Words(first.Level)+prose.Pick(n, "", "s"), first.Rule)
		}
		if unfolded < shown {
			blocks = append(blocks, page.Paragraph{Tone: tones[first.Level], Text: prose.Say("Folded below: {}.", more(shown-unfolded))})
			w.folds = append(w.folds, page.Fold{Title: more(shown - unfolded), Blocks: w.faultBlocks(group[unfolded:shown])})
		}
		if cut := len(group) - shown; cut > 0 {
			w.cut.findings += cut
			blocks = append(blocks, page.Paragraph{Tone: tones[first.Level], Text: prose.Say("Left out: {}.", more(cut))})
		}
	}
	return blocks
}

// oldFaults folds away what the base has too.
func (w *writer) oldFaults() []page.Block {
	old := slices.DeleteFunc(slices.Clone(w.faults), func(f fault) bool { return !f.Old })
	shown := take(&w.left.details, len(old))
	w.cut.findings += len(old) - shown
	if shown == 0 {
		return nil
	}
	title := prose.Say("{} that the base branch has too", prose.Count(len(old), "finding"))
	return []page.Block{page.Fold{Title: title, Blocks: w.faultBlocks(old[:shown])}}
}

func (w *writer) faultBlocks(faults []fault) []page.Block {
	groups := make([]page.Block, len(faults))
	for i, f := range faults {
		tone := tones[f.Level]
		if f.Waits() {
			tone = page.Waiting
		}
		f.Message, f.Hint = f.Message.On(f.Cluster), f.Hint.On(f.Cluster)
		head := page.Paragraph{Tone: tone, Label: prose.Words(f.Rule), Link: w.ruleLink(f.Rule), Text: f.Message}
		if w.medium != comment {
			head.Label = prose.Words(f.Level) + " " + head.Label
		}
		if place := w.place(f); len(place) > 0 {
			head.Text = prose.Say("{}: {}", place, f.Message)
		} else {
			head.Label += ":"
		}
		if len(f.others) > 0 {
			head.Text = head.Text.Then("The same goes for {}.", prose.ObjectsUpTo(f.others, w.left.alike).On(f.clusters...))
		}

		if len(f.AcceptedBy) > 0 && w.result.Conclusion() != result.Success {
			head.Text = head.Text.Then("(Accepted by {}.)", prose.List(f.AcceptedBy))
		}
		var blocks []page.Block
		if f.Quote == "" {
			head.Text = head.Text.Then("{}", f.Hint)
			blocks = append(blocks, head)
		} else {
			blocks = append(blocks, head, page.Listing{Language: "text", Text: prose.Clip(f.Quote, w.left.quote)})
			blocks = append(blocks, w.edits(f)...)
			if len(f.Hint) > 0 {
				blocks = append(blocks, page.Paragraph{Label: "Fix:", Text: f.Hint})
			}
		}
		if f.Example != "" {
			blocks = append(blocks, page.Listing{Language: "yaml", Text: f.Example})
		}
		if w.medium == web {
			blocks = append(blocks, w.siteList(f.sites)...)
		}
		groups[i] = page.Group{IDs: anchorsOf(f.sites), Tone: tone, Blocks: blocks}
	}
	return groups
}

// edits shows what the change does to a refused object. A comment has only the start of that.
func (w *writer) edits(f fault) []page.Block {
	const mostLines = 12
	if len(f.Edits) == 0 {
		return nil
	}
	lines := strings.Split(strings.Join(w.result.Diffs.Fields(f.Edits), "\n"), "\n")
	if rest := len(lines) - mostLines; rest > 1 && w.medium == comment {
		lines = append(lines[:mostLines], fmt.Sprintf("  … and %d more lines", rest))
	}
	return []page.Block{page.Listing{Language: "diff", Text: prose.Clip(strings.Join(lines, "\n"), w.left.quote)}}
}

// RuleAnchor returns the anchor of a rule's section on the web page.
func RuleAnchor(rule string) string { return "rule-" + rule }

// ruleLink returns the address of a rule's section, which is on the web page. Without that, there is none.
func (w *writer) ruleLink(rule string) string {
	switch {
	case w.medium == web:
		return "#" + RuleAnchor(rule)
	case w.result.Page != "":
		return w.result.Page + "#" + RuleAnchor(rule)
	default:
		return ""
	}
}

// place says where a finding is, as in "at apps/a.yaml:7 on staging".
func (w *writer) place(f fault) prose.Text {
	var place prose.Text
	switch {
	case f.Rule == result.Unchecked: // its message names the cluster
		return nil
	case f.File != "" && f.Line > 0:
		place = prose.Say("at {}", FileAndLine(w.result.Origin, f.File, f.Line))
	case f.File != "":
		place = prose.Say("in {}", FileAndLine(w.result.Origin, f.File, 0))
	}
	if w.everywhere(f.clusters) {
		return place
	}
	return place.Then("on {}", prose.Names(f.clusters))
}
