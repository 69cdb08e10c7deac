// Package kustomization follows kustomize-controller.
package kustomization

import (
	"cmp"
	"context"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
	"github.com/preflux/preflux/kube/internal/render/reads"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// keptOutput bounds, in bytes, the output of kustomize that is kept between plans.
const keptOutput = 8 << 20

// Tools are what all plans share. They hold no secret of a cluster's.
type Tools struct {
	workers *render.Pool
	reads   *reads.Index
	// kustomized holds only output that no secret went into or came out of.
	kustomized *memo.Cache[memo.Digest, *render.Output]
	keys       Keys
}

// Keys are the operator's choices for decryption.
type Keys struct {
	// Own is the content of a key file, for where Flux's key cannot be had.
	Own []byte
	// Addresses are the Vault addresses and cloud KMS keys that a file may name.
	Addresses []string
}

// NewTools returns Tools that render in workers.
func NewTools(workers *render.Pool, keys Keys) *Tools {
	return &Tools{workers: workers, reads: reads.NewIndex(), kustomized: memo.NewCache[memo.Digest, *render.Output](keptOutput), keys: keys}
}

// ReadAhead works out, until ctx ends, a part of what a tree's Kustomizations read.
func (t *Tools) ReadAhead(ctx context.Context, files *tree.Tree) { t.reads.ReadAhead(ctx, files) }

// Sweep drops what has not been used since the sweep before.
func (t *Tools) Sweep() {
	t.reads.Sweep()
	t.kustomized.Sweep()
}

// Kind is the owner.Kind of Kustomizations.
type Kind struct {
	Tools *Tools
	// Rewrite, if set, has the last word on each object that is built.
	Rewrite func(mask.Object) mask.Object

	keyrings   memo.Group[memo.Digest, *keyring]
	kustomized memo.Group[memo.Digest, *render.Output]
	builds     memo.Group[memo.Digest, *build.Build]
}

// Describe implements owner.Kind.
func (*Kind) Describe() *flux.Kind { return flux.KindOf(flux.KustomizationKind) }

// Reads implements owner.Kind. What is read on the base differs only if what is read on the merge is touched.
func (k *Kind) Reads(_ context.Context, _, _ *view.View, o *flux.Owner, files *tree.Tree) (owner.Files, error) {
	return k.filesOf(o, files), nil
}

func (k *Kind) filesOf(o *flux.Owner, files *tree.Tree) owner.Files {
	set := k.Tools.reads.Of(files, cmp.Or(o.Path, "."), o.Components)
	return owner.Files{Touches: func(name string) bool { return set.Touches([]string{name}) }, Paths: set.Paths}
}

// Build implements owner.Kind.
func (k *Kind) Build(ctx context.Context, v *view.View, id flux.ID) (*build.Build, error) {
	s, err := readSpec(ctx, v, id)
	if err != nil {
		return nil, err
	}
	return k.build(ctx, v, s)
}

// Reconcile implements owner.Kind: it builds, applies in stages, and prunes.
func (k *Kind) Reconcile(ctx context.Context, a *apply.Applier) error {
	s, err := readSpec(ctx, a.View, a.Owner())
	if err != nil {
		return err
	}
	built, err := k.build(ctx, a.View, s)
	if err != nil {
		return err
	}
	// Whatever changes is held against the base, so that is built while the server answers.
	defer a.BeginBase(ctx)()
	a.UseBuild(ctx, built)
	a.Traits = apply.Traits{
		RevertsHandEdits: true, Prunes: s.object.Spec.Prune, ForgetsFailedPrunes: s.controller.ForgetsFailedPrunes(), WhyEncrypted: s.whyEncrypted(),
	}
	if err := a.Connect(ctx, a.View, s.object.Spec.KubeConfig, cmp.Or(s.object.Spec.ServiceAccountName, s.controller.DefaultAccount)); err != nil {
		return err
	}
	if err := applyStages(ctx, a, s); err != nil {
		return err
	}
	reportWrongKey(a)
	reportOlderController(ctx, a, s)
	if a.View.Env.Flux.Owners[a.Owner()] == nil || !s.object.Spec.Prune {
		return nil
	}
	deletions, err := a.Prune(ctx, pruning(a))
	a.Commit(deletions...)
	if len(built.Manifests) == 0 && len(deletions) > 0 {
		a.Note(result.Note{Kind: fact.BuildEmptied, Items: effect.Names(deletions)}, nil)
	}
	return err
}

func applyStages(ctx context.Context, a *apply.Applier, s *spec) error {
	ignore, err := dryrun.Compile(s.object.Spec.Ignore)
	if err != nil {
		return err
	}
	method := apply.By(dryrun.Kustomize(s.object.Spec.Force, s.controller, ignore))
	method.Skips = flux.Skips
	stages := map[int][]*build.Manifest{}
	for _, m := range a.Verdict.Merge.Manifests {
		stage := s.controller.Stage(m.Real)
		stages[stage] = append(stages[stage], m)
	}
	for stage := range flux.LastStage + 1 {
		if err := a.Apply(ctx, stage, stages[stage], method); err != nil {
			return err
		}
	}
	return nil
}

// reportWrongKey reports each file that no key fits. A key that preflux merely lacks is reported by object.
func reportWrongKey(a *apply.Applier) {
	built := a.Verdict.Merge
	if built.WrongKey() && len(built.Unopened) == 0 { // The file is in a remote base.
		a.Report(built.KeyFault, nil)
	}
	for _, unopened := range built.Unopened {
		var about *effect.Effect
		for _, e := range a.Verdict.Effects {
			if e.Undecrypted() && (e.Manifest.File == unopened.File || slices.Contains(e.Manifest.Inputs, unopened.File)) {
				about = cmp.Or(about, e)
			}
		}
		a.Report(built.Origin.Locate(unopened), about)
	}
}

// pruning puts the inventory of a live Kustomization up for deletion.
func pruning(a *apply.Applier) apply.Pruning {
	controller := a.View.Controller(a.Owner())
	return apply.Pruning{
		Earlier: a.View.Env.Flux.Owners[a.Owner()].Inventory(),
		Deletes: func(object *unstructured.Unstructured) bool { return controller.Prunes(a.Owner(), object) },
	}
}

// Finalize implements owner.Kind.
func (*Kind) Finalize(ctx context.Context, a *apply.Applier, object *unstructured.Unstructured, account string) (apply.Pruning, error) {
	current, err := flux.ReadKustomization(object)
	if err != nil {
		return apply.Pruning{}, err
	}
	policy := current.GetDeletionPolicy()
	if policy == kustomizev1.DeletionPolicyOrphan || policy == kustomizev1.DeletionPolicyMirrorPrune && !current.Spec.Prune {
		return apply.Pruning{}, nil
	}
	return pruning(a), a.Connect(ctx, view.OfLive(a.View.Env), current.Spec.KubeConfig, account)
}
