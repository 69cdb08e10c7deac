package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

const notAppliedRule = "not-applied"

// notApplied reports edits that wait for a failure which Flux has today.
func notApplied(facts []kube.Fact) []finding {
	obstacle := func(f kube.Fact) string { return f.Other }
	return grouped(ofKind(facts, fact.HeldBack), obstacle, func(group []kube.Fact) finding {
		var held []string
		for _, f := range group {
			if held = append(held, f.Items...); len(f.Items) == 0 && f.Owner != f.Other {
				held = append(held, f.Owner)
			}
		}
		f, what := group[0], prose.Say("this change")
		if held = distinct(held); len(held) > 0 {
			what = prose.Say("the change to {}", prose.Objects(held))
		}
		stuck := owner(f)
		if f.Other != "" {
			stuck = prose.Object(f.Other)
		}
		found := about(f, Warning,
			prose.Say("{} is stuck on the base branch already, so {} will not apply until that is mended.", stuck, what),
			prose.Say("Mend it first, or in this pull request. Otherwise the change takes effect later, whenever someone does."))
		found.Items = held
		return found
	})
}

// onceResumed keeps the findings that would fail the check or wait if nothing were suspended.
func (p Policy) onceResumed(findings []finding) []finding {
	var faults []finding
	for _, f := range findings {
		if !f.Old && (f.Level == Error || f.Review) {
			f.Level, f.Message = Warning, prose.Say("This will show once the suspended owner or source is resumed.").Then("{}", f.Message)
			faults = append(faults, f)
		}
	}
	return p.weigh(notAppliedRule, standing{}, faults)
}
