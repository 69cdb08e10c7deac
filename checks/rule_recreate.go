package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// recreate reports live objects that force deletes.
func recreate(facts []kube.Fact) []finding {
	return together(facts, kube.ForceDeletes, func(group []kube.Fact) finding {
		f := group[0]
		if f.Subject == "refused" {
			return aboutAll(group, Warning,
				prose.Say("Force makes Flux delete the running {}. The cluster then refuses the replacement, so nothing takes its place.", objects(group)),
				prose.Say("Mend {} before merging: with force, Flux takes any invalid object for an immutable one.", manifest(f)))
		}
		return aboutAll(group, Warning,
			prose.Say("{} cannot change in place, so force makes Flux delete and recreate {}.", objects(group), prose.Pick(len(group), "it", "them")),
			prose.Say("Expect a gap in service, and a Job to run again. To avoid that, undo the change to the immutable field."))
	})
}
