package layout

import (
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// generatedName matches the id of a ConfigMap or a Secret whose name ends in kustomize's hash of its content.
var generatedName = regexp.MustCompile(`^((?:ConfigMap|Secret)/.+-)(?:[245-9bcdfghkmt]{10}|\*\*\*)$`)

// splitDeletions sets apart the generated objects that only make way for their next edition.
func splitDeletions(changes []shared[change]) (deleted, others []shared[change]) {
	stem := func(c shared[change]) string {
		if match := generatedName.FindStringSubmatch(c.item.object); match != nil {
			return match[1] + "\x00" + c.item.owner + "\x00" + strings.Join(c.clusters, "\x00")
		}
		return ""
	}
	renewed := map[string]bool{}
	for _, c := range changes {
		if stem := stem(c); stem != "" && c.item.action == kube.Create {
			renewed[stem] = true
		}
	}
	for _, c := range changes {
		if c.item.action == kube.Delete && !renewed[stem(c)] {
			deleted = append(deleted, c)
		} else {
			others = append(others, c)
		}
	}
	return deleted, others
}

// impact says what restarts and what is deleted. It says that nothing does only where all is known.
func (w *writer) impact() []page.Block {
	var restarted, recreated []*shared[change]
	var renewed int
	for i, c := range w.caused {
		switch {
		case c.item.action == kube.Recreate:
			recreated = append(recreated, &w.caused[i])
		case c.item.action == kube.Delete:
			renewed++
		case c.item.restarts:
			restarted = append(restarted, &w.caused[i])
		}
	}
	certain := len(w.caused)+len(w.deleted) > 0 && w.allKnown()
	// A loss of data may come of drift, or of a race.
	spares := certain && !w.hasFact(fact.DataDeleted, fact.RaceDeletes)
	most := min(inView, max(w.left.essentials, 2))

	var text prose.Text
	if n := len(restarted); n > 0 {
		text = text.Then("{} {}.", w.objectList(restarted, most), prose.Pick(n, "restarts", "restart"))
	} else if certain && !w.hasFact(fact.PodRefused) && !slices.ContainsFunc(recreated, func(c *shared[change]) bool { return c.item.restarts }) {
		text = text.Then("Flux restarts no workload.")
	}
	if n := len(recreated); n > 0 {
		text = text.Then("{} {} deleted and created again.", w.objectList(recreated, most), prose.Pick(n, "is", "are"))
	}
	switch n := len(w.deleted); {
	case n > most:
		text = text.Then("{} objects are deleted: {}.", n, byKind(w.deleted))
		w.foldDeletions()
	case n > 0:
		text = text.Then("{} {} deleted.", w.objectList(pointers(w.deleted), most), prose.Pick(n, "is", "are"))
	case spares && renewed > 0:
		text = text.Then("Nothing is deleted, apart from {} that {} replaced.", prose.Count(renewed, "generated object"), prose.Pick(renewed, "is", "are"))
	case spares && len(recreated) == 0:
		text = text.Then("Nothing is deleted.")
	}
	if len(text) == 0 {
		return nil
	}
	return []page.Block{page.Paragraph{Text: text}}
}

func (d *digest) hasFact(kinds ...fact.Kind) bool {
	return slices.ContainsFunc(d.result.Plan.Clusters, func(c kube.ClusterPlan) bool {
		return slices.ContainsFunc(c.Facts, func(f kube.Fact) bool { return slices.Contains(kinds, f.Kind) })
	})
}

// allKnown reports whether the changes are all that will happen.
func (d *digest) allKnown() bool {
	return d.allVerified() && !slices.ContainsFunc(d.owners, func(o shared[kube.Owner]) bool {
		return o.item.Outcome == kube.Failed || o.item.Outcome == kube.Blocked
	})
}

// allVerified reports whether preflux could judge every part of the change.
func (d *digest) allVerified() bool {
	return !slices.ContainsFunc(d.result.Plan.Clusters, func(c kube.ClusterPlan) bool { return c.Err != "" }) &&
		!slices.ContainsFunc(result.Coverage(d.result.Plan), func(s result.Share) bool { return s.Kind != result.ImageKind && s.Checked < s.Total })
}

// foldDeletions lists the deletions. They stand apart from the other changes, since they outlast them in a short comment.
func (w *writer) foldDeletions() {
	shown := min(len(w.deleted), w.left.essentials)
	var list page.List
	for _, group := range result.Group(pointers(w.deleted[:shown]), func(c *shared[change]) string { return c.item.owner }) {
		list = append(list, prose.Say("By {}: {}", prose.Object(group[0].item.owner), w.objectList(group, len(group))))
	}
	if rest := w.deleted[shown:]; len(rest) > 0 {
		w.cut.changes += len(rest)
		list = append(list, prose.Say("Not listed: {}", byKind(rest)))
	}
	w.folds = append(w.folds, page.Fold{Title: prose.Say("Deletes {}", prose.Count(len(w.deleted), "object")), Blocks: []page.Block{list}})
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

// byKind counts changes by the kinds of their objects, the commonest first.
func byKind(changes []shared[change]) prose.Text {
	kindOf := func(c shared[change]) string {
		kind, _, _ := strings.Cut(c.item.object, "/")
		return kind
	}
	groups := result.Group(changes, kindOf)
	slices.SortStableFunc(groups, func(a, b []shared[change]) int { return len(b) - len(a) })
	const kindsNamed = 8
	var parts []prose.Text
	left := len(changes)
	for _, group := range groups[:min(len(groups), kindsNamed)] {
		parts = append(parts, prose.Say("{} × {}", len(group), kindOf(group[0])))
		left -= len(group)
	}
	if left > 0 {
		parts = append(parts, prose.Say("{} of other kinds", left))
	}
	return prose.And(parts)
}
