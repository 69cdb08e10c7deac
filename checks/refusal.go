package checks

import (
	"regexp"
	"slices"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
)

// The advice on immutable fields and claims is followed under Flux's controllers by TestFidelityAdviceWorks in package kube.

// refusalHint knows the refusals whose fix is not a better value.
func refusalHint(f kube.Fact) prose.Text {
	switch f.Cause {
	case fact.Immutable:
		return immutableHint(f)
	case fact.ClaimTemplates:
		return prose.Say("A StatefulSet's `volumeClaimTemplates` cannot change in place, and new ones never alter the claims that exist. "+
			"To grow the volumes, raise the size in each claim by hand, which needs `allowVolumeExpansion` on their class.").Then("{}", replaceStatefulSet)
	case fact.NoExpansion:
		return prose.Say("If the driver of the claim's StorageClass can grow volumes, first merge a change that sets `allowVolumeExpansion: true` on that class. " +
			"Otherwise undo the change, add a second claim, and copy the data to it.")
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
	case f.Object.Kind == "StatefulSet":
		return prose.Say("This field cannot change in place.").Then("{}", replaceStatefulSet).
			Then("If the selector changes, delete the old Pods after the merge.")
	case f.Object.Kind == "CustomResourceDefinition":
		return prose.Say("This field cannot change, so undo the change. Do not force it, since that deletes the CRD.").Then("{}", cost)
	case isRelease(f.Owner):
		return prose.Say("Helm cannot change this field in place. Undo the change, have the chart give the object a new name, "+
			"or delete the object by hand just before you merge.").Then("{}", cost)
	default:
		return prose.Say("This field cannot change in place. Undo the change, or annotate the object with "+
			"{} to have Flux delete it and create it again.", markerPrefix(f.Owner)+"force: enabled").Then("{}", cost)
	}
}

// replaceStatefulSet tells the one way to a new StatefulSet that keeps the claims under every retention policy.
const replaceStatefulSet prose.Words = "Just before you merge, delete the StatefulSet with `kubectl delete --cascade=orphan`, which keeps its Pods and claims, " +
	"and check again. Do not rename it, since a StatefulSet of another name starts on empty claims."

// gist returns a refusal without the parts that bury its cause.
func gist(refusal string) string { return withoutDumps(withoutContext(refusal)) }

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

// dump matches a struct that the API server prints as an invalid value, up to the words that follow it.
var dump = regexp.MustCompile(`Invalid value: [\w.*&\[\]]*\{(?:"(?:[^"\\]|\\.)*"|[^"])*?[}\]]: `)

// withoutDumps leaves the long structs out of a refusal, such as a Job's whole Pod template.
func withoutDumps(refusal string) string {
	const long = 200
	return dump.ReplaceAllStringFunc(refusal, func(match string) string {
		if len(match) < long {
			return match
		}
		return "Invalid value: {…}: "
	})
}
