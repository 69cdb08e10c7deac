// Package page writes a document of a few kinds of blocks as Markdown, or
// for a terminal. Package webpage shows the same blocks in a browser.
package page

import "github.com/preflux/preflux/checks/internal/prose"

// A Block is a part of a page.
type Block interface {
	markdown() string
	terminal(palette) string
}

// Tone says how a heading or an item is marked.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Good
	Bad
	Caution
	Remark
	Waiting
)

// A Heading is the page's first line.
type Heading struct {
	Tone Tone
	Text prose.Text
}

// A Paragraph is running text. Label, if set, stands out before it, and leads to Link if that is set.
type Paragraph struct {
	Tone  Tone
	Label prose.Words
	Link  string
	Text  prose.Text
}

// A Group is blocks that belong together. A web page frames them, and lets each of the anchors IDs lead there.
type Group struct {
	IDs    []string
	Tone   Tone
	Blocks []Block
}

// A Footnote is a paragraph in small print.
type Footnote prose.Text

// A List has one line for each item.
type List []prose.Text

// A Table has a text for each column in each row.
type Table struct {
	Columns []Column
	Rows    [][]prose.Text
}

// A Column of numbers is aligned to the right.
type Column struct {
	Title   prose.Words
	Numbers bool
}

// A Listing is untrusted text of several lines. Language is "diff", "yaml" or "text".
type Listing struct {
	Language prose.Words
	Text     string
}

// A Fold hides its blocks behind a title, unless it is open. A terminal shows them all.
type Fold struct {
	Title  prose.Text
	Open   bool
	Blocks []Block
}
