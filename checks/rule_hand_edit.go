package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// handEdit reports what becomes of fields that were set with kubectl.
func handEdit(facts []kube.Fact) []finding {
	return slices.Concat(
		together(facts, kube.HandEditReverted, func(group []kube.Fact) finding { return handEditLost(group, "will go back to what Git says") }),
		together(facts, kube.HandEditRemoved, func(group []kube.Fact) finding { return handEditLost(group, "will be removed") }),
		together(facts, kube.HandEditStays, handEditStays),
	)
}

func handEditLost(group []kube.Fact, fate prose.Words) finding {
	f := group[0]
	them := prose.Pick(len(f.Items), "it", "them")
	return aboutAll(group, Warning,
		prose.Say("{}: {}, set with kubectl, {}.", objects(group), fields(f.Items), fate),
		prose.Say("Add {} to {} to keep {}.", them, manifest(f), them))
}

func handEditStays(group []kube.Fact) finding {
	f := group[0]
	n := len(f.Items)
	them := prose.Pick(n, "it", "them")
	if f.Subject == "declared" {
		return aboutAll(group, Warning,
			prose.Say("{}: {}, set with kubectl, {} from what the chart says, and nothing puts {} back now.",
				objects(group), fields(f.Items), prose.Pick(n, "differs", "differ"), them),
			prose.Say("To get back to what Git says, have drift detection cover {}. To keep {} through upgrades, set {} in {}.", them, them, them, manifest(f)))
	}
	return aboutAll(group, Warning,
		prose.Say("{}: {}, set with kubectl, {}. An upgrade does not remove what was added by hand, even with drift detection on.",
			objects(group), fields(f.Items), prose.Pick(n, "stays", "stay")),
		prose.Say("To get back to what Git says, remove {} with `kubectl edit`. To keep {}, add {} to {}.", them, them, them, manifest(f)))
}
