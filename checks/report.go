// Package checks judges a plan by preflux's rules, and presents the verdict.
//
// Start with [Evaluate]. Each rule is one file of this package: a pure function
// from the plan's facts to findings. Nothing here reads a file or the network.
package checks

import (
	"io"
	"time"

	"github.com/preflux/preflux/checks/internal/jsonreport"
	"github.com/preflux/preflux/checks/internal/layout"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/checks/internal/webpage"
)

// A Report is a judged plan. It is safe for concurrent use.
type Report struct {
	result result.Result
}

// A Finding is what a rule says about a plan. Its texts are plain, not Markdown.
type Finding struct {
	// Rule is one of [Rules] or of the operator's policies, or "unchecked" for a fault that kept preflux from checking.
	Rule  string
	Level Level
	// Cluster, Owner and Object say what the finding is about. Any may be empty.
	Cluster, Owner, Object string
	// Message says what will happen, and Hint how to mend it.
	Message, Hint string
	// File and Line locate the cause in the repository, where it has a place.
	File string
	Line int
	// Old is set if Flux has the fault today, without the change.
	Old bool
}

// Complete reports whether every required cluster was checked to the end.
func (r *Report) Complete() bool { return r.result.Complete() }

// Empty reports whether the change reaches nothing, so that there is nothing to say.
func (r *Report) Empty() bool { return r.result.Empty() }

// Title gives the verdict as one line of plain text, as in "shop 1.4.2 → 1.5.0
// on production, 1 warning". It is at most 255 bytes long.
func (r *Report) Title() string { return layout.Title(&r.result) }

// Findings lists the findings of all clusters, errors first.
func (r *Report) Findings() []Finding {
	findings := make([]Finding, len(r.result.Findings))
	for i, f := range r.result.Findings {
		findings[i] = Finding{
			Rule: f.Rule, Level: f.Level,
			Cluster: f.Cluster, Owner: f.Owner, Object: f.Object,
			Message: f.PlainMessage(), Hint: f.PlainHint(),
			File: f.File, Line: f.Line, Old: f.Old,
		}
	}
	return findings
}

// Markdown returns the pull request comment, in at most maxBytes bytes if that
// is positive. To fit, it leaves out diffs first, and says what it left out.
func (r *Report) Markdown(maxBytes int) string { return layout.Comment(&r.result, maxBytes) }

// WriteText writes the whole report for a terminal, with or without colour.
func (r *Report) WriteText(w io.Writer, colour bool) error {
	_, err := io.WriteString(w, layout.Text(&r.result, colour))
	return err
}

// WriteHTML writes the whole report as one web page that loads nothing else.
// Serve it with the header that [PagePolicy] gives.
func (r *Report) WriteHTML(w io.Writer) error { return webpage.Write(w, &r.result) }

// PagePolicy returns the Content-Security-Policy header for a page that
// [Report.WriteHTML] wrote, in this version or an earlier one. It allows the
// page's own style and script, and nothing else.
func PagePolicy(page []byte) string { return webpage.Policy(page) }

// WithPage returns a report whose comment links to the address at which its web page is served.
func (r *Report) WithPage(address string) *Report {
	linked := *r
	linked.result.Page = address
	return &linked
}

// An Origin is the pull request or merge group that a report is about.
type Origin = result.Origin

// WithOrigin returns a report whose web page names its origin, and links to that and to its files.
func (r *Report) WithOrigin(origin Origin) *Report {
	placed := *r
	placed.result.Origin = origin
	return &placed
}

// WithTime returns a report whose footer names the base commit, and when the plan was made.
func (r *Report) WithTime(planned time.Time) *Report {
	dated := *r
	dated.result.Time = planned
	return &dated
}

// WithNotice puts plain text at the top of a page that [Report.WriteHTML] wrote, and marks its verdict as an earlier one.
func WithNotice(page []byte, text string) []byte { return webpage.WithNotice(page, text) }

// WriteJSON writes the whole report as JSON. Equal plans give equal bytes.
func (r *Report) WriteJSON(w io.Writer) error { return jsonreport.Write(w, &r.result) }

// Code returns text as a Markdown code span, in which it can mention, link or
// hide nothing. Line breaks and invisible characters are spelt out. It is not
// for table cells, where a pipe needs escaping too.
func Code(text string) string { return prose.Code(text).Markdown() }
