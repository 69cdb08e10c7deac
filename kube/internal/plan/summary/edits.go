package summary

import (
	"context"
	"regexp"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// editsOf returns how an effect's manifest differs from an earlier one, which may be nil. It is for where no dry run tells.
func editsOf(e *effect.Effect, earlier *build.Manifest) []result.Field {
	if earlier == nil || earlier.Err != nil || earlier.Any() || e.MadeUp() || e.GroupKind == flux.SecretKind {
		return nil
	}
	return fieldsOf(dryrun.Fields(earlier.Real, e.Manifest.Real), e.Lens(earlier))
}

// hashed matches a name that ends in kustomize's hash of the object's content, and captures what comes before.
var hashed = regexp.MustCompile(`^(.+-)[245-9bcdfghkmt]{10}$`)

// forerunner returns the generated ConfigMap of the base that a new one replaces, or nil.
func forerunner(ctx context.Context, v *effect.Verdict, e *effect.Effect) *build.Manifest {
	stem := hashed.FindStringSubmatch(e.Name)
	if stem == nil || e.GroupKind != flux.ConfigMapKind {
		return nil
	}
	base, _ := v.Base(ctx) // The caller has met any error.
	for _, m := range base.All() {
		id := flux.IDOf(m.Real)
		if other := hashed.FindStringSubmatch(id.Name); other != nil && other[1] == stem[1] &&
			id.GroupKind == e.GroupKind && id.Namespace == e.Namespace && v.Merge.Find(id) == nil {
			return m
		}
	}
	return nil
}

// editsBehind returns what the change does to the object that a note says is refused.
func editsBehind(ctx context.Context, v *effect.Verdict, note effect.Note) []result.Field {
	e := effectOn(v, note.Failure.On)
	if e == nil || e.GroupKind == flux.CRDKind {
		return nil
	}
	base, _ := v.BaseOf(ctx, e) // The note can do without.
	return editsOf(e, base)
}
