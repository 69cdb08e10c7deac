package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// unusedValue reports Helm values that the chart ignores.
func unusedValue(facts []kube.Fact) []finding {
	value := func(f kube.Fact) string { return f.Kind.String() + "\x00" + f.Subject + "\x00" + f.Other }
	return grouped(ofKind(facts, fact.ValueUnused, fact.ValueDropped), value, func(group []kube.Fact) finding {
		f, owners := group[0], ownerIDs(group)
		releases, sets := prose.Objects(owners), prose.Pick(len(owners), "sets", "set")
		message := prose.Say("{} {} the value {}, which the chart neither declares nor reads, so it has no effect.", releases, sets, f.Subject)
		hint := prose.Say("Check its spelling and indentation against the chart's `values.yaml`, or remove it.")
		if f.Kind == fact.ValueDropped {
			message = prose.Say("{} {} the value {}, which the old chart knew and the new one ignores.", releases, sets, f.Subject)
			hint = prose.Say("Look for its replacement in the chart's upgrade notes, or remove it.")
		}
		if f.Other != "" {
			hint = prose.Say("Did you mean {}?", f.Other)
		}
		found := about(f, Warning, message, hint)
		if len(owners) > 1 {
			found.Objects = owners
		}
		return found
	})
}
