package checks

import (
	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// secretUse reports the secrets that would go to code which the change brings, and that stand-ins have replaced.
func secretUse(facts []kube.Fact) []finding {
	return together(facts, fact.SecretUsed, func(group []kube.Fact) finding {
		f := group[0]
		const most = 6
		var secrets []prose.Text
		for _, secret := range f.Items[:min(len(f.Items), most)] {
			secrets = append(secrets, prose.Foreign(secret))
		}
		if len(f.Items) > most {
			secrets = append(secrets, prose.Say("{} more", len(f.Items)-most))
		}
		return aboutAll(group, Warning,
			prose.Say("In {}, {} would go to {}. preflux used stand-ins, so this part is not verified yet.", objects(group), prose.And(secrets), prose.Foreign(f.Subject)),
			prose.Say("The result could give the secret away, so a second person must first read that code. "+
				"Once they accept it, preflux plans the change with the real values."))
	})
}
