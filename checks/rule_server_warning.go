package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// serverWarning passes on each warning of the API server once, however many objects it is about.
func serverWarning(facts []kube.Fact) []finding {
	words := func(f kube.Fact) string { return f.Detail }
	return grouped(ofKind(facts, fact.ServerWarns), words, func(group []kube.Fact) finding {
		message := prose.Say("The cluster accepts the change to {} with a warning.", objects(group))
		if group[0].Detail == "" {
			return aboutAll(group, Notice, message.Then("Its words are left out, since they may quote a secret."),
				prose.Say("To read it, send the object yourself with `kubectl apply --dry-run=server`."))
		}
		return aboutAll(group, Notice, message, prose.Say("Correct what it names, since a policy that warns today may refuse later."))
	})
}
