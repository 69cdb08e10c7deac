package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// adoption reports running objects that Flux takes over.
func adoption(facts []kube.Fact) []finding {
	ownerAndEffect := func(f kube.Fact) string { return fmt.Sprint(f.Owner, " ", f.Case) }
	return slices.Concat(
		grouped(ofKind(facts, fact.Adopted), ownerAndEffect, adopted),
		together(facts, fact.AdoptionStrips, adoptionStrips),
		together(facts, fact.AdoptionUnprotected, adoptionUnprotected),
	)
}

func adopted(group []kube.Fact) finding {
	f, n := group[0], len(group)
	var managers, overridden []string
	for _, f := range group {
		managers = append(managers, strings.FieldsFunc(f.Subject, func(r rune) bool { return r == ',' })...)
		overridden = append(overridden, f.Items...)
	}

	level, effect, hint := Notice, "and leaves "+prose.Pick(n, "it as it is", "them as they are"), prose.Text(nil)
	switch f.Case {
	case fact.Unchanged:
	case fact.Tuned:
		effect = "and changes only the fields that Git sets"
	default:
		level, effect = Warning, "and changes "+prose.Pick(n, "it", "them")
		hint = prose.Say("It is safer to commit what runs now, and to change it in a later pull request. To set only a few fields " +
			"of an object that comes with the cluster, annotate it with `kustomize.toolkit.fluxcd.io/ssa: merge` and `kustomize.toolkit.fluxcd.io/prune: disabled`.")
		if isOperators(f.Owner) {
			hint = prose.Say("It is safer to commit what runs now, and to change it in a later pull request.")
		}
	}
	message := prose.Say("{} adopts {}, {}.", owner(f), objects(group), effect)
	if len(managers) > 0 {
		message = message.Then("Until now, {} managed {}.", prose.List(distinct(managers)), prose.Pick(n, "it", "them"))
	}
	if len(overridden) > 0 {
		message = message.Then("Flux overrides {}.", fields(distinct(overridden)))
	}
	if isRelease(f.Owner) {
		message = message.Then("Helm did not install {} as a part of this release.", prose.Pick(n, "it", "them"))
		hint = prose.Say("Check that the chart renders what runs now. To leave {} unchanged, commit the plain {} instead of the release.",
			prose.Pick(n, "it", "them"), prose.Pick(n, "manifest", "manifests"))
	}
	found := aboutAll(group, level, message, hint)
	found.Items = distinct(overridden)
	return found
}

func adoptionStrips(group []kube.Fact) finding {
	f := group[0]
	return aboutAll(group, Warning,
		prose.Say("When Flux adopts {}, it removes {}, which kubectl set and Git does not have.", objects(group), fields(f.Items)),
		keepFieldsHint(f))
}

func keepFieldsHint(f kube.Fact) prose.Text {
	if isOperators(f.Owner) {
		return prose.Say("To keep {}, add {} to {}.", prose.Pick(len(f.Items), "that field", "those fields"), prose.Pick(len(f.Items), "it", "them"), manifest(f))
	}
	return prose.Say("To keep {}, add {} to {}, or annotate the object with `kustomize.toolkit.fluxcd.io/ssa: merge`.",
		prose.Pick(len(f.Items), "that field", "those fields"), prose.Pick(len(f.Items), "it", "them"), manifest(f))
}

func adoptionUnprotected(group []kube.Fact) finding {
	them := prose.Pick(len(group), "it", "them")
	return aboutAll(group, Notice,
		prose.Say("Once Flux has adopted {}, removing {} from Git deletes {} from a system namespace.", objects(group), them, them),
		prose.Say("To prevent that, annotate {} with {}.", them, keepMarker(group[0].Owner)))
}
