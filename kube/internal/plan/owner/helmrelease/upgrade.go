package helmrelease

import (
	"cmp"
	"context"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render/job"
)

// upgrade follows an install or an upgrade of the verdict's build.
func upgrade(ctx context.Context, a *apply.Applier, r *release, previous installed) error {
	a.Verdict.Release = r.summary()
	a.Verdict.Charts = result.Charts{Before: installedChart(r.current), After: chartOf(r.Chart, r.ChartVersion)}
	if err := applyDefinitions(ctx, a, r, previous); err != nil {
		return err
	}
	if !r.replaces {
		checkServed(ctx, a, previous, fact.Usual)
	}
	if err := store(ctx, a, r); err != nil {
		return err
	}
	// Helm creates namespaces and CRDs ahead of what needs them.
	stages := map[int][]*build.Manifest{}
	for _, m := range a.Verdict.Merge.Manifests {
		stage := r.controller.Stage(m.Real)
		if stage < flux.LastStage {
			stage = flux.ClassStage
		}
		stages[stage] = append(stages[stage], m)
	}
	for _, stage := range []int{flux.ClassStage, flux.LastStage} {
		if err := a.Apply(ctx, stage, stages[stage], upgradeMethod(a, r, previous)); err != nil {
			return err
		}
	}
	phases := upgradePhases
	if r.installs() {
		phases = installPhases
	}
	before, after, err := judgeHooks(ctx, a, r, a.Verdict.Merge.Hooks, phases, previous)
	if err != nil {
		return err
	}
	if a.Commit(slices.Concat(before, after)...); a.Verdict.Outcome == result.Failed {
		a.Fail(flux.ClassStage) // How far a failed release gets is not told apart.
	}
	return prune(ctx, a, r, previous, after)
}

// prune deletes the previous objects that have left the manifest. Neither the crds
// folder nor an earlier hook saves one. afterwards are the hooks that make theirs again.
func prune(ctx context.Context, a *apply.Applier, r *release, previous installed, afterwards []*effect.Effect) error {
	pruning := apply.Pruning{Earlier: previous.entries()}
	applied := map[flux.ID]*unstructured.Unstructured{}
	for _, e := range a.Verdict.Effects {
		if e.Incidental && (r.replaces || slices.Contains(afterwards, e)) {
			pruning.Earlier = slices.DeleteFunc(pruning.Earlier, func(entry flux.Entry) bool { return entry.ID == e.ID })
		} else if e.Incidental {
			applied[e.ID] = e.After.Real
		}
	}
	if !r.replaces { // An uninstall does not ask the live object.
		pruning.Deletes = func(object *unstructured.Unstructured) bool {
			return !flux.Kept(cmp.Or(applied[flux.IDOf(object)], object))
		}
	}
	deletions, err := a.Prune(ctx, pruning)
	a.Verdict.Effects = slices.DeleteFunc(a.Verdict.Effects, func(e *effect.Effect) bool {
		return e.Incidental && e.Status != effect.Refused && slices.ContainsFunc(deletions, func(deletion *effect.Effect) bool { return deletion.ID == e.ID })
	})
	if a.Commit(deletions...); r.replaces {
		uninstallFirst(a.Verdict, previous)
	}
	return err
}

// uninstallFirst moves the deletions of a release that is replaced ahead of the install. If that fails, nothing is sure to come back.
func uninstallFirst(v *effect.Verdict, previous installed) {
	for _, e := range v.Effects {
		if previous[e.ID] != nil && e.Live != nil && (e.Action == result.Delete || v.Outcome == result.Failed && v.FailedAt > order.Build) {
			e.DeleteAt(order.Step{Owner: e.Owner, Stage: order.Uninstall})
		}
	}
}

// setOff reports whether it is the change that has Helm apply the release, so that whatever that resets is no drift. built may be nil.
func (r *release) setOff(ctx context.Context, a *apply.Applier, built *build.Build) bool {
	base, _ := a.Verdict.Base(ctx) // An error ends the evaluation afterwards.
	if a.View.Env.Mode.Audit || base == nil {
		return false
	}
	if r.replaces {
		own := a.View.Changed(a.Owner())
		return base.Idle || own != nil && !own.Drift
	}
	detection := r.Object.GetDriftDetection()
	correctsAll := detection.GetMode() == helmv2.DriftDetectionEnabled && len(detection.Ignore) == 0 &&
		!slices.ContainsFunc(built.All(), func(m *build.Manifest) bool { return flux.NoDrift.On(m.Real) })
	return base.Idle && !correctsAll
}

// applyDefinitions applies what comes before the release and is not part of it: the crds folder and the namespace.
func applyDefinitions(ctx context.Context, a *apply.Applier, r *release, previous installed) error {
	policy, serverSide := job.CRDPolicy(r.Object, !r.installs()), r.serverSide()
	var definitions []*build.Manifest
	if policy != helmv2.Skip {
		definitions = slices.Clone(a.Verdict.Merge.CRDs)
	}
	id := flux.NewID(flux.NamespaceKind, "", r.key.Namespace)
	if r.installs() && r.owner.CreatesNamespace != "" && a.Verdict.Merge.Find(id) == nil {
		m := r.ownManifest(a, namespaceOf)
		if arrival, _ := a.Arriving(effect.On(effect.Key{Host: a.Cluster().Host, ID: id})); arrival == nil {
			definitions = append(definitions, m)
		}
	}
	return a.Apply(ctx, flux.DefinitionStage, definitions, apply.Method{
		Incidental: true, ResolvesKindFirst: resolvesKindFirst,
		Apply: func(ctx context.Context, t dryrun.Target, m *build.Manifest, current *unstructured.Unstructured) (dryrun.Result, error) {
			if current != nil && r.replaces && previous[flux.IDOf(current)] != nil {
				return dryrun.Helm{ServerSide: serverSide}.Recreate(ctx, t, m.Real, current)
			}
			isCRD := m.Real.GetKind() == flux.CRDKind.Kind
			onlyCreated := !serverSide && !isCRD || isCRD && policy == helmv2.Create && (!serverSide || r.controller.KeepsExistingCRDs())
			if current != nil && onlyCreated {
				return dryrun.Result{After: current}, nil
			}
			return dryrun.Helm{ServerSide: serverSide, Replace: true}.Apply(ctx, t, m.Real, current)
		},
	})
}

// namespaceOf returns the Namespace that Helm creates for a release.
func namespaceOf(hr *helmv2.HelmRelease) *unstructured.Unstructured {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(flux.NamespaceKind.WithVersion("v1"))
	namespace.SetName(hr.GetReleaseNamespace())
	namespace.SetLabels(map[string]string{"name": hr.GetReleaseNamespace()})
	return namespace
}

// resolvesKindFirst reports whether Helm looks a manifest's kind up before it applies anything.
func resolvesKindFirst(m *build.Manifest) bool { return !runsAfterwards(m) }

// upgradeMethod applies the objects of an install or an upgrade.
func upgradeMethod(a *apply.Applier, r *release, previous installed) apply.Method {
	options := r.Object.GetUpgrade()
	helm := dryrun.Helm{ServerSide: r.serverSide(), ThreeWay: r.Object.GetDriftDetection().GetMode() == helmv2.DriftDetectionEnabled}
	takesOver := !r.Object.GetInstall().DisableTakeOwnership
	if !r.installs() {
		helm.Replace, takesOver = options.Force && !helm.ServerSide, !options.DisableTakeOwnership
		if helm.ServerSide && r.stored.Deployed.ApplyMethod != "ssa" {
			// Helm first makes its client-side fields its own, so the result is that of a three-way patch.
			helm.ServerSide, helm.ThreeWay = false, true
		}
	}
	return apply.Method{
		ResolvesKindFirst: resolvesKindFirst,
		Apply: func(ctx context.Context, t dryrun.Target, m *build.Manifest, current *unstructured.Unstructured) (dryrun.Result, error) {
			helm, id := helm, flux.ID{}
			if current != nil {
				id = flux.IDOf(current)
				helm.Previous = previous[id]
			}
			desired := r.asClusterRenders(ctx, a, m, id, helm.Previous)
			r.key.Mark(desired)
			switch {
			case helm.Previous != nil && r.replaces:
				return helm.Recreate(ctx, t, desired, current)
			case current != nil && helm.Previous == nil && !takesOver && !r.key.Marked(current):
				return dryrun.Result{Refusal: apierrors.NewBadRequest("it exists outside the release, and disableTakeOwnership keeps Helm from adopting it")}, nil
			default:
				return helm.Apply(ctx, t, desired, current)
			}
		},
	}
}
