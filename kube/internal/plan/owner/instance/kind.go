// Package instance follows Flux Operator as it reconciles a FluxInstance.
//
// Of all that an instance makes, it plans the root Kustomization and its source. The
// controllers come from Flux's own manifests, which are in no repository of the user's.
package instance

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Kind is the owner.Kind of FluxInstances.
type Kind struct {
	owner.Sourceless
	Workers *render.Pool
}

// Describe implements owner.Kind.
func (*Kind) Describe() *flux.Kind { return flux.KindOf(flux.InstanceKind) }

// Reconcile implements owner.Kind.
func (k *Kind) Reconcile(ctx context.Context, a *apply.Applier) error {
	built, err := k.Build(ctx, a.View, a.Owner())
	if err != nil {
		return err
	}
	a.UseBuild(ctx, built)
	if a.View.Env.Mode.Bootstraps() {
		return nil // The bootstrap has made the root, and it installs Flux as the instance says.
	}
	noteInstallation(a)
	a.Traits = apply.Traits{RevertsHandEdits: true, Prunes: true}
	operator := dryrun.Operator(false, a.View.Controller(a.Owner()).OverrideManagers)
	if err := a.Apply(ctx, flux.LastStage, built.Manifests, apply.By(operator)); err != nil {
		return err
	}
	current := a.View.Env.Flux.Owners[a.Owner()]
	if current == nil {
		return nil
	}
	deletions, err := a.Prune(ctx, apply.Pruning{
		Earlier: slices.DeleteFunc(current.Inventory(), func(entry flux.Entry) bool { return !entry.IsFlux() }),
		Deletes: func(object *unstructured.Unstructured) bool { return flux.OperatorPrunes(a.Owner(), object) },
	})
	a.Commit(deletions...)
	return err
}

// noteInstallation records a change to the controllers, which is followed only as far as their version and flags.
func noteInstallation(a *apply.Applier) {
	own := a.View.Changed(a.Owner())
	if own == nil || !own.Alters(effect.InSpec("sync", "wait")) {
		return
	}
	a.Note(result.Note{
		Kind:   fact.NotVerified,
		Detail: redact.Const("the plan follows the controllers' version and flags, but does not render Flux's own manifests"),
		Hint:   redact.Const("Run `flux-operator build instance` to see them."),
	}, nil)
	// Another component or version brings CRDs.
	a.Verdict.Unrendered = a.Verdict.Unrendered ||
		!flux.SameAt(own.Live, own.After.Real, "spec", "components") || !flux.SameAt(own.Live, own.After.Real, "spec", "distribution", "version")
}

// Finalize implements owner.Kind. The operator stops the controllers first, so nothing is pruned.
func (*Kind) Finalize(_ context.Context, a *apply.Applier, _ *unstructured.Unstructured, _ string) (apply.Pruning, error) {
	a.Note(result.Note{
		Kind:   fact.NotVerified,
		Detail: redact.Const("deleting it uninstalls Flux, with its CRDs and so all Kustomizations, HelmReleases and sources; what they have applied stays, and is no longer updated"),
		Hint:   redact.Const("If Flux is to stay, keep the FluxInstance in Git."),
	}, nil)
	return apply.Pruning{}, nil
}
