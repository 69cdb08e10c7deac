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
	"github.com/preflux/preflux/docs"
	"github.com/preflux/preflux/kube"
)

// A budget says how much of each part of a digest is shown.
type budget struct {
	// diffs is the number of diffs, by their rank.
	diffs int
	// details is the number of changes, owners and findings in folds, all together.
	details int
	// warnings is the number of warnings and notices outside folds.
	warnings int
	// essentials is the number of errors, of findings that need a person, of versions, of deletions, of Secrets and of clusters, each.
	essentials int
	// alike is the number of objects that are named with a diff or a finding which they share.
	alike int
	// quote is the number of bytes of each quotation.
	quote int
}

var unlimited = budget{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}

// A medium is where a page is read.
type medium int

const (
	comment medium = iota
	terminal
	web
)

// inView is the length up to which a list or a table is on the first screen.
const inView = 10

// Text lays the whole result out for a terminal.
func Text(r *result.Result, colour bool) string {
	return page.Terminal(digestOf(r).withSections().page(unlimited, terminal), colour)
}

// Overview lays out all of a result but its changes, which a web page shows object by object.
func Overview(r *result.Result) []page.Block { return digestOf(r).page(unlimited, web) }

// Comment lays a result out as Markdown, in at most maxBytes bytes if that is positive.
func Comment(r *result.Result, maxBytes int) string {
	d, b := digestOf(r).withSections(), unlimited
	b.alike = 40
	write := func() string { return page.Markdown(d.page(b, comment)) }
	if whole := write(); maxBytes <= 0 || len(whole) <= maxBytes {
		return whole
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
	return prose.Clip("preflux: "+verdicts[r.Conclusion()].words, maxBytes)
}

// A writer makes one page from a digest, and keeps count of what it leaves out.
type writer struct {
	*digest
	left   budget
	medium medium
	// folds holds what the first screen has no room for.
	folds []page.Block
	cut   struct{ diffs, changes, findings, others int }
}

// page starts with the first screen, which has no fold: whether the change can
// be merged, which versions move, what restarts, and what is deleted or risky.
func (d *digest) page(b budget, m medium) []page.Block {
	w := &writer{digest: d, left: b, medium: m}
	errorsLeft, reviewsLeft := b.essentials, b.essentials
	firstScreen := slices.Concat(
		[]page.Block{d.heading()},
		w.newFaults(&errorsLeft, func(f fault) bool { return f.Level == result.Error }),
		w.newFaults(&reviewsLeft, func(f fault) bool { return f.Review }),
		w.nextStep(),
		w.versionTable(),
		w.impact(),
		w.counts(),
		w.coverage(),
		w.unapplied(),
		w.newFaults(&w.left.warnings, w.isRemark),
		w.secretCodes(),
	)
	details := slices.Concat(w.stages(), w.changes(), w.oldFaults(), w.outcomes())
	return slices.Concat(firstScreen, w.folds, details, w.cutNote(), w.footer())
}

// inView returns the number of rows that a table may have on the first screen. A terminal has no folds.
func (w *writer) inView() int {
	if w.medium == terminal {
		return math.MaxInt
	}
	return inView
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
	text := prose.Say("This comment leaves out {}. The counts are complete.", prose.And(parts))
	if address := w.result.Page; address != "" {
		text = text.Then("The {} has everything.", prose.Link("full report", address))
	} else {
		text = text.Then("To see everything, run {} in a clone.", command(w.result.Plan))
	}
	return []page.Block{page.Paragraph{Label: "Shortened.", Text: text}}
}

// command returns the command that makes a plan again.
func command(plan kube.Plan) string {
	command := "preflux plan"
	if plan.Audit {
		command = "preflux audit"
	} else if plan.Branch != "" {
		command += " --base origin/" + plan.Branch
	}
	if plan.Head != "" {
		command += " --head " + short(plan.Head)
	}
	return command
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
			text = prose.Say("{} as if merged into {}", text, into)
		}
		dated := !w.result.Time.IsZero()
		if dated && plan.Branch != "" && plan.Base != "" {
			text = prose.Say("{} at {}", text, short(plan.Base))
		}
		if plan.Took > 0 {
			text = prose.Say("{}, checked in {}", text, seconds(plan.Took))
		}
		if dated {
			text = prose.Say("{} on {}", text, date(w.result.Time))
		}
		text = prose.Say("{}.", text)
	}
	if address := w.result.Page; w.medium == comment && address != "" {
		text = text.Then("{}.", prose.Link("Full report", address))
	}
	// Only the reader of a terminal has the program. Each finding has its fix in place.
	if i := slices.IndexFunc(w.faults, fault.needsFixing); i >= 0 && docs.Rule(w.faults[i].Rule) != "" && w.medium == terminal {
		text = text.Then("Run {} for an example and its fix.", "preflux explain "+w.faults[i].Rule)
	}
	if w.medium == comment && !plan.Audit {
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
