package checks

import (
	"fmt"
	"strings"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/kube"
)

// These faults of order bite at the merge (dry-run) or at a rebuild
// (fresh-cluster), and have the same fix either way.

const secondKustomization = `# In the Kustomization %[3]s/%[4]s:
spec:
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: %[2]s-config
  namespace: %[1]s
spec:
  dependsOn:
    - name: %[4]s
      namespace: %[3]s
  path: ./%[2]s-config # the objects move here
  # and sourceRef, interval and prune as in %[2]s`

// withDeadlock adds that f.Other, which provides what f.Owner lacks, waits for f.Owner.
func withDeadlock(found finding, f kube.Fact) finding {
	found.Message = found.Message.Then("{} would provide it, but waits for {}, so retrying does not help.",
		prose.Object(f.Other), owner(f))
	if isRelease(f.Owner) {
		found.Hint = prose.Say("Reverse the order, so that the release waits for {} with `dependsOn`, "+
			"or turn the object off in the release's values.", prose.Object(f.Other))
		return found
	}
	if isOperators(f.Owner) {
		found.Hint = prose.Say("Put the templates into `spec.steps`, with the objects that need it in a later step than {}, "+
			"or remove the wait from `dependsOn`.", prose.Object(f.Other))
		return found
	}
	// A Kustomization cannot depend on a release, only on the one that holds it.
	first := f.Other
	if isRelease(first) || isOperators(first) {
		first = f.Owner
	}
	namespace, name := namespaceAndName(f.Owner)
	firstNamespace, firstName := namespaceAndName(first)
	found.Hint = prose.Say("Move the objects that need it to a second Kustomization with `dependsOn`, and set `wait: true` on {}. "+
		"If they run already, first merge a change that annotates them with {}, or the move may delete them and their data.",
		prose.Object(first), keepMarker(f.Owner))
	found.Example = fmt.Sprintf(secondKustomization, namespace, name, firstNamespace, firstName)
	return found
}

// withoutRetries adds that a release gives up after one attempt.
func withoutRetries(found finding) finding {
	found.Message = found.Message.Then("The release has no install retries, so it stays failed even once the kind is there.")
	if found.Example == "" {
		found.Hint = found.Hint.Then("To make the release retry, set:")
		found.Example = "spec:\n  install:\n    remediation:\n      retries: -1"
	}
	return found
}

func namespaceAndName(ownerID string) (namespace, name string) {
	_, rest, _ := strings.Cut(ownerID, "/")
	namespace, name, _ = strings.Cut(rest, "/")
	return namespace, name
}
