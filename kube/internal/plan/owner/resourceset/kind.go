// Package resourceset follows Flux Operator as it reconciles a ResourceSet.
//
// It links none of the operator's code, which is under the AGPL. It does not
// follow recreateOnFailure or a provider's schedule.
package resourceset

import (
	"cmp"
	"context"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Kind is the owner.Kind of ResourceSets.
type Kind struct {
	owner.Sourceless
	Workers *render.Pool

	renders memo.Group[memo.Digest, *build.Build]
}

var traits = apply.Traits{
	RevertsHandEdits: true, Prunes: true,
	WhyEncrypted: redact.Const("Flux Operator does not decrypt: have a Kustomization decrypt the Secret, and copy it with the annotation " + flux.CopyFrom + "."),
}

// Describe implements owner.Kind.
func (*Kind) Describe() *flux.Kind { return flux.KindOf(flux.ResourceSetKind) }

// Build implements owner.Kind.
func (k *Kind) Build(ctx context.Context, v *view.View, id flux.ID) (*build.Build, error) {
	set, err := k.build(ctx, v, id)
	return set.Build, err
}

// Reconcile implements owner.Kind: it builds, applies step by step, and prunes.
func (k *Kind) Reconcile(ctx context.Context, a *apply.Applier) error {
	if err := checkRequired(ctx, a); err != nil {
		return err
	}
	set, err := k.build(ctx, a.View, a.Owner())
	if err != nil {
		return err
	}
	a.UseBuild(ctx, set.Build)
	a.Traits = traits
	operator := a.View.Controller(a.Owner())
	if err := a.Connect(ctx, a.View, nil, cmp.Or(flux.StringAt(set.object, "spec", "serviceAccountName"), operator.DefaultAccount)); err != nil {
		return err
	}
	if err := checkReadable(ctx, a, set.sources); err != nil {
		return err
	}
	if err := applySteps(ctx, a, dryrun.Operator(flux.OperatorForces(set.object), operator.OverrideManagers)); err != nil {
		return err
	}
	if a.View.Env.Flux.Owners[a.Owner()] == nil {
		return nil
	}
	deletions, err := a.Prune(ctx, pruning(a))
	a.Commit(deletions...)
	if len(set.Manifests) == 0 && len(deletions) > 0 {
		a.Note(result.Note{Kind: fact.BuildEmptied, Items: effect.Names(deletions)}, nil)
	}
	return err
}

// staging is how the operator orders the objects of one step.
var staging = flux.Controller{CustomStage: map[schema.GroupKind]struct{}{{Group: rbacv1.GroupName, Kind: "Role"}: {}}}

// applySteps applies each step in stages, once the owners among the earlier steps are ready.
func applySteps(ctx context.Context, a *apply.Applier, operator dryrun.ServerSide) error {
	const stagesOfStep = flux.LastStage + 1
	stages := map[int][]*build.Manifest{}
	for _, m := range a.Verdict.Merge.Manifests {
		stage := m.Step*stagesOfStep + staging.Stage(m.Real)
		stages[stage] = append(stages[stage], m)
	}
	step := 0
	for _, stage := range slices.Sorted(maps.Keys(stages)) {
		if stage/stagesOfStep > step {
			step = stage / stagesOfStep
			a.AwaitOwners(step * stagesOfStep)
		}
		if err := a.Apply(ctx, stage, stages[stage], apply.By(operator)); err != nil {
			return err
		}
	}
	return nil
}

// pruning puts the inventory of a live set up for deletion.
func pruning(a *apply.Applier) apply.Pruning {
	return apply.Pruning{
		Earlier: a.View.Env.Flux.Owners[a.Owner()].Inventory(),
		Deletes: func(object *unstructured.Unstructured) bool { return flux.OperatorPrunes(a.Owner(), object) },
	}
}

// Finalize implements owner.Kind.
func (*Kind) Finalize(ctx context.Context, a *apply.Applier, _ *unstructured.Unstructured, account string) (apply.Pruning, error) {
	return pruning(a), a.Connect(ctx, view.OfLive(a.View.Env), nil, account)
}
