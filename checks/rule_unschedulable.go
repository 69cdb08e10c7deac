package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// unschedulable reports workloads whose Pods are admitted, and that no node can take.
func unschedulable(facts []kube.Fact) []finding {
	return slices.Concat(
		together(facts, fact.NoNodeFits, func(group []kube.Fact) finding { return noNode(group, Warning, "They will stay pending.") }),
		together(facts, fact.NoNodeYet, func(group []kube.Fact) finding {
			return noNode(group, Notice, "They stay pending unless the cluster's autoscaler can add a node that fits.")
		}),
		together(facts, fact.ImageForeign, func(group []kube.Fact) finding { return foreignImage(group, Warning, "will not start") }),
		together(facts, fact.ImageForeignYet, func(group []kube.Fact) finding {
			return foreignImage(group, Notice, "start only on a node that the cluster's autoscaler may add")
		}),
	)
}

func foreignImage(group []kube.Fact, level Level, fate prose.Words) finding {
	return aboutAll(group, level,
		prose.Say("The Pods of {} {}: {} is not built for the platform of any node that they may use.", objects(group), fate, imagesOf(group)),
		prose.Say("Build the image for the nodes' architecture too, or use a tag that is."))
}

func noNode(group []kube.Fact, level Level, then prose.Words) finding {
	var why, hint prose.Words
	switch group[0].Case {
	case fact.NotSelected:
		why, hint = "no node matches their `nodeSelector` and required affinity", "Correct the selector, or label a node first."
	case fact.NotTolerated:
		why, hint = "every node that they may use has a taint which they do not tolerate", "Select other nodes, or add a toleration if the Pods are meant for these."
	default:
		why, hint = "they request more than any node that they may use has, even when it is empty", "Check the units of their requests, or add a larger node first."
	}
	return aboutAll(group, level, prose.Say("No node can take the Pods of {}: {}.", objects(group), why).Then(then), prose.Say(hint))
}
