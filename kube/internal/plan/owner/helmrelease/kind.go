// Package helmrelease follows helm-controller.
package helmrelease

import (
	"cmp"
	"context"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Kind is the owner.Kind of HelmReleases.
type Kind struct {
	Workers *render.Pool

	builds memo.Group[memo.Digest, *build.Build]
}

var traits = apply.Traits{
	AppliesInOrder: true, ListsAllSecrets: true,
	WhyEncrypted: redact.Const("helm-controller does not decrypt: put the values in a Secret that a Kustomization decrypts, and name it in valuesFrom."),
}

// Describe implements owner.Kind.
func (*Kind) Describe() *flux.Kind { return flux.KindOf(flux.HelmReleaseKind) }

// Reads implements owner.Kind. A release reads the folders that its chart is made of.
func (*Kind) Reads(ctx context.Context, base, merge *view.View, o *flux.Owner, _ *tree.Tree) (owner.Files, error) {
	var folders []string
	for _, side := range []*view.View{base, merge} {
		object, err := side.Object(ctx, o.ID)
		if object != nil {
			var paths []string
			_, paths, err = side.Resolver().ChartFolder(ctx, object)
			folders = append(folders, paths...)
		}
		if fault.Is(err, fault.Temporary) {
			return owner.Files{}, err
		}
	}
	paths := func() (paths []string) {
		for _, name := range folders {
			paths = append(paths, tree.Clean(name), tree.Clean(name)+"/") // It may be a file of values.
		}
		return paths
	}
	return owner.Files{Paths: paths, Touches: func(name string) bool {
		return slices.ContainsFunc(folders, func(folder string) bool {
			_, within := tree.Within(tree.Clean(folder), name)
			return within
		})
	}}, nil
}

// Build implements owner.Kind.
func (k *Kind) Build(ctx context.Context, v *view.View, id flux.ID) (*build.Build, error) {
	r, err := readRelease(ctx, v, id)
	if err != nil {
		return nil, err
	}
	return k.build(ctx, v, r)
}

// Reconcile implements owner.Kind: it installs, upgrades, or only looks for drift.
func (k *Kind) Reconcile(ctx context.Context, a *apply.Applier) error {
	r, err := readRelease(ctx, a.View, a.Owner())
	if err != nil {
		return err
	}
	a.Traits, a.Verdict.Identity, a.Verdict.StaysFailed = traits, r.identity, !r.controller.RetriesInstall(r.Object)
	if r.unbumped {
		a.Note(result.Note{Kind: fact.ChartNotBumped, Subject: redact.Reference(r.ChartVersion), Place: result.At(path.Join(r.chart.Dir, "Chart.yaml"), 1)}, nil)
	}
	if err := checkStorageRights(ctx, a, r.key, r.storageVerbs()); err != nil {
		return err
	}
	previous, err := previousObjects(ctx, a, r)
	if err != nil {
		return err
	}
	built, err := k.build(ctx, a.View, r)
	if err == nil && (r.upgrades() || a.View.Env.Mode.Audit) {
		err = k.noteUnusedValues(ctx, a, r, built)
	}
	if !r.upgrades() && !fault.Is(err, fault.Temporary) {
		a.Verdict.Merge = built
		// Flux renders nothing, so a fault in the chart does not count.
		if err := correctDrift(ctx, a, r, previous); err != nil {
			return err
		}
		return runFirstTests(ctx, a, r)
	}
	if err == nil {
		err = r.checkPackagedChart(ctx, a)
	}
	a.SetOff = a.SetOff || r.setOff(ctx, a, built)
	if r.replaces && fault.Is(err, fault.Failed) { // The old release is gone before the new one is rendered.
		return cmp.Or(prune(ctx, a, r, previous, nil), err)
	}
	if err != nil {
		return err
	}
	a.UseBuild(ctx, built)
	if err := upgrade(ctx, a, r, previous); err != nil || !r.GivenUp(r.current) {
		return err
	}
	if a.Verdict.Outcome != result.Failed {
		refuseRelease(a, "retries", redact.Const("its last attempt failed, and helm-controller does not try again until the spec, the chart or the values change"),
			redact.Const("Find the cause in the HelmRelease's status, and then run `flux reconcile helmrelease --reset`."))
	}
	a.Fail(order.Build)
	return nil
}

// Finalize implements owner.Kind.
func (*Kind) Finalize(ctx context.Context, a *apply.Applier, object *unstructured.Unstructured, account string) (apply.Pruning, error) {
	current, err := flux.ReadHelmRelease(object)
	if err == nil {
		err = a.Connect(ctx, view.OfLive(a.View.Env), current.Spec.KubeConfig, account)
	}
	if err != nil {
		return apply.Pruning{}, err
	}
	a.Verdict.Release, a.Verdict.Charts.Before = redact.Const("uninstall"), installedChart(current)
	objects, err := uninstall(ctx, a, current, current)
	return apply.Pruning{Earlier: objects.entries()}, err
}
