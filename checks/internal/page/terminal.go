package page

import (
	"strings"
	"unicode/utf8"

	"github.com/preflux/preflux/checks/internal/prose"
)

// Terminal writes blocks as text, whose only control sequences are its own colours.
func Terminal(blocks []Block, colour bool) string { return palette(colour).blocks(blocks) + "\n" }

// A palette colours text, if it is true.
type palette bool

// The parameters of the ANSI sequence that selects each style.
const (
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
	blue   = "34"
	cyan   = "36"
)

var marks = [...]struct{ sign, style string }{
	Plain: {"", bold}, Good: {"✓ ", green}, Bad: {"✗ ", red}, Caution: {"! ", yellow}, Remark: {"i ", blue}, Waiting: {"? ", yellow},
}

func (p palette) paint(style, text string) string {
	if !p || text == "" {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (p palette) text(t prose.Text) string {
	return t.Format(func(code string) string { return p.paint(cyan, code) })
}

// blocks sets a listing close to what it belongs to, and the other blocks apart.
func (p palette) blocks(blocks []Block) string {
	var b strings.Builder
	for i, block := range blocks {
		if _, attached := block.(Listing); i > 0 && attached {
			b.WriteString("\n")
		} else if i > 0 {
			b.WriteString("\n\n")
		}
		b.WriteString(block.terminal(p))
	}
	return b.String()
}

func indent(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		if line != "\n" {
			b.WriteString("  ")
		}
		b.WriteString(line)
	}
	return b.String()
}

func (h Heading) terminal(p palette) string {
	mark := marks[h.Tone]
	return p.paint(bold+";"+mark.style, mark.sign+h.Text.String())
}

func (g Paragraph) terminal(p palette) string {
	mark := marks[g.Tone]
	if g.Label != "" {
		mark.sign += string(g.Label) + " "
	}
	return p.paint(mark.style, mark.sign) + p.text(g.Text)
}

func (g Group) terminal(p palette) string { return p.blocks(g.Blocks) }

func (f Footnote) terminal(p palette) string { return p.paint(faint, prose.Text(f).String()) }

func (l List) terminal(p palette) string {
	lines := make([]string, len(l))
	for i, item := range l {
		lines[i] = p.text(item)
	}
	return strings.Join(lines, "\n")
}

func (t Table) terminal(p palette) string {
	rows := [][]prose.Text{nil}
	for _, c := range t.Columns {
		rows[0] = append(rows[0], prose.Say(c.Title))
	}
	rows = append(rows, t.Rows...)
	width := func(t prose.Text) int { return utf8.RuneCountInString(t.String()) }
	widths := make([]int, len(t.Columns))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], width(cell))
		}
	}
	lines := make([]string, len(rows))
	for n, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-width(cell))
			if t.Columns[i].Numbers {
				cells[i] = padding + p.text(cell)
			} else {
				cells[i] = p.text(cell) + padding
			}
		}
		lines[n] = strings.TrimRight(strings.Join(cells, "  "), " ")
	}
	lines[0] = p.paint(bold, lines[0])
	return strings.Join(lines, "\n")
}

func (l Listing) terminal(p palette) string {
	lines := strings.Split(prose.VisibleLines(l.Text), "\n")
	for i, line := range lines {
		switch {
		case l.Language != "diff":
		case strings.HasPrefix(line, "+"):
			lines[i] = p.paint(green, line)
		case strings.HasPrefix(line, "-"):
			lines[i] = p.paint(red, line)
		}
	}
	return indent(strings.Join(lines, "\n"))
}

func (f Fold) terminal(p palette) string {
	return p.paint(bold, f.Title.String()) + "\n" + indent(p.blocks(f.Blocks))
}
