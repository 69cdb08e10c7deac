package page

import (
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
)

// Markdown writes blocks as GitHub Flavored Markdown.
func Markdown(blocks []Block) string {
	parts := make([]string, len(blocks))
	for i, b := range blocks {
		parts[i] = b.markdown()
	}
	return strings.Join(parts, "\n\n") + "\n"
}

var emoji = [...]string{Good: "✅ ", Bad: "❌ ", Caution: "⚠️ ", Remark: "ℹ️ ", Waiting: "✋ "}

func (h Heading) markdown() string { return "### " + emoji[h.Tone] + h.Text.Markdown() }

func (p Paragraph) markdown() string {
	if p.Label == "" {
		return emoji[p.Tone] + p.Text.Markdown()
	}
	return emoji[p.Tone] + "**" + prose.Link(p.Label, p.Link).Markdown() + "** " + p.Text.Markdown()
}

func (g Group) markdown() string { return strings.TrimSuffix(Markdown(g.Blocks), "\n") }

func (f Footnote) markdown() string { return "<sub>" + prose.Text(f).Markdown() + "</sub>" }

func (l List) markdown() string {
	lines := make([]string, len(l))
	for i, item := range l {
		lines[i] = "- " + item.Markdown()
	}
	return strings.Join(lines, "\n")
}

func (t Table) markdown() string {
	titles, rule := "|", "|"
	for _, c := range t.Columns {
		titles += strings.TrimRight(" "+string(c.Title), " ") + " |"
		if c.Numbers {
			rule += "--:|"
		} else {
			rule += "---|"
		}
	}
	var b strings.Builder
	b.WriteString(titles + "\n" + rule)
	for _, row := range t.Rows {
		b.WriteString("\n|")
		for _, cell := range row {
			b.WriteString(" " + cell.Cell() + " |")
		}
	}
	return b.String()
}

func (l Listing) markdown() string {
	text, fence := prose.Delimit(prose.VisibleLines(l.Text), 3)
	return fence + string(l.Language) + "\n" + text + "\n" + fence
}

func (f Fold) markdown() string {
	tag := "<details>"
	if f.Open {
		tag = "<details open>"
	}
	return tag + "<summary>" + f.Title.HTML() + "</summary>\n\n" + Markdown(f.Blocks) + "\n</details>"
}
