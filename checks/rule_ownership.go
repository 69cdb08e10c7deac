package checks

import (
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// ownership reports objects that two owners claim, at once or in turn, or that lose their owner.
func ownership(facts []kube.Fact) []finding {
	// Either owner may tell of the same quarrel.
	quarrel := func(f kube.Fact) string {
		return min(f.Owner, f.Other) + " " + max(f.Owner, f.Other) + " " + strings.Join(f.Items, " ")
	}
	return slices.Concat(
		grouped(ofKind(facts, fact.DeclaredTwice), quarrel, declaredTwice),
		each(facts, fact.MoveDeletes, moveDeletes),
		each(facts, fact.LeftBehind, leftBehind),
	)
}

func leftBehind(f kube.Fact) finding {
	n := len(f.Items)
	return about(f, Warning,
		prose.Say("{} moves to another namespace, and leaves {} running without an owner, because Helm looks for {} only in the new namespace.",
			owner(f), prose.Objects(f.Items), prose.Pick(n, "it", "them")),
		prose.Say("Remove the HelmRelease in one change, and add it again in the next. "+
			"Helm then deletes all of the release's objects, including any volume claims and their data, so back those up first."))
}

func declaredTwice(group []kube.Fact) finding {
	f := group[0]
	return about(f, Warning,
		prose.Say("{} and {} both declare {}. Each undoes the other's changes, and either may delete {}.",
			owner(f), prose.Object(f.Other), prose.Objects(f.Items), prose.Pick(len(f.Items), "it", "them")),
		prose.Say("Declare each object in only one of them. Before you remove it from the other, merge a change that annotates it with {}, "+
			"or Flux may delete it and its data.", prose.List(distinct([]string{keepMarker(f.Owner), keepMarker(f.Other)}))))
}

func moveDeletes(f kube.Fact) finding {
	n := len(f.Items)
	deletes := prose.Words("deletes")
	if f.Case == fact.Racing {
		deletes = "may delete"
	}
	return about(f, Warning,
		prose.Say("{} {} from {} to {}. The old owner {} {} before the new one takes over.",
			prose.Objects(f.Items), prose.Pick(n, "moves", "move"), prose.Object(f.Other), owner(f), deletes, prose.Pick(n, "it", "them")),
		moveInTwoSteps(f.Other, n))
}

// moveInTwoSteps says how to take some objects from an owner without their being deleted.
func moveInTwoSteps(from string, objects int) prose.Text {
	protect := prose.Say("sets `prune: false` on {} and removes any `deletionPolicy`", prose.Object(from))
	if isRelease(from) || isOperators(from) {
		protect = prose.Say("annotates {} with {}", prose.Pick(objects, "it", "them"), keepMarker(from))
	}
	return prose.Say("Move in two steps. First merge a change that {}, and wait until Flux has applied it. Then merge this one.", protect)
}
