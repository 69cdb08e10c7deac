package checks

import (
	"slices"
	"strings"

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
	found.Quote = withoutContext(found.Quote)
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

// withoutContext keeps only the changed lines of the diff that the API server
// appends to some refusals. The others differ from object to object, and say nothing.
func withoutContext(refusal string) string {
	message, diff, found := strings.Cut(refusal, "\n@@ ")
	if !found {
		return refusal
	}
	lines := strings.Split(diff, "\n")[1:]
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" || line[0] == ' ' || line[0] == '@' })
	return strings.Join(append([]string{message}, lines...), "\n")
}

// refusalHint knows the refusals whose fix is not a better value.
func refusalHint(f kube.Fact) prose.Text {
	switch f.Cause {
	case fact.Immutable:
		return immutableHint(f)
	case fact.Denied:
		return prose.Say("If {} should manage this object, give its service account the right that the error names. Otherwise remove the object.", owner(f))
	case fact.WebhookDown:
		return prose.Say("Bring the admission webhook back, and check again.")
	default:
		return prose.Say("Correct what the error names in {}.", manifest(f))
	}
}

func immutableHint(f kube.Fact) prose.Text {
	cost := costOfDeleting(f.Object)
	switch {
	case isVolume(f.Object):
		return prose.Say("This field cannot change, so undo the change. To get the new setting, add a second claim and copy the data to it. "+
			"Do not force the change or rename the object, since both delete it.").Then("{}", cost)
	case isRelease(f.Owner):
		return prose.Say("Helm cannot change this field in place. Undo the change, or have the chart give the object a new name, "+
			"which deletes the old one.").Then("{}", cost)
	default:
		return prose.Say("This field cannot change in place. Undo the change, or annotate the object with "+
			"{} to have Flux delete it and create it again.", markerPrefix(f.Owner)+"force: enabled").Then("{}", cost)
	}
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
