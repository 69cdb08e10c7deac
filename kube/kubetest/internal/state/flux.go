package state

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/pkg/apis/meta"
)

const sourceGroup = "source.toolkit.fluxcd.io"

// IsOwner reports whether the object is a Kustomization or HelmRelease that is not suspended.
func IsOwner(obj Object) bool {
	group := obj.GroupVersionKind().Group
	return (group == "kustomize.toolkit.fluxcd.io" || group == "helm.toolkit.fluxcd.io") && !suspended(obj)
}

// IsSource reports whether source-controller reconciles the object.
func IsSource(obj Object) bool {
	return obj.GroupVersionKind().Group == sourceGroup && !suspended(obj) &&
		obj.GetKind() != "ExternalArtifact" && field[string](obj, "spec", "type") != "oci"
}

// IsFlux reports whether the object is of one of Flux's kinds.
func IsFlux(obj Object) bool {
	return strings.HasSuffix(obj.GroupVersionKind().Group, ".toolkit.fluxcd.io")
}

func suspended(obj Object) bool { return field[bool](obj, "spec", "suspend") }

// Blocked reports whether the object is an owner that waits for another.
func Blocked(obj Object) bool {
	return IsOwner(obj) && conditionOf(obj, meta.ReadyCondition).reason == meta.DependencyNotReadyReason
}

// IsReadyRelease reports whether the object is a HelmRelease that is ready, and not suspended.
func IsReadyRelease(obj Object) bool {
	return obj.GetKind() == "HelmRelease" && IsOwner(obj) && conditionOf(obj, meta.ReadyCondition).status == "True"
}

// MadeBy reports whether a HelmRelease has applied the object, or keeps its history in it.
func MadeBy(obj, release Object) bool {
	labels := obj.GetLabels()
	return Owner(obj) == Name(release) || labels["owner"] == "helm" && obj.GetNamespace() == field[string](release, "status", "storageNamespace") &&
		slices.ContainsFunc(field[[]any](release, "status", "history"), func(entry any) bool {
			fields, _ := entry.(map[string]any)
			return fields["name"] == labels["name"]
		})
}

// Attempted reports whether an owner has ever got as far as building a revision.
func Attempted(owner Object) bool {
	return field[string](owner, "status", "lastAttemptedRevision") != ""
}

// Contested reports whether the object is in the inventory of more than one owner.
func (s State) Contested(obj Object) bool {
	id := object.UnstructuredToObjMetadata(obj).String()
	return len(s.Select(func(owner Object) bool {
		return IsOwner(owner) && slices.ContainsFunc(field[[]any](owner, "status", "inventory", "entries"), func(entry any) bool {
			fields, _ := entry.(map[string]any)
			return fields["id"] == id
		})
	})) > 1
}

// Failures maps the owners whose own reconcile failed to their errors.
func (s State) Failures() map[string]string {
	failures := map[string]string{}
	for _, owner := range s.Select(IsOwner) {
		if ready := conditionOf(owner, meta.ReadyCondition); ready.status == "False" && !Blocked(owner) {
			failures[Name(owner)] = ready.message
		}
	}
	return failures
}

// SourceBusy reports whether the object is a source on which source-controller has work left.
func (s State) SourceBusy(obj Object) bool {
	if !IsSource(obj) || unfinished(obj) || conditionOf(obj, meta.ReadyCondition).generation < obj.GetGeneration() {
		return IsSource(obj)
	}
	if obj.GetKind() != "HelmChart" || conditionOf(obj, meta.ReadyCondition).status != "True" {
		return false
	}
	revision := s.sourceRevision(obj)
	return revision != "" && revision != field[string](obj, "status", "observedSourceArtifactRevision")
}

// Busy reports whether a controller of Flux has work left on the object, or it is being deleted.
func (s State) Busy(obj Object) bool {
	switch {
	case obj.GetDeletionTimestamp() != nil || s.SourceBusy(obj):
		return true
	case !IsOwner(obj):
		return false
	case unfinished(obj):
		return true
	}
	// An owner that is not ready may have stopped before it noted a revision or generation.
	revision := s.sourceRevision(obj)
	if ready := conditionOf(obj, meta.ReadyCondition); ready.status != "True" {
		return revision != "" && ready.reason == meta.ArtifactFailedReason && missesSource.MatchString(ready.message)
	}
	return field[int64](obj, "status", "observedGeneration") < obj.GetGeneration() ||
		revision != "" && revision != field[string](obj, "status", "lastAttemptedRevision")
}

// missesSource matches the errors of a controller whose cache does not yet hold a source, or its artifact.
var missesSource = regexp.MustCompile(`artifact not found|` + regexp.QuoteMeta(sourceGroup) + ` "[^"]*" not found`)

func unfinished(obj Object) bool {
	requested := field[string](obj, "metadata", "annotations", meta.ReconcileRequestAnnotation)
	status := conditionOf(obj, meta.ReadyCondition).status
	return status != "True" && status != "False" ||
		requested != "" && requested != field[string](obj, "status", "lastHandledReconcileAt")
}

// sourceRevision returns the revision on offer to a Kustomization, HelmChart or HelmRelease, if it is known.
func (s State) sourceRevision(obj Object) string {
	key := path.Join(sourceGroup, field[string](obj, "spec", "sourceRef", "kind"),
		cmp.Or(field[string](obj, "spec", "sourceRef", "namespace"), obj.GetNamespace()),
		field[string](obj, "spec", "sourceRef", "name"))
	if obj.GetKind() == "HelmRelease" {
		key = path.Join(sourceGroup, "HelmChart", field[string](obj, "status", "helmChart"))
	}
	if source := s[key]; source != nil && conditionOf(source, meta.ReadyCondition).status == "True" {
		return field[string](source, "status", "artifact", "revision")
	}
	return ""
}

// SameAs reports whether no controller of Flux has done anything between two states but report progress.
func (s State) SameAs(earlier State) bool {
	for key, obj := range s {
		if old := earlier[key]; IsOwner(obj) && old != nil && outcome(old) != outcome(obj) {
			return false
		}
	}
	return len(Changes(earlier, s)) == 0
}

func outcome(owner Object) [2]string {
	ready := conditionOf(owner, meta.ReadyCondition)
	return [2]string{ready.status, ready.reason}
}
