package checks

import (
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// adoption reports running objects that Flux takes over.
func adoption(facts []kube.Fact) []finding {
	ownerAndEffect := func(f kube.Fact) string { return f.Owner + " " + f.Other }
	return slices.Concat(
		grouped(ofKind(facts, kube.Adopted), ownerAndEffect, adopted),
		together(facts, kube.AdoptionStrips, adoptionStrips),
		together(facts, kube.AdoptionUnprotected, adoptionUnprotected),
	)
}

func adopted(group []kube.Fact) finding {
	f, n := group[0], len(group)
	var managers, overridden []string
	for _, f := range group {
		managers = append(managers, strings.FieldsFunc(f.Subject, func(r rune) bool { return r == ',' })...)
		overridden = append(overridden, f.Items...)
	}

	level, effect, hint := Notice, prose.Words("nothing changes"), prose.Text(nil)
	switch f.Other {
	case "unchanged":
	case "tuned":
		effect = "and changes only the fields that Git sets"
	default:
		level, effect = Warning, "and changes "+prose.Pick(n, "it", "them")
		hint = prose.Say("Make Git match what runs, so that the takeover changes nothing, and change it afterwards. To tune a few fields " +
			"of a pre-installed object, annotate it with `kustomize.toolkit.fluxcd.io/ssa: merge` and `kustomize.toolkit.fluxcd.io/prune: disabled`.")
	}
	message := prose.Say("{} adopts {}, {}: {}.", owner(f), prose.Count(n, "object"), effect, objects(group))
	if len(managers) > 0 {
		message = message.Then("Managed until now by {}.", prose.List(distinct(managers)))
	}
	if len(overridden) > 0 {
		message = message.Then("Flux overrides {}.", fields(distinct(overridden)))
	}
	if isRelease(f.Owner) {
		message = message.Then("{} no Helm markers of this release yet.", prose.Pick(n, "It has", "They have"))
		hint = prose.Say("Committing the plain {} in place of the release would leave {} identical.",
			prose.Pick(n, "manifest", "manifests"), prose.Pick(n, "it", "them"))
	}
	found := aboutAll(group, level, message, hint)
	found.Items = distinct(overridden)
	return found
}

func adoptionStrips(group []kube.Fact) finding {
	f := group[0]
	return aboutAll(group, Warning,
		prose.Say("In taking {} over, Flux removes {}, which kubectl set and Git lacks.", objects(group), fields(f.Items)),
		keepFieldsHint(f))
}

func keepFieldsHint(f kube.Fact) prose.Text {
	return prose.Say("To keep {}, add {} to {}, or annotate the object with `kustomize.toolkit.fluxcd.io/ssa: merge`.",
		prose.Pick(len(f.Items), "that field", "those fields"), prose.Pick(len(f.Items), "it", "them"), manifest(f))
}

func adoptionUnprotected(group []kube.Fact) finding {
	them := prose.Pick(len(group), "it", "them")
	return aboutAll(group, Notice,
		prose.Say("Once Flux has adopted {}, removing {} from Git deletes {} from a system namespace.", objects(group), them, them),
		prose.Say("Annotate {} with `kustomize.toolkit.fluxcd.io/prune: disabled`.", them))
}
