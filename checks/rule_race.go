package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// race reports what depends on which owner is quicker. A finding's items are all that is in doubt.
func race(facts []kube.Fact) []finding {
	contest := func(f kube.Fact) string { return f.Owner + "\x00" + f.Other }
	rollouts := slices.DeleteFunc(ofKind(facts, fact.PodRefused), func(f kube.Fact) bool { return f.Case != fact.Racing })
	return slices.Concat(
		grouped(ofKind(facts, fact.RaceDeletes, fact.RaceApplies, fact.RaceOrphans), contest, raceChanges),
		grouped(ofKind(facts, fact.RaceDecides), contest, raceDecides),
		grouped(rollouts, contest, raceForQuota),
	)
}

func raceChanges(group []kube.Fact) finding {
	var deeds []prose.Text
	for _, deed := range []struct {
		kind fact.Kind
		verb prose.Words
	}{{fact.RaceDeletes, "delete"}, {fact.RaceApplies, "apply"}, {fact.RaceOrphans, "orphan"}} {
		if items := allItems(ofKind(group, deed.kind)); len(items) > 0 {
			deeds = append(deeds, prose.Say("{} {}", deed.verb, prose.Objects(items)))
		}
	}
	f := group[0]
	other := prose.Object(f.Other)
	if f.Other == f.Owner {
		other = prose.Say("it")
	}
	when, hint := prose.Say("before {} stops being ready", other), prose.Say("Mend {} before you merge.", other)
	switch f.Case {
	case fact.OldSpec:
		when, hint = prose.Say("with its old spec, before it gets the new one"), prose.Say("Merge the change to the spec first, and change the files once Flux has applied it.")
	case fact.OldInputs:
		when, hint = prose.Say("before {} has changed", other), prose.Say("Change {} first, and the files once Flux has applied that.", other)
	case fact.Removed:
		when, hint = prose.Say("before {} is deleted", other), prose.Say("Merge the deletion first, and change the files once Flux has applied it.")
	case fact.Suspended:
		when, hint = prose.Say("before {} is suspended", other), prose.Say("Suspend it first, and merge the rest once Flux has applied that.")
	case fact.SameObject:
		when, hint = prose.Say("before or after {} does, and the later one wins", other), prose.Say("Declare each object in only one of them.")
	case fact.Moving:
		when, hint = prose.Say("during the move to {}, since neither owner is sure to wait for the other", other), moveInTwoSteps(f.Owner, len(f.Items))
	default:
	}
	found := about(f, Warning, prose.Say("{} may {} {}.", owner(f), prose.And(deeds), when), hint)
	found.Items = allItems(group)
	return found
}

func raceDecides(group []kube.Fact) finding {
	f := group[0]
	other := prose.Say("the rest of this change")
	if f.Other != "" {
		other = prose.Object(f.Other)
	}
	message := prose.Say("{} fails only if it is slower than {}, which takes away something that it needs.", owner(f), other)
	hint := prose.Say("Merge its own change first, and the rest once Flux has applied that.")
	switch f.Case {
	case fact.Obstacle:
		message = prose.Say("{} fails if it is quicker than {}, which has to make way for it, and Helm does not try again.", owner(f), other)
		hint = prose.Say("Merge the change to {} first, and this one once Flux has applied that.", other)
	case fact.SamePort:
		message = prose.Say("{} and {} take the same node port, and whichever is slower fails.", owner(f), other)
		hint = prose.Say("Give each Service a port of its own.")
	default:
	}
	found := about(f, Warning, message, hint)
	found.Items = allItems(group)
	return found
}

func raceForQuota(group []kube.Fact) finding {
	found := aboutAll(group, Warning,
		prose.Say("Whether {} {} its Pods depends on which rollout is quicker.", objects(group), prose.Pick(len(group), "gets", "each get")),
		prose.Say("Raise the quota, or roll the workloads out in separate pull requests."))
	found.Items, found.Quote = objectIDs(group), ""
	return found
}

func allItems(facts []kube.Fact) (items []string) {
	for _, f := range facts {
		items = append(items, f.Items...)
	}
	return distinct(items)
}
