package checks

import (
	"slices"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// dryRun reports objects that the cluster will not accept.
func dryRun(facts []kube.Fact) []finding {
	return slices.Concat(
		grouped(ofKind(facts, fact.Refused), causeAndKind, refused),
		together(facts, fact.DeletionRefused, deletionRefused),
		each(facts, fact.RefusedOnceStripped, refusedOnceStripped),
		grouped(ofKind(facts, fact.KindMissing), causeAndKind, kindMissing),
		each(facts, fact.ReleaseRefused, releaseRefused),
		together(facts, fact.NamespaceMissing, namespaceMissing),
	)
}

func refused(group []kube.Fact) finding {
	f := group[0]
	found := aboutAll(group, Error,
		prose.Say("The cluster refuses {}, so {} will fail.", objects(group), owner(f)),
		refusalHint(f))
	found.Quote = gist(found.Quote)
	return found
}

func deletionRefused(group []kube.Fact) finding {
	f := group[0]
	hint := prose.Say("Something protects the object. Keep it in Git, or, if it really is to go, do what the error asks in an earlier pull request.")
	if f.Cause == fact.WebhookDown {
		hint = refusalHint(f)
	}
	return aboutAll(group, Error, prose.Say("The cluster refuses to delete {}, so {} will fail.", objects(group), owner(f)), hint)
}

func refusedOnceStripped(f kube.Fact) finding {
	return about(f, Error,
		prose.Say("Flux adopts {} and removes {}, which kubectl set. The cluster refuses what is left, so {} will fail.",
			object(f), fields(f.Items), owner(f)),
		keepFieldsHint(f))
}

func releaseRefused(f kube.Fact) finding {
	return about(f, Error, prose.Say("Helm cannot go on with the release of {}, so it will fail.", owner(f)), prose.Say("Correct what the error names."))
}

func kindMissing(group []kube.Fact) finding {
	f := group[0]
	found := aboutAll(group, Error,
		prose.Say("The cluster will not know the kind {}, so {} will fail to apply {}.", kindOf(f.Object), owner(f), objects(group)),
		prose.Say("Check the spelling of the kind and its API version, or install its CRD first and wait for that with `dependsOn`."))
	if isRelease(f.Owner) && f.Hint == "" {
		found.Hint = prose.Say("Turn the object off in the release's values, or install its CRD first and wait for that with `dependsOn`.")
	}
	if f.Other != "" {
		found = withDeadlock(found, f)
	}
	if f.Case == fact.NoRetries {
		found = withoutRetries(found)
	}
	return found
}

func namespaceMissing(group []kube.Fact) finding {
	f := group[0]
	if f.Subject == "" {
		hint := prose.Say("Set `metadata.namespace` in the manifest, `namespace` in the kustomization file, or the Kustomization's `spec.targetNamespace`.")
		if isOperators(f.Owner) {
			hint = prose.Say("Set `metadata.namespace` in the template. A ResourceSet does not fill in its own.")
		}
		return aboutAll(group, Error,
			prose.Say("{} {} no namespace, so {} will fail.", objects(group), prose.Pick(len(group), "has", "have"), owner(f)), hint)
	}
	hint := prose.Say("Add the Namespace {} to this Kustomization, or to one that it depends on.", f.Subject)
	if isRelease(f.Owner) {
		hint = prose.Say("Add the Namespace {} to Git, or set `spec.install.createNamespace: true`.", f.Subject)
	}
	if len(f.Items) > 0 {
		hint = prose.Say("Did you mean {}?", f.Items[0]).Then("{}", hint)
	}
	found := aboutAll(group, Error,
		prose.Say("The namespace {} will not exist, so {} will fail to apply {}.", f.Subject, owner(f), objects(group)), hint)
	if f.Other != "" {
		found = withDeadlock(found, f)
	}
	return found
}
