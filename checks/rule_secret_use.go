package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// secretUse reports the secrets that would go to code which the change brings, and that stand-ins have replaced.
func secretUse(facts []kube.Fact) []finding {
	use := func(f kube.Fact) string { return f.Owner + "\x00" + f.Subject }
	return grouped(ofKind(facts, fact.SecretUsed), use, func(group []kube.Fact) finding {
		const most = 4
		var all []string
		for _, f := range group {
			all = append(all, f.Items...)
		}
		all = distinct(all)
		var secrets []prose.Text
		for _, secret := range all[:min(len(all), most)] {
			secrets = append(secrets, prose.Foreign(secret))
		}
		if len(all) > most {
			secrets = append(secrets, prose.Say("{} more", len(all)-most))
		}
		f := group[0]
		f.Items = all
		return about(f, Warning,
			prose.Say("In {}, {} would go to {}. preflux used stand-ins, so this part is not verified yet.", owner(f), prose.And(secrets), prose.Foreign(f.Subject)),
			prose.Say("The result could give the secret away, so a second person must first read that code. "+
				"Once they accept it, preflux plans the change with the real values."))
	})
}
