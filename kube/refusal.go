package kube

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// refuse records that the owner fails on an object. refusal is the server's, if it was asked.
func (e *evaluation) refuse(ef *effect, fact Fact, refusal error) {
	ef.refused = true
	e.fail(ef.stage)
	field, cause := "", fact.Subject
	if refusal != nil {
		field, cause = mask.Field(refusal), refusal.Error()
	}
	fact.File, fact.Line = e.merge.place(ef.manifest, field)
	if cluster.WebhookDown(refusal) {
		e.note(fact, ef) // It says nothing about the object, so it must not pass as old.
	} else {
		e.noteFailure(fact, ef, cause)
	}
}

// refusedBy records the server's refusal.
func (e *evaluation) refusedBy(ef *effect, live *unstructured.Unstructured, result dryrun.Result) {
	fact := Fact{Kind: Refused, Detail: e.told(ef, result.Refusal, live)}
	switch definition, waiting := e.arriving(definitionOf(ef.host, ef.GroupKind)); {
	case len(result.Stripped) > 0:
		fact.Kind, fact.Items = RefusedOnceStripped, e.paths(ef, result.Stripped)
	case cluster.WebhookDown(result.Refusal):
		fact.Hint = "Bring the admission webhook back, and check again."
	case cluster.Denied(result.Refusal):
		fact.Hint = "Give the service account that Flux applies it as the right to, or remove the object."
	case ef.manifest.encrypted:
		fact = Fact{Kind: Undecrypted, Subject: "refused", Hint: e.whyEncrypted(), Old: e.wasEncrypted(ef)}
	case ef.manifest.substituted && strings.Contains(result.Refusal.Error(), "expected string, got"):
		fact.Hint = "If a variable fills the field: kustomize drops the quotes around it, so a value like 80 or true is no string. " +
			"Write ${quote}${NAME}${quote}, with a variable named quote that holds a double quote."
	case strings.Contains(result.Refusal.Error(), "may not be specified when strategy `type` is 'Recreate'"):
		fact.Hint = "The server filled rollingUpdate in, and an apply cannot remove it. First merge a change that sets rollingUpdate in Git, and then this one."
	case waiting != flux.ID{}:
		fact.Hint = e.names.owner(waiting) + " changes its CRD, but waits for this owner: move the object to a Kustomization that depends on it."
	case definition != nil && definition.action == Update && sameContent(e.baseOf(ef), ef.manifest):
		fact.Hint = "This change edits the object's CRD: make the object fit the new schema, or keep the old one."
	}
	e.refuse(ef, fact, result.Refusal)
	if result.Recreated { // The live object is gone by then.
		ef.action, ef.deleted, ef.certain = Delete, live, true
		e.settleCause(ef)
	}
}

// told returns what may be told of a refusal.
func (e *evaluation) told(ef *effect, refusal error, live *unstructured.Unstructured) string {
	if ef.GroupKind == flux.SecretKind {
		return mask.SecretRefusal(refusal)
	}
	var liveFields any
	if live != nil {
		liveFields = live.Object
	}
	return e.lens(e.run, ef).Refusal(refusal, flux.BuiltIn(ef.resource.GroupVersionKind) != nil, liveFields)
}

// paths returns paths of an effect's object as they may be shown, sorted. Those of a Secret end ahead of its keys.
func (e *evaluation) paths(ef *effect, paths []diff.Path) []string {
	lens := e.lens(e.run, ef)
	shown := make([]string, len(paths))
	for i, path := range paths {
		if ef.GroupKind == flux.SecretKind {
			path = path[:1]
		}
		shown[i] = lens.Path(path).String()
	}
	slices.Sort(shown)
	return slices.Compact(shown)
}

var deprecation = regexp.MustCompile(`^\S+/?v\d\S* \S+ is deprecated|^v\d\S* \S+ is deprecated`)

// noteWarnings records that the server calls an object's API version deprecated.
func (e *evaluation) noteWarnings(ef *effect, warnings []string) {
	for _, warning := range warnings {
		if deprecation.MatchString(warning) && !strings.ContainsAny(warning, `"`) {
			base := e.baseOf(ef)
			e.note(Fact{Kind: APIDeprecated, Detail: warning, Old: e.isOld(base != nil && base.Real.GetAPIVersion() == ef.manifest.Real.GetAPIVersion())}, ef)
			return
		}
	}
}

// isOld reports whether a fact that holds on the base counts as old. In an audit none does.
func (r *run) isOld(onBase bool) bool { return onBase && !r.request.Audit }
