package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
)

// takeFromCluster replaces the values that are made up for want of a key, where the change leaves them
// as they are. The base is made up alike from the same ciphertext, and Flux has decrypted that into the live object.
func (o *object) takeFromCluster(ctx context.Context) {
	if o.Live == nil || !o.decryptedBefore(ctx) {
		return
	}
	m, base := o.Manifest, o.base(ctx)
	if o.GroupKind == flux.SecretKind && base.SameAs(m) {
		return // Only the key could tell whether it has drifted.
	}
	known := slices.DeleteFunc(slices.Clone(m.Unknown), func(path diff.Path) bool {
		value, before := leafAt(m.Real, path), leafAt(base.Real, path)
		return value == nil || value != before || leafAt(o.Live, path) == nil
	})
	o.Manifest, o.Base = withValuesOf(o.Live, m, known), withValuesOf(o.Live, base, known)
	o.applier.View.Env.Ledger.AddDeclared(o.Manifest.Object)
}

// staysEncryptedAlike reports whether the change has no bearing on an object that preflux cannot decrypt.
func (o *object) staysEncryptedAlike(ctx context.Context) bool {
	_, name := o.Manifest.Names()
	return o.decryptedBefore(ctx) && o.unedited(ctx) && (o.Live != nil || name != o.Name) // Without its real name, it cannot be found.
}

// decryptedBefore reports whether Flux applies the object without the change too, with the same keys.
func (o *object) decryptedBefore(ctx context.Context) bool {
	a, base := o.applier, o.base(ctx)
	return base != nil && base.Err == nil && !a.View.Env.Mode.Audit && !a.SetOff && a.Verdict.Merge.SameKeys(a.base(ctx))
}

// withValuesOf returns a manifest that has another object's values at some paths.
func withValuesOf(other *unstructured.Unstructured, m *build.Manifest, paths []diff.Path) *build.Manifest {
	filled := *m
	filled.Real = m.Real.DeepCopy()
	if !m.Tainted() {
		filled.StandIn = filled.Real
	}
	for _, path := range paths {
		path.Set(filled.Real.Object, leafAt(other, path))
	}
	filled.Unknown = slices.DeleteFunc(slices.Clone(m.Unknown), func(path diff.Path) bool {
		return slices.ContainsFunc(paths, func(known diff.Path) bool { return slices.Equal(known, path) })
	})
	filled.Undecrypted = len(filled.Unknown) > 0
	return &filled
}

// leafAt returns the string, number or boolean at a path, or nil.
func leafAt(object *unstructured.Unstructured, path diff.Path) any {
	switch value, _ := path.Get(object.Object); value.(type) {
	case map[string]any, []any:
		return nil
	default:
		return value
	}
}
