package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// build reports owners that cannot be rendered.
func build(facts []kube.Fact) []finding {
	return each(facts, kube.BuildFailed, func(f kube.Fact) finding {
		return about(f, Error,
			prose.Say("{} does not build, so Flux applies nothing of it.", owner(f)),
			prose.Say("Mend what the error names; `preflux plan` tries it again on your working tree."))
	})
}
