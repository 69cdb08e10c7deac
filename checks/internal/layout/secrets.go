package layout

import (
	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

var exitCodes = map[int]prose.Words{0: "(same)", 1: "(differs)", 2: "(unknown)"}

func exitCode(s shared[kube.Secret]) prose.Text {
	return prose.Say("{}", s.item.ExitCode).Then(exitCodes[s.item.ExitCode])
}

// secretCodes has a row for each Secret. If there are many, it counts them and folds the table away.
func (w *writer) secretCodes() []page.Block {
	if len(w.secrets) == 0 {
		return nil
	}
	table := page.Table{Columns: []page.Column{{Title: "Secret"}, {Title: "Exit code", Numbers: true}, {Title: "Reason"}}}
	shown := min(len(w.secrets), w.left.essentials)
	for _, s := range w.secrets[:shown] {
		name := prose.Say("{}{}", s.item.Namespace+"/"+s.item.Name, w.where(s.clusters))
		table.Rows = append(table.Rows, []prose.Text{name, exitCode(s), prose.Foreign(s.item.Reason)})
	}
	byCode := func(s shared[kube.Secret]) int { return s.item.ExitCode }
	for _, rest := range result.Group(w.secrets[shown:], byCode) {
		w.cut.changes += len(rest)
		table.Rows = append(table.Rows, []prose.Text{prose.Say("{} more", len(rest)), exitCode(rest[0]), nil})
	}
	if len(table.Rows) <= w.inView() {
		return []page.Block{table}
	}
	var tally []prose.Text
	for _, group := range result.Group(w.secrets, byCode) {
		tally = append(tally, prose.Say("{} with exit code {}", len(group), exitCode(group[0])))
	}
	w.folds = append(w.folds, page.Fold{Title: prose.Say("The exit code of each Secret"), Blocks: []page.Block{table}})
	return []page.Block{page.Paragraph{Label: "Secrets:", Text: prose.Say("{}.", prose.And(tally))}}
}
