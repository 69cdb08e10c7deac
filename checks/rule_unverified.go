package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// shortReason is the length up to which a reason is part of the sentence, and no quotation.
const shortReason = 200

// unverified reports what a lasting limit kept preflux from judging.
func unverified(facts []kube.Fact) []finding {
	limit := func(f kube.Fact) string { return f.Detail + "\x00" + f.Hint }
	findings := grouped(ofKind(facts, fact.NotVerified), limit, func(group []kube.Fact) finding {
		var unjudged []string
		for _, f := range group {
			switch {
			case len(f.Items) > 0:
				unjudged = append(unjudged, f.Items...)
			case f.Object.Kind != "":
				unjudged = append(unjudged, f.Object.String())
			case f.Owner != "":
				unjudged = append(unjudged, f.Owner)
			}
		}
		unjudged = distinct(unjudged)
		what := prose.Objects(unjudged)
		if len(unjudged) == 0 {
			what = prose.Say("a part of this change")
		}
		found := about(group[0], Warning,
			prose.Say("preflux could not verify {}.", what),
			prose.Say("Review this part yourself, since it may change or fail in ways that the plan does not show."))
		found.Items = unjudged
		if reason := found.Quote; reason != "" && len(reason) <= shortReason {
			found.Message, found.Quote = prose.Say("preflux could not verify {}: {}.", what, fault(reason)), ""
		}
		return found
	})
	return append(findings, each(facts, fact.UnreadBroken, func(f kube.Fact) finding {
		return about(f, Warning,
			prose.Say("The folder {} no longer builds. No connected cluster reads its changed files, but any other that does will fail.", f.Subject),
			prose.Say("Correct what the error names, or remove the folder if nothing uses it."))
	})...)
}
