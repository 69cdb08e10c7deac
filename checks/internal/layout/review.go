package layout

import (
	"cmp"
	"slices"

	"github.com/preflux/preflux/checks/internal/page"
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// awaited names the rules whose findings still need a person.
func (d *digest) awaited() prose.Text {
	waiting := slices.DeleteFunc(slices.Clone(d.result.Findings), func(f result.Finding) bool { return !f.Waits() })
	var rules []string
	for _, group := range result.Group(waiting, func(f result.Finding) string { return f.Rule }) {
		rules = append(rules, group[0].Rule)
	}
	return prose.List(rules)
}

func (d *digest) acceptedBy() []string {
	var people []string
	for _, f := range d.result.Findings {
		people = append(people, f.AcceptedBy...)
	}
	slices.Sort(people)
	return slices.Compact(people)
}

// nextStep says how to end the wait, or who has ended it. It follows the findings that need a person.
func (w *writer) nextStep() []page.Block {
	var text prose.Text
	switch people := w.acceptedBy(); {
	case w.result.Conclusion() == result.Failure:
		return nil
	case w.result.Conclusion() == result.Success && len(people) > 0:
		return []page.Block{page.Paragraph{Label: "Accepted", Text: prose.Say("by {}, for this commit.", prose.List(people))}}
	case w.result.Conclusion() == result.Success:
		return nil
	case w.medium == terminal || w.result.Plan.Audit:
		text = prose.Say("Look at the above, and run again with `--accept` if it is as you intend.")
	default:
		text = prose.Say("Look at the above. If it is as you intend, approve this pull request or comment `/preflux accept`. Either needs write access.")
	}
	if slices.ContainsFunc(w.result.Findings, func(f result.Finding) bool { return f.Waits() && f.Rule == result.SecretUse }) {
		text = text.Then("A new use of a secret needs a second person, who neither opened this pull request nor pushed to it, or an admin.")
	}
	return []page.Block{page.Paragraph{Label: "To go on:", Text: text}}
}

var nouns = map[string]prose.Words{"HelmRelease": "release", result.ImageKind: "new image"}

// coverage says how much of what the change reaches was checked in full.
func (w *writer) coverage() []page.Block {
	var parts []prose.Text
	for _, share := range result.Coverage(w.result.Plan) {
		noun := cmp.Or(nouns[share.Kind], prose.Words(share.Kind))
		parts = append(parts, prose.Say("{} of {}", share.Checked, prose.Count(share.Total, noun)))
	}
	if len(parts) == 0 {
		return nil
	}
	text := prose.Say("Checked {}.", prose.And(parts))
	var unversioned []string
	for _, cluster := range w.result.Plan.Clusters {
		unversioned = append(unversioned, cluster.Unversioned...)
	}
	if slices.Sort(unversioned); len(unversioned) > 0 {
		text = text.Then("preflux found no version of {}, so it planned for {}.", prose.List(slices.Compact(unversioned)), prose.Words(kube.AssumedFlux()))
	}
	return []page.Block{page.Paragraph{Text: text}}
}

// unapplied says how much was merged and not yet applied when the plan was made.
func (w *writer) unapplied() []page.Block {
	var parts []prose.Text
	for _, c := range w.result.Plan.Clusters {
		if c.Unapplied > 0 {
			parts = append(parts, prose.Say("{} on {}", prose.Count(c.Unapplied, "change"), prose.Name(c.Name)))
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return []page.Block{page.Paragraph{Text: prose.Say("Flux had yet to apply {} from earlier merges. This plan takes that as done, and leaves it out.", prose.And(parts))}}
}
