package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// dependency reports owners that wait in vain.
func dependency(facts []kube.Fact) []finding {
	members := func(f kube.Fact) string { return strings.Join(slices.Sorted(slices.Values(f.Items)), " ") }
	awaited := func(f kube.Fact) string { return fmt.Sprint(f.Other, " ", f.Case) }
	return slices.Concat(
		each(facts, fact.DependencyMissing, dependencyMissing),
		grouped(ofKind(facts, fact.DependencyCycle), members, dependencyCycle),
		grouped(ofKind(facts, fact.DependencyStuck), awaited, dependencyStuck),
		each(facts, fact.HealthCheckMissing, healthCheckMissing),
		each(facts, fact.ClaimUnused, claimUnused),
	)
}

func dependencyMissing(f kube.Fact) finding {
	hint := prose.Say("Add what it depends on to Git, or remove that entry from `dependsOn`.")
	if f.Other != "" {
		hint = prose.Say("Did you mean {}?", prose.Object(f.Other))
	}
	return about(f, Error, prose.Say("{} depends on {}, which will not exist, so it is never applied.", owner(f), prose.Object(f.Subject)), hint)
}

func healthCheckMissing(f kube.Fact) finding {
	return about(f, Error,
		prose.Say("{} waits for {}, which will not exist. Flux applies its objects, and it then times out and never becomes ready.", owner(f), prose.Object(f.Other)),
		prose.Say("Correct or remove {}.", prose.Code("spec.healthChecks["+f.Subject+"]")))
}

func dependencyCycle(group []kube.Fact) finding {
	f := group[0]
	message := prose.Say("{} wait for each other, so none of them is ever applied.", prose.Objects(f.Items))
	if len(f.Items) < 2 {
		message = prose.Say("{} waits for itself, so it is never applied.", owner(f))
	}
	return about(f, Error, message, prose.Say("Remove one of the entries from `dependsOn` to break the cycle."))
}

func dependencyStuck(group []kube.Fact) finding {
	f := group[0]
	waiting := ownerIDs(group)
	state, fix := prose.Words("failing"), prose.Words("Repair")
	switch f.Case {
	case fact.Suspended:
		state, fix = "suspended", "Resume"
	case fact.Blocked:
		state, fix = "itself waiting for a dependency that is missing or in a cycle", "Correct the dependencies of"
	}
	found := about(f, Warning,
		prose.Say("{} {} for {}, which is {}.", prose.Objects(waiting), prose.Pick(len(waiting), "waits", "wait"), prose.Object(f.Other), state),
		prose.Say("{} {} first.", fix, prose.Object(f.Other)))
	found.Items, found.Blocks = waiting, true
	return found
}

func claimUnused(f kube.Fact) finding {
	return about(f, Error,
		prose.Say("{} waits for {} to bind, and will time out. {} has `WaitForFirstConsumer`, and no Pod mounts the claim.", owner(f), object(f), prose.Object(f.Other)),
		prose.Say("Add the claim together with the workload that mounts it, or give it a class that binds at once."))
}
