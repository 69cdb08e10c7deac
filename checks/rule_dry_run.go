package checks

import (
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// dryRun reports objects that the cluster will not accept.
func dryRun(facts []kube.Fact) []finding {
	return slices.Concat(
		together(facts, kube.Refused, refused),
		each(facts, kube.RefusedOnceStripped, refusedOnceStripped),
		grouped(ofKind(facts, kube.KindMissing), causeAndKind, kindMissing),
		together(facts, kube.NamespaceMissing, namespaceMissing),
	)
}

func refused(group []kube.Fact) finding {
	f := group[0]
	return aboutAll(group, Error,
		prose.Say("The cluster refuses {}, so {} fails.", objects(group), owner(f)),
		refusalHint(f))
}

// refusalHint knows the refusals whose fix is not a better value.
func refusalHint(f kube.Fact) prose.Text {
	switch {
	case strings.Contains(f.Detail, "immutable") && isRelease(f.Owner):
		return prose.Say("Helm cannot change this field in place. Undo the change, or have the chart give the object a new name.")
	case strings.Contains(f.Detail, "immutable"):
		return prose.Say("This field cannot change in place. Undo the change, rename the object, or annotate it with " +
			"`kustomize.toolkit.fluxcd.io/force: enabled` to have Flux delete it and make it again.")
	case strings.Contains(f.Detail, "is forbidden: User"):
		return prose.Say("Give the service account of {} this right, or move the object to an owner that has it.", owner(f))
	default:
		return prose.Say("Mend what the error names, in {}.", manifest(f))
	}
}

func refusedOnceStripped(f kube.Fact) finding {
	return about(f, Error,
		prose.Say("Flux takes {} over and removes {}, which kubectl set. The cluster refuses what is left, so {} fails.",
			object(f), fields(f.Items), owner(f)),
		keepFieldsHint(f))
}

func kindMissing(group []kube.Fact) finding {
	f := group[0]
	found := aboutAll(group, Error,
		prose.Say("The cluster will not know the kind {}, so {} fails at {}.", kindOf(f.Object), owner(f), objects(group)),
		prose.Say("Check the spelling of the kind and its API version, or install its CRD first and wait for that with `dependsOn`."))
	if isRelease(f.Owner) && f.Hint == "" {
		found.Hint = prose.Say("Switch the object off in the release's values, or install its CRD first and wait for that with `dependsOn`.")
	}
	if f.Other != "" {
		found = withDeadlock(found, f)
	}
	if f.Subject == "no-retries" {
		found = withoutRetries(found)
	}
	return found
}

func namespaceMissing(group []kube.Fact) finding {
	f := group[0]
	if f.Subject == "" {
		return aboutAll(group, Error,
			prose.Say("{} {} no namespace, so {} fails.", objects(group), prose.Pick(len(group), "names", "name"), owner(f)),
			prose.Say("Set `metadata.namespace`, `namespace` in the kustomization file, or `spec.targetNamespace`."))
	}
	hint := prose.Say("Add a Namespace of that name, here or in a Kustomization that `dependsOn` names.")
	if isRelease(f.Owner) {
		hint = prose.Say("Add a Namespace of that name to Git, or set `spec.install.createNamespace: true`.")
	}
	if len(f.Items) > 0 {
		hint = prose.Say("Did you mean {}?", f.Items[0]).Then("{}", hint)
	}
	found := aboutAll(group, Error,
		prose.Say("The namespace {} will not exist, so {} fails at {}.", f.Subject, owner(f), objects(group)), hint)
	if f.Other != "" {
		found = withDeadlock(found, f)
	}
	return found
}
