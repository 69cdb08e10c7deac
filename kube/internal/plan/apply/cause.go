package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// causeOf sorts a refusal. Advice to replace an object is safe only if the new one is accepted, so the server is asked that.
func (o *object) causeOf(ctx context.Context, answer dryrun.Result) fact.Cause {
	cause := cluster.CauseOf(answer.Refusal)
	// A custom resource's owner may have better ways than a deletion, unless it calls the field immutable itself.
	mayBeImmutable := cause == fact.Immutable ||
		flux.BuiltIn(o.Resource.GroupVersionKind) != nil && o.GroupKind != flux.CRDKind && mask.Field(answer.Refusal) != ""
	switch {
	case cause != fact.Invalid && cause != fact.Immutable:
		return cause
	case !mayBeImmutable || o.Live == nil || answer.Recreated || !answer.Immutable() || len(answer.Stripped) > 0:
		return fact.Invalid
	case o.GroupKind == flux.ClaimKind && cause == fact.Immutable: // Its replacement is never advised.
		return cause
	}
	anew := *o
	anew.method.Apply = func(ctx context.Context, t dryrun.Target, m *build.Manifest, current *unstructured.Unstructured) (dryrun.Result, error) {
		return dryrun.Helm{}.Recreate(ctx, t, m.Real, current) // That is a plain creation, whoever makes it.
	}
	switch fresh, err := anew.asFlux(ctx); {
	case err != nil, cluster.Denied(fresh.Refusal):
		return cause
	case fresh.Refusal != nil:
		return fact.Invalid
	case o.GroupKind == flux.StatefulSetKind && o.changesClaimTemplates():
		return fact.ClaimTemplates
	default:
		return fact.Immutable
	}
}

// changesClaimTemplates reports whether a template comes or goes, or is given a value that the live one lacks.
func (o *object) changesClaimTemplates() bool {
	path := diff.Keys("spec", "volumeClaimTemplates")
	before, _ := path.Get(o.Live.Object)
	after, _ := path.Get(o.Manifest.Real.Object)
	return slices.ContainsFunc(diff.Values(before, after), func(field diff.Field) bool { return diff.Plain(field.After) != nil || len(field.Path) < 2 })
}
