package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// recreate reports live objects that force deletes.
func recreate(facts []kube.Fact) []finding {
	return grouped(ofKind(facts, fact.ForceDeletes), causeAndKind, func(group []kube.Fact) finding {
		f := group[0]
		message := prose.Say("{} cannot change in place, so force makes Flux delete and recreate {}.", objects(group), prose.Pick(len(group), "it", "them"))
		hint := prose.Say("Expect a gap in service.")
		if f.Object.Kind == "Job" {
			hint = prose.Say("Expect the Job to run again.")
		}
		hint = hint.Then("To avoid that, undo the change to the immutable field.")
		switch f.Case {
		case fact.NotReplaced:
			message = prose.Say("{} cannot change in place, so force makes Flux delete {}. Flux then fails on another object, and creates no replacement until that is mended.",
				objects(group), prose.Pick(len(group), "it", "them"))
			hint = prose.Say("Mend the other object before you merge, or undo the change to the immutable field.")
		case fact.AlsoRefused:
			message = prose.Say("Force makes Flux delete the running {}. The cluster then refuses the replacement, so nothing takes its place.", objects(group))
			hint = prose.Say("Correct {} before you merge. With force, Flux deletes an object whenever the cluster calls its update invalid.", manifest(f))
		}
		found := aboutAll(group, Warning, message.Then("{}", costOfDeleting(f.Object)), hint)
		found.Quote = gist(found.Quote)
		return found
	})
}
