package layout

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A move is a version that changes alike on some objects and clusters.
type move struct {
	kube.Version
	objects  []kube.Object
	clusters []string
	// elsewhere says how the new version does on the other clusters.
	elsewhere prose.Text
}

var (
	kindOrder  = []kube.VersionKind{kube.ChartVersion, kube.SourceVersion, kube.ImageVersion}
	kindTitles = map[kube.VersionKind]prose.Words{kube.ChartVersion: "Chart", kube.SourceVersion: "Source", kube.ImageVersion: "Image"}
)

// movesOf lists what moves between two versions first, and then what arrives or goes.
func movesOf(plan kube.Plan) []move {
	var each []move
	for _, c := range plan.Clusters {
		for _, v := range c.Versions {
			if !v.Drift || plan.Audit {
				m := move{Version: v, objects: []kube.Object{v.Object}, clusters: []string{c.Name}}
				m.Object, m.Drift = kube.Object{}, false
				each = append(each, m)
			}
		}
	}
	var moves []move
	for _, group := range result.Group(each, func(m move) kube.Version { return m.Version }) {
		m := group[0]
		for _, other := range group[1:] {
			m.objects, m.clusters = append(m.objects, other.objects...), append(m.clusters, other.clusters...)
		}
		m.clusters = slices.Compact(m.clusters)
		m.elsewhere = elsewhere(plan, m)
		moves = append(moves, m)
	}
	// A source that holds a chart moves with it, and the chart's row says so.
	charts := map[[3]string]bool{}
	for _, m := range moves {
		charts[m.brief()] = charts[m.brief()] || m.Kind == kube.ChartVersion
	}
	moves = slices.DeleteFunc(moves, func(m move) bool { return m.Kind == kube.SourceVersion && charts[m.brief()] })
	slices.SortStableFunc(moves, func(a, b move) int {
		return cmp.Or(a.rank()-b.rank(), slices.Index(kindOrder, a.Kind)-slices.Index(kindOrder, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return moves
}

// brief returns a move's name without its address, and its versions without their prefixes and digests.
func (m move) brief() [3]string {
	number := func(version string) string {
		tag, _, _ := strings.Cut(version, "@")
		return strings.TrimPrefix(tag, "v")
	}
	return [3]string{path.Base(m.Name), number(m.Before), number(m.After)}
}

func (m move) isBump() bool { return m.Before != "" && m.After != "" }

func (m move) rank() int { return slices.Index([]bool{m.Major, m.isBump(), m.After != "", true}, true) }

// hash matches a digest or a commit id in a version, and captures the start that people quote.
var hash = regexp.MustCompile(`(?:sha\d+:)?\b([0-9a-f]{7})[0-9a-f]{25,}\b`)

// versions returns both versions with their digests shortened, or left out where the tags tell them apart.
func (m move) versions() (before, after string) {
	beforeTag, _, _ := strings.Cut(m.Before, "@")
	afterTag, _, _ := strings.Cut(m.After, "@")
	if beforeTag != "" && afterTag != "" && beforeTag != afterTag {
		return hash.ReplaceAllString(beforeTag, "$1"), hash.ReplaceAllString(afterTag, "$1")
	}
	return hash.ReplaceAllString(m.Before, "$1"), hash.ReplaceAllString(m.After, "$1")
}

// bumpTitle names the versions that move, as in "shop 1.4.2 → 1.5.0". It is empty if none does.
func (d *digest) bumpTitle() prose.Text {
	var bumps []move
	for _, m := range d.moves {
		if m.isBump() && !m.Held {
			bumps = append(bumps, m)
		}
	}
	// A chart or a source that moves brings its images along.
	isImage := func(m move) bool { return m.Kind == kube.ImageVersion }
	if leading := slices.DeleteFunc(slices.Clone(bumps), isImage); len(leading) > 0 {
		bumps = leading
	}
	var names []prose.Text
	for _, m := range bumps[:min(len(bumps), 2)] {
		before, after := m.versions()
		name := prose.Say("{} {} → {}", prose.Name(strings.TrimSuffix(path.Base(m.Name), ".git")), prose.Name(before), prose.Name(after))
		if m.Major {
			name = name.Then("(major)")
		}
		names = append(names, name)
	}
	if len(bumps) > 2 {
		names[1] = prose.Say("{} more versions", len(bumps)-1)
	}
	return prose.And(names)
}

// versionTable has a row for each move. Those beyond the first screen fold away.
func (w *writer) versionTable() []page.Block {
	shown := min(len(w.moves), w.inView(), w.left.essentials)
	rest := w.moves[shown:]
	if len(rest) == 0 {
		return w.versionRows(w.moves)
	}
	folded := take(&w.left.details, len(rest))
	w.cut.others += len(rest) - folded
	more := prose.Say("{} more {}", len(rest), prose.Pick(len(rest), "version", "versions"))
	if folded > 0 {
		w.folds = append(w.folds, page.Fold{Title: more, Blocks: w.versionRows(rest[:folded])})
	}
	return append(w.versionRows(w.moves[:shown]), page.Paragraph{Text: prose.Say("And {}.", more)})
}

func (w *writer) versionRows(moves []move) []page.Block {
	if len(moves) == 0 {
		return nil
	}
	table := page.Table{Columns: []page.Column{{}, {Title: "From"}, {Title: "To"}, {Title: "Where"}}}
	compared := slices.ContainsFunc(moves, func(m move) bool { return len(m.elsewhere) > 0 })
	if compared {
		table.Columns = append(table.Columns, page.Column{Title: "Elsewhere"})
	}
	for _, m := range moves {
		before, after := m.versions()
		from, to := prose.Name(before), prose.Name(after)
		switch {
		case before == "":
			from = prose.Say("(new)")
		case after == "":
			to = prose.Say("(removed)")
		case m.Major:
			to = to.Then("(major)")
		}
		if m.Held {
			to = to.Then("(held back)")
		}
		row := []prose.Text{prose.Say("{} {}", kindTitles[m.Kind], m.Name), from, to, prose.Say("{}{}", places(m.objects).On(m.clusters...), w.where(m.clusters)), m.elsewhere}
		table.Rows = append(table.Rows, row[:len(table.Columns)])
	}
	return []page.Block{table}
}

// places names the first objects by namespace and name, and counts the rest.
func places(objects []kube.Object) prose.Text {
	const named = 3
	place := func(o kube.Object) string { return strings.TrimPrefix(o.Namespace+"/"+o.Name, "/") }
	groups := result.Group(objects, place)
	var parts []prose.Text
	for _, group := range groups[:min(len(groups), named)] {
		parts = append(parts, prose.ObjectAs(place(group[0]), group[0].String()))
	}
	if len(groups) > named {
		parts[named-1] = prose.Say("{} more", len(groups)-named+1)
	}
	return prose.And(parts)
}
