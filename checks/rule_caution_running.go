package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// runningApps points at changes that Flux applies, and after which an app may suffer.
func runningApps(facts []kube.Fact) []finding {
	return slices.Concat(
		each(facts, fact.ReplicasDropped, replicasDropped),
		each(facts, fact.ReplicasReset, replicasReset),
		each(facts, fact.StartsEmpty, startsEmpty),
		each(facts, fact.DrainBlocked, drainBlocked),
		each(facts, fact.DNSCutOff, dnsCutOff),
		together(facts, fact.CronJobSuspended, func(group []kube.Fact) finding {
			return aboutAll(group, Notice,
				prose.Say("{} will be suspended, and start no more Jobs.", objects(group)),
				prose.Say("Check that nothing, such as a backup, relies on those Jobs."))
		}),
	)
}

// fromTo ends a sentence with the numbers of replicas, which a report without values lacks.
func fromTo(f kube.Fact) prose.Text {
	if len(f.Items) != 2 {
		return nil
	}
	return prose.Say(" from {} to {}", prose.Name(f.Items[0]), prose.Name(f.Items[1]))
}

func replicasDropped(f kube.Fact) finding {
	message := prose.Say("The manifest of {} no longer sets its replicas, so they fall{}.", object(f), fromTo(f))
	hint := prose.Say("Keep `spec.replicas` unless one Pod is enough.")
	if f.Other != "" {
		message = message.Then("{} raises them again only after the other Pods have been stopped.", prose.Object(f.Other))
		hint = prose.Say("Merge at a quiet time. Or merge the autoscaler first, and remove `spec.replicas` once it has changed the number, since it then owns that field.")
	}
	return about(f, Notice, message, hint)
}

func replicasReset(f kube.Fact) finding {
	message := prose.Say("Flux will reset the replicas of {}{}.", object(f), fromTo(f))
	hint := prose.Say("If the present number is right, set it in {}.", manifest(f))
	if f.Other != "" {
		message = message.Then("That undoes what {} has chosen, until it scales again.", prose.Object(f.Other))
		hint = prose.Say("Merge at a quiet time. To end the conflict, leave `spec.replicas` out where an autoscaler runs; many charts have a value for that.")
	}
	return about(f, Notice, message, hint)
}

func startsEmpty(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("{} will start on an empty volume: it mounts the new {} in place of {}.", object(f), prose.Object(f.Subject), prose.Objects(f.Items)),
		prose.Say("To go on with the data, keep the claim's old name. Many charts have a value such as `existingClaim` or `fullnameOverride` for that."))
}

func drainBlocked(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("{} will let none of its Pods be evicted, so a node that runs one cannot be drained or upgraded.", prose.Object(f.Other)),
		prose.Say("Run more replicas than the budget demands, or set its `maxUnavailable: 1`."))
}

func dnsCutOff(f kube.Fact) finding {
	return about(f, Notice,
		prose.Say("After the change to {}, no egress policy lets the Pods of {} reach DNS, so they cannot resolve any name.", object(f), prose.Objects(f.Items)),
		prose.Say("Allow egress to the namespace `kube-system` on port 53, over UDP and TCP. On OpenShift it is `openshift-dns` on port 5353."))
}
