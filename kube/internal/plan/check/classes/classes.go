// Package classes finds the storage, ingress, priority and runtime classes that objects name, and that will not exist.
package classes

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Check is an [after.Check].
func Check(ctx context.Context, c *after.Cluster) (findings []after.Finding, err error) {
	if c.AnyUnrendered() {
		return nil, nil
	}
	for v, e := range c.Declared() {
		if e.MadeUp() {
			continue
		}
		for _, ref := range referencesIn(e.Manifest) {
			found, err := check(ctx, c, v, e, ref)
			if fault.Is(err, fault.Temporary) {
				return findings, err
			}
			if findings = append(findings, found...); err != nil && e.Changes() && e.Status != effect.Unjudged {
				findings = append(findings, after.Unverified(err, v, e))
			}
		}
	}
	return findings, nil
}

// fields holds the kind of class that each field names.
var fields = map[string]schema.GroupKind{
	"storageClassName":  flux.StorageClassKind,
	"ingressClassName":  flux.IngressClassKind,
	"priorityClassName": flux.PriorityClassKind,
	"runtimeClassName":  flux.RuntimeClassKind,
}

// A reference is a field that names a class.
type reference struct {
	class flux.ID
	path  diff.Path
}

// referencesIn returns the classes that a manifest names, each once. A release's values are judged in what they render.
func referencesIn(m *build.Manifest) []reference {
	id := flux.IDOf(m.Real)
	if id.IsOwner() || id.GroupKind == flux.CRDKind || id.GroupKind == flux.VolumeKind || id.Group == flux.OperatorGroup || flux.StringAt(m.Real, "spec", "volumeName") != "" {
		return nil
	}
	var references []reference
	diff.Walk(m.Real.Object["spec"], func(path diff.Path, leaf any) {
		name, _ := leaf.(string)
		if len(path) == 0 || name == "" || name == "-" {
			return
		}
		kind, isClass := fields[path[len(path)-1].Key]
		if class := flux.NewID(kind, "", name); isClass && !names(references, class) {
			references = append(references, reference{class, append(diff.Keys("spec"), path...)})
		}
	})
	return references
}

func names(references []reference, class flux.ID) bool {
	return slices.ContainsFunc(references, func(r reference) bool { return r.class == class })
}

func check(ctx context.Context, c *after.Cluster, v *effect.Verdict, e *effect.Effect, ref reference) ([]after.Finding, error) {
	on, class := v.Identity.Cluster, ref.class
	classes, err := c.List(ctx, on, class.GroupKind, "")
	if err != nil || slices.ContainsFunc(classes, func(u *unstructured.Unstructured) bool { return u.GetName() == class.Name }) {
		return nil, err
	}
	if class.GroupKind == flux.StorageClassKind {
		// A claim also binds to a volume that was made by hand with the same class name.
		volumes, err := c.List(ctx, on, flux.VolumeKind, "")
		if err != nil || slices.ContainsFunc(volumes, func(u *unstructured.Unstructured) bool {
			return flux.StringAt(u, "spec", "storageClassName") == class.Name
		}) {
			return nil, err
		}
	}
	base, err := v.BaseOf(ctx, e)
	if err != nil {
		return nil, err
	}
	return []after.Finding{{Verdict: v, Effect: e, Note: result.Note{
		Kind: fact.ClassMissing, Items: redact.Each(classes, redact.LiveName), Place: v.Merge.Place(e.Manifest, ref.path.Pointer()),
		Subject: redact.Sprintf("%s/%s", redact.Kind(class.GroupKind), e.Lens(base).Value(ref.path, class.Name)),
		OnBase:  base != nil && names(referencesIn(base), class) && len(c.Changes(effect.On(effect.Key{Host: on.Host, ID: class}))) == 0,
	}}}, nil
}
