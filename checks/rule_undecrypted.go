package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// undecrypted reports objects that are still SOPS ciphertext when Flux applies them.
func undecrypted(facts []kube.Fact) []finding {
	return together(facts, fact.Undecrypted, func(group []kube.Fact) finding {
		f := group[0]
		message := prose.Say("{} would apply {} still encrypted, so workloads would read ciphertext.", owner(f), objects(group))
		if f.Case == fact.AlsoRefused {
			message = prose.Say("{} does not decrypt {}, so it will fail.", owner(f), objects(group))
		}
		found := aboutAll(group, Error, message, prose.Say("Keep the file's `sops` section, and give the Kustomization the key:"))
		found.Blocks = f.Case == fact.AlsoRefused
		if f.Hint == "" {
			found.Example = "spec:\n  decryption:\n    provider: sops\n    secretRef:\n      name: sops-age # the Secret with the key"
		}
		return found
	})
}
