package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// undefinedVariable reports variables that a lenient controller replaces with nothing.
func undefinedVariable(facts []kube.Fact) []finding {
	return together(facts, fact.VariableBlank, func(group []kube.Fact) finding {
		f := group[0]
		n := len(f.Items)
		return aboutAll(group, Warning,
			prose.Say("The {} {} {} no value, so Flux leaves a blank in {}.",
				prose.Pick(n, "variable", "variables"), prose.List(f.Items), prose.Pick(n, "has", "have"), objects(group)),
			prose.Say("Define {} under `spec.postBuild`, give a default as in `${NAME:=value}`, or write `$${NAME}` to keep the text. "+
				"From Flux 2.9 on, this fails the build.", prose.Pick(n, "it", "them")))
	})
}
