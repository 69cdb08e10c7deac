package takeover

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/preflux/preflux/kube/internal/flux"
)

const kubectlManager = "kubectl"

// A Controller is one that cleans an object up before it applies it.
type Controller struct {
	// Manager is its field manager.
	Manager string
	// optOut, if set, is the label or annotation that turns the cleanup off.
	optOut *flux.Marker
	// leftovers go whoever owns them.
	leftovers []leftover
	// takes reports whether it takes the fields of a manager besides kubectl.
	takes func(entry metav1.ManagedFieldsEntry) bool
}

// A leftover is a label or an annotation of an earlier owner.
type leftover struct{ section, key string }

var lastApplied = leftover{"annotations", corev1.LastAppliedConfigAnnotation}

// Kustomize returns kustomize-controller, given the values of its --override-manager.
func Kustomize(overrideManagers []string) Controller {
	return Controller{
		Manager: flux.KustomizeController, optOut: &flux.Merge,
		leftovers: []leftover{
			lastApplied, {"annotations", flux.MarkerPrefix + "checksum"}, {"annotations", "fluxcd.io/sync-checksum"}, {"labels", "fluxcd.io/sync-gc-mark"},
		},
		takes: func(entry metav1.ManagedFieldsEntry) bool {
			isPrefix := func(prefix string) bool { return strings.HasPrefix(entry.Manager, prefix) }
			return slices.ContainsFunc(overrideManagers, isPrefix) || isUpdate(entry) && isPrefix(flux.KustomizeController)
		},
	}
}

// Operator returns Flux Operator, given the values of its --override-manager.
func Operator(overrideManagers []string) Controller {
	return Controller{
		Manager: flux.Operator,
		leftovers: []leftover{
			lastApplied, {"annotations", "meta.helm.sh/release-name"}, {"annotations", "meta.helm.sh/release-namespace"},
			{"labels", flux.MarkerPrefix + "name"}, {"labels", flux.MarkerPrefix + "namespace"},
		},
		takes: func(entry metav1.ManagedFieldsEntry) bool {
			return slices.Contains(overrideManagers, entry.Manager) ||
				isUpdate(entry) && entry.Manager == "helm" || !isUpdate(entry) && entry.Manager == flux.KustomizeController
		},
	}
}

// OptsOut reports whether an object turns the cleanup off.
func (c Controller) OptsOut(object *unstructured.Unstructured) bool {
	return c.optOut != nil && c.optOut.On(object)
}

func isUpdate(entry metav1.ManagedFieldsEntry) bool {
	return entry.Operation == metav1.ManagedFieldsOperationUpdate
}

// isTaken reports whether the controller makes the entry's fields its own.
func (c Controller) isTaken(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && !c.isOwn(entry) &&
		(strings.HasPrefix(entry.Manager, kubectlManager) || isUpdate(entry) && strings.HasPrefix(entry.Manager, "before-first-apply") || c.takes(entry))
}

func (c Controller) isOwn(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == c.Manager && !isUpdate(entry)
}

// HasLeftovers reports whether an object has a label or an annotation that the controller removes.
func (c Controller) HasLeftovers(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(c.leftovers, func(l leftover) bool { return has(object, "metadata", l.section, l.key) })
}

func (c Controller) leftoverFields() *fieldpath.Set {
	set := fieldpath.NewSet()
	for _, l := range c.leftovers {
		set.Insert(fieldpath.MakePathOrDie("metadata", l.section, l.key))
	}
	return set
}
