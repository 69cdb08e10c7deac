package source

import (
	"context"
	"slices"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A reference is a field of a source that names an object which source-controller must find.
type reference struct {
	field string
	to    flux.ID
}

// referencesOf returns the Secrets and the service account that a source's own spec needs.
func referencesOf(ref flux.ID, object *unstructured.Unstructured) (references []reference) {
	if object == nil || ref.Kind == sourcev1.HelmChartKind {
		return nil
	}
	spec, _ := decodeSpec[accessSpec](object) // Whoever reads the source reports a malformed one.
	add := func(field string, kind schema.GroupKind, name string) {
		if name != "" {
			references = append(references, reference{field, flux.NewID(kind, ref.Namespace, name)})
		}
	}
	add("spec.secretRef", flux.SecretKind, spec.SecretRef.Name)
	add("spec.certSecretRef", flux.SecretKind, spec.CertSecretRef.Name)
	add("spec.proxySecretRef", flux.SecretKind, spec.ProxySecretRef.Name)
	add("spec.verify.secretRef", flux.SecretKind, spec.Verify.SecretRef.Name)
	if ref.Kind == sourcev1.OCIRepositoryKind {
		add("spec.serviceAccountName", flux.AccountKind, spec.ServiceAccountName)
	}
	return references
}

// Needs returns the Secrets and the service account that a source names. The source may be nil.
func Needs(id flux.ID, object *unstructured.Unstructured) (needs []flux.ID) {
	for _, reference := range referencesOf(id, object) {
		needs = append(needs, reference.to)
	}
	return needs
}

// checkReferences fails as source-controller does if a source names an object that will
// not exist. It does so even if the server is open to all, or preflux has the content at hand.
func (r *Resolver) checkReferences(ctx context.Context, ref flux.ID, object *unstructured.Unstructured) error {
	for _, reference := range referencesOf(ref, object) {
		err := r.require(ctx, reference)
		if fault.Is(err, fault.Failed) && r.isFleet(ref, object) && r.managesWithout(ctx, ref, reference) {
			continue
		}
		if err == nil && reference.to.GroupKind == flux.AccountKind {
			err = r.requirePullSecrets(ctx, reference.to)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Resolver) require(ctx context.Context, reference reference) error {
	if r.Absent == nil {
		return nil
	}
	switch absent, err := r.Absent(ctx, reference.to); {
	case fault.Is(err, fault.Temporary):
		return err
	case absent:
		return fault.Failf("%s names %s, which does not exist", reference.field, reference.to).
			Fix("Create it, or take the reference out if the source does not need it.")
	}
	return nil
}

func (r *Resolver) requirePullSecrets(ctx context.Context, account flux.ID) error {
	object, err := r.Objects.Get(ctx, account)
	if fault.Is(err, fault.Temporary) {
		return err
	}
	for _, name := range pullSecretsOf(object.Unstructured) {
		if err := r.require(ctx, reference{"the imagePullSecrets of its service account", flux.NewID(flux.SecretKind, account.Namespace, name)}); err != nil {
			return err
		}
	}
	return nil
}

// isFleet reports whether a source serves the repository that is planned.
func (r *Resolver) isFleet(ref flux.ID, object *unstructured.Unstructured) bool {
	return r.isMapped(ref) || SameRepository(text(object, "spec", "url"), r.URL)
}

// managesWithout reports whether the live source already lacks what it names, and
// does not say that it fails. So it is in a cluster that only stands in for the real one.
func (r *Resolver) managesWithout(ctx context.Context, ref flux.ID, missing reference) bool {
	live, _ := r.Objects.Live(ctx, ref)
	if target, _ := r.Objects.Live(ctx, missing.to); target != nil || !slices.Contains(referencesOf(ref, live), missing) {
		return false
	}
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	return !slices.ContainsFunc(conditions, func(item any) bool {
		condition, _ := item.(map[string]any)
		return condition["type"] == "Ready" && condition["status"] == "False"
	})
}

// pullSecretsOf returns the names of a service account's pull secrets. The account may be nil.
func pullSecretsOf(account *unstructured.Unstructured) (names []string) {
	if account == nil {
		return nil
	}
	items, _, _ := unstructured.NestedSlice(account.Object, "imagePullSecrets")
	for _, item := range items {
		secret, _ := item.(map[string]any)
		if name, _ := secret["name"].(string); name != "" {
			names = append(names, name)
		}
	}
	return names
}
