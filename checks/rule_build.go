package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// build reports owners that cannot be rendered.
func build(facts []kube.Fact) []finding {
	return each(facts, fact.BuildFailed, func(f kube.Fact) finding {
		return about(f, Error,
			prose.Say("{} does not build, so Flux will apply none of its objects.", owner(f)),
			prose.Say("Correct what the error names. You can run `preflux plan` to try the build on your working tree."))
	})
}
