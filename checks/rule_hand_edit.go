package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// handEdit reports what becomes of fields that were set with kubectl.
func handEdit(facts []kube.Fact) []finding {
	return slices.Concat(
		together(facts, fact.HandEditReverted, func(group []kube.Fact) finding { return handEditLost(group, "reset") }),
		together(facts, fact.HandEditRemoved, func(group []kube.Fact) finding { return handEditLost(group, "remove") }),
		together(facts, fact.HandEditStays, handEditStays),
	)
}

func handEditLost(group []kube.Fact, fate prose.Words) finding {
	f := group[0]
	them := prose.Pick(len(f.Items), "it", "them")
	return aboutAll(group, Warning,
		prose.Say("Flux will {} {} of {}, which someone set with kubectl.", fate, fields(f.Items), objects(group)),
		prose.Say("Add {} to {} to keep {}.", them, manifest(f), them))
}

func handEditStays(group []kube.Fact) finding {
	f := group[0]
	n := len(f.Items)
	them := prose.Pick(n, "it", "them")
	if f.Case == fact.AlsoDeclared {
		return aboutAll(group, Warning,
			prose.Say("Someone set {} of {} with kubectl, so {} from what the chart says. This change does not reset {}.",
				fields(f.Items), objects(group), prose.Pick(n, "it differs", "they differ"), them),
			prose.Say("To get back to what Git says, turn on the release's `spec.driftDetection` for {}. To keep {} through upgrades, set {} in {}.", them, them, them, manifest(f)))
	}
	return aboutAll(group, Warning,
		prose.Say("Someone added {} to {} with kubectl, and {} will stay. Helm does not remove what was added by hand, even with drift detection on.",
			fields(f.Items), objects(group), prose.Pick(n, "it", "they")),
		prose.Say("To get back to what Git says, remove {} with `kubectl edit`. To keep {}, add {} to {}.", them, them, them, manifest(f)))
}
