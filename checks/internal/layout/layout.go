// Package layout decides what a report shows, in which order, and what gives
// way when a comment is too long.
package layout

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
)

// A budget says how much of each part of a digest is shown.
type budget struct {
	// diffs is the number of diffs, from the smallest.
	diffs int
	// details is the number of changes, owners and findings in folds, all together.
	details int
	// warnings is the number of warnings and notices outside folds.
	warnings int
	// essentials is the number of errors, of deletions, of Secrets and of clusters, each.
	essentials int
	// alike is the number of objects that are named under a diff which they share.
	alike int
	// quote is the number of bytes of each quotation.
	quote int
}

var unlimited = budget{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}

// Text lays the whole result out for a terminal.
func Text(r *result.Result, colour bool) string {
	return page.Terminal(digestOf(r).page(unlimited, false), colour)
}

// Comment lays a result out as Markdown, in at most maxBytes bytes if that is positive.
func Comment(r *result.Result, maxBytes int) string {
	d, b := digestOf(r), unlimited
	b.alike = 30
	write := func() string { return page.Markdown(d.page(b, true)) }
	comment := write()
	if maxBytes <= 0 || len(comment) <= maxBytes {
		return comment
	}

	// Each part in turn gives up as little as will do, or else all that it may.
	b.quote = 2000
	items := d.items()
	for _, part := range []struct {
		amount      *int
		least, most int
	}{
		{&b.diffs, 0, len(d.diffs)},
		{&b.details, 0, items},
		{&b.warnings, 10, items},
		{&b.quote, 300, b.quote},
		{&b.essentials, 10, items},
		{&b.warnings, 0, 10},
		{&b.essentials, 0, 10},
	} {
		fitsWith := func(amount int) bool {
			*part.amount = amount
			return len(write()) <= maxBytes
		}
		if fitsWith(part.least) {
			// The search ends just after an amount that it has seen to fit.
			more := sort.Search(part.most-part.least, func(i int) bool { return !fitsWith(part.least + i + 1) })
			*part.amount = part.least + more
			return write()
		}
	}
	if verdict := page.Markdown([]page.Block{d.heading()}); len(verdict) <= maxBytes {
		return verdict
	}
	return prose.Clip("preflux: "+string(d.verdict()), maxBytes)
}

// A writer makes one page from a digest, and keeps count of what it leaves out.
type writer struct {
	*digest
	left budget
	// comment is set for GitHub, and not for a terminal.
	comment bool
	cut     struct{ diffs, changes, findings, others int }
}

func (d *digest) page(b budget, comment bool) []page.Block {
	w := &writer{digest: d, left: b, comment: comment}
	blocks := slices.Concat(
		[]page.Block{d.heading()},
		w.counts(),
		w.findingsInView(),
		w.deletions(),
		w.secretCodes(),
		w.stages(),
		w.changes(),
		w.findingsFolded(),
		w.outcomes(),
	)
	return slices.Concat(blocks, w.cutNote(), w.footer())
}

// take spends up to n of what is left of a budget, and returns how much that was.
func take(left *int, n int) int {
	n = min(n, *left)
	*left -= n
	return n
}

func (w *writer) cutNote() []page.Block {
	var parts []prose.Text
	for _, part := range []struct {
		n    int
		noun prose.Words
	}{{w.cut.diffs, "diff"}, {w.cut.changes, "object name"}, {w.cut.findings, "finding"}, {w.cut.others, "other line"}} {
		if part.n > 0 {
			parts = append(parts, prose.Say(prose.Count(part.n, part.noun)))
		}
	}
	if len(parts) == 0 {
		return nil
	}
	plan := w.result.Plan
	command := "preflux plan"
	if plan.Audit {
		command = "preflux audit"
	} else if plan.Branch != "" {
		command += " --base origin/" + plan.Branch
	}
	if plan.Head != "" {
		command += " --head " + short(plan.Head)
	}
	return []page.Block{page.Paragraph{
		Label: "Shortened.",
		Text:  prose.Say("This leaves out {}; the counts are complete. To see everything, run {} in a clone.", prose.And(parts), command),
	}}
}

func (w *writer) footer() []page.Block {
	plan := w.result.Plan
	var text prose.Text
	if plan.Branch != "" || plan.Head != "" {
		text = prose.Say("The working tree")
		if plan.Head != "" {
			text = prose.Code(short(plan.Head))
		}
		if into := cmp.Or(plan.Branch, short(plan.Base)); plan.Audit {
			text = prose.Say("{} audited", text)
		} else if into != "" {
			text = prose.Say("{} merged into {}", text, into)
		}
		if plan.Took > 0 {
			text = prose.Say("{}, checked in {}", text, seconds(plan.Took))
		}
		text = prose.Say("{}.", text)
	}
	if w.comment && !plan.Audit {
		text = text.Then("Comment `/recheck` to run again.")
	}
	if len(text) == 0 {
		return nil
	}
	return []page.Block{page.Footnote(text)}
}

func short(commit string) string { return commit[:min(7, len(commit))] }

func seconds(d time.Duration) prose.Words {
	return prose.Words(strconv.FormatFloat(max(d.Seconds(), 0.1), 'f', 1, 64)) + " s"
}
