package checks

import (
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// podRefused reports workloads that Flux applies, and whose Pods the cluster does not admit.
func podRefused(facts []kube.Fact) []finding {
	return slices.Concat(
		together(facts, fact.PodRefused, podsStuck),
		together(facts, fact.PodsIrreplaceable, podsIrreplaceable),
	)
}

func podsStuck(group []kube.Fact) finding {
	f, n := group[0], len(group)
	its := prose.Pick(n, "its", "their")
	var message prose.Text
	switch f.Case {
	case fact.Claims:
		message = prose.Say("The cluster will refuse the volume claims of {}, so {} new Pods will not start.", objects(group), its)
	case fact.ForJob:
		message = prose.Say("The cluster will refuse the Pods of {}, so {} not run.", objects(group), prose.Pick(n, "it will", "they will"))
	case fact.ToStart:
		message = prose.Say("The cluster will refuse Pods that {} {} to start.", objects(group), prose.Pick(n, "needs", "need"))
	case fact.ToScale:
		message = prose.Say("The cluster will refuse Pods that {} {} to scale up.", objects(group), prose.Pick(n, "needs", "need"))
	case fact.Racing:
		message = prose.Say("{} will get stuck if other workloads use up the quota first, since it has no room for all that they need.", objects(group))
	case fact.Outage:
		message = prose.Say("{} will go down: {} running Pods are deleted first, and the cluster will refuse the new ones.", objects(group), its)
	default:
		message = prose.Say("The rollout of {} will get stuck, because the cluster will refuse {} new Pods.", objects(group), its)
	}
	if f.Old {
		message = message.Then("That is so on the base branch too.")
	}
	found := aboutAll(group, Error, message.Then("{}", refuser(f)), admissionHint(f))
	found.Blocks = false // Flux applies the change all the same.
	return found
}

func podsIrreplaceable(group []kube.Fact) finding {
	f, n := group[0], len(group)
	message := prose.Say("After this change the cluster will refuse new Pods of {}. Those that run will stay, but will not come back once they are evicted or restarted.", objects(group))
	if !slices.ContainsFunc(group, func(f kube.Fact) bool { return f.Object.Kind != "CronJob" }) {
		message = prose.Say("After this change the cluster will refuse the Pods of {}, so {} no longer run.", objects(group), prose.Pick(n, "it will", "they will"))
	}
	return aboutAll(group, Warning, message.Then("{}", refuser(f)), admissionHint(f))
}

// refuser says which object is the cause, if that is known.
func refuser(f kube.Fact) prose.Text {
	switch kind, _, _ := strings.Cut(f.Other, "/"); kind {
	case "":
		return prose.Say("Admission does not let them in.")
	case "Namespace":
		return prose.Say("They do not meet the Pod Security level of {}.", prose.Object(f.Other))
	case "ServiceAccount", "PriorityClass", "RuntimeClass":
		return prose.Say("They name {}, which will not exist.", prose.Object(f.Other))
	default:
		return prose.Say("{} does not allow them.", prose.Object(f.Other))
	}
}

func admissionHint(f kube.Fact) prose.Text {
	switch kind, _, _ := strings.Cut(f.Other, "/"); {
	case kind == "Namespace":
		return prose.Say("Make the Pods meet that level. If they need these privileges, run them in a namespace whose " +
			"`pod-security.kubernetes.io/enforce` label allows them.")
	case kind == "ServiceAccount", kind == "PriorityClass", kind == "RuntimeClass":
		return prose.Say("Keep or add the {}, or have the workload name one that exists.", prose.Name(kind))
	case kind == "LimitRange":
		return prose.Say("Bring the requests and limits within the LimitRange, or widen it.")
	case kind == "ResourceQuota" && f.Cause == fact.QuotaTerms:
		return prose.Say("Set these resources on every container, init containers included, or give the namespace a LimitRange with defaults for them.")
	case kind == "ResourceQuota" && f.Kind == fact.PodRefused && f.Case == fact.Usual && f.Object.Kind == "Deployment":
		return prose.Say("Raise the quota, or ask for less. If only the extra Pods of the rollout do not fit, " +
			"`maxUnavailable: 1` lets an old Pod go first, at the cost of running one short meanwhile.")
	case kind == "ResourceQuota":
		return prose.Say("Raise the quota, or ask for less.")
	case kind == "ValidatingAdmissionPolicy":
		return prose.Say("Make the workload meet the policy, or have the policy's owner exempt it.")
	case f.Cause == fact.WebhookDown:
		return prose.Say("Bring the admission webhook back, and check again.")
	default:
		return prose.Say("Correct what the error names in {}.", manifest(f))
	}
}
