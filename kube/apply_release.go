package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// applyRelease follows helm-controller: it installs, upgrades, or only looks for drift.
func (e *evaluation) applyRelease(ctx context.Context) error {
	r, err := e.view.release(ctx, e.owner.ID)
	if err != nil {
		return err
	}
	e.access, e.site, e.staysFailed = r.access, r.access.site, !r.controller.RetriesInstall(r.Object)
	if r.unbumped {
		e.note(Fact{Kind: ChartNotBumped, Subject: r.ChartVersion, File: path.Join(r.chart.Dir, "Chart.yaml"), Line: 1}, nil)
	}
	previous, err := e.previousObjects(ctx, r)
	if err != nil {
		return err
	}
	e.merge, err = e.buildRelease(ctx, r)
	if !r.upgrades() && !fault.Is(err, fault.Passing) {
		return e.keepRelease(ctx, r, previous) // Flux renders nothing, so a fault in the chart does not count.
	}
	if err != nil {
		return err
	}
	e.lintBuild()
	e.verdict.release = r.summary()
	if err := e.applyDefinitions(ctx, r); err != nil {
		return err
	}
	// Helm creates namespaces and CRDs ahead of what needs them.
	stages := map[bool][]*manifest{}
	for _, m := range e.merge.manifests {
		first := r.controller.Stage(m.Real) < flux.LastStage
		stages[first] = append(stages[first], m)
	}
	method := e.releaseMethod(r, previous)
	if err := e.applyStage(ctx, flux.ClassStage, stages[true], method); err != nil {
		return err
	}
	if err := e.applyStage(ctx, flux.LastStage, stages[false], method); err != nil {
		return err
	}
	if err := e.applyHooks(ctx, r); err != nil {
		return err
	}
	if e.outcome == Failed {
		e.fail(flux.ClassStage) // How far a failed release gets is not told apart.
	}
	return e.prune(ctx, previous.entries(), nil)
}

// summary says what Helm does.
func (r *release) summary() string {
	verb := "upgrade to"
	if r.replaces {
		verb = "uninstall, then install"
	} else if r.stored == nil {
		verb = "install"
	}
	version := r.ChartVersion
	if r.chart.RevisionVersioned {
		version, _, _ = strings.Cut(version, "+")
	}
	return fmt.Sprintf("%s %s %s", verb, r.Chart, version)
}

func crdPolicy(r *release) helmv2.CRDsPolicy {
	if r.stored == nil {
		return cmp.Or(r.Object.GetInstall().CRDs, helmv2.Create)
	}
	return cmp.Or(r.Object.GetUpgrade().CRDs, helmv2.Create)
}

// applyDefinitions applies what comes before the release and is not part of it: the crds folder and the namespace.
func (e *evaluation) applyDefinitions(ctx context.Context, r *release) error {
	policy, serverSide := crdPolicy(r), r.controller.ServerSide(r.Object, r.stored)
	var definitions []*manifest
	if policy != helmv2.Skip {
		definitions = slices.Clone(e.merge.crds)
	}
	namespace := flux.NewID(flux.NamespaceKind, "", r.place.Namespace)
	if r.stored == nil && r.Object.GetInstall().CreateNamespace && e.merge.find(namespace) == nil {
		forms := [2]*unstructured.Unstructured{}
		for i, hr := range []*helmv2.HelmRelease{r.Object, cmp.Or(r.twin, r.Object)} {
			forms[i] = &unstructured.Unstructured{}
			forms[i].SetGroupVersionKind(namespace.WithVersion("v1"))
			forms[i].SetName(hr.GetReleaseNamespace())
			forms[i].SetLabels(map[string]string{"name": hr.GetReleaseNamespace()})
		}
		m := &manifest{Object: mask.New(forms[0], forms[1])}
		e.names.learn(namespace, m.Object)
		if arriving, _ := e.arriving(key{e.site.host, namespace}); arriving == nil {
			definitions = append(definitions, m)
		}
	}
	return e.applyStage(ctx, flux.DefinitionStage, definitions, method{
		incidental: true,
		apply: func(ctx context.Context, t dryrun.Target, m *manifest, live *unstructured.Unstructured) (dryrun.Result, error) {
			if live != nil && !serverSide && (policy == helmv2.Create || m.Real.GetKind() != flux.CRDKind.Kind) {
				return dryrun.Result{After: live}, nil
			}
			return dryrun.Helm{ServerSide: serverSide, Replace: true}.Apply(ctx, t, m.Real, live)
		},
	})
}

// releaseMethod applies the objects of an install or an upgrade.
func (e *evaluation) releaseMethod(r *release, previous installed) method {
	upgrade := r.Object.GetUpgrade()
	helm := dryrun.Helm{
		ServerSide: r.controller.ServerSide(r.Object, r.stored),
		ThreeWay:   r.Object.GetDriftDetection().GetMode() == helmv2.DriftDetectionEnabled,
	}
	takesOver := !r.Object.GetInstall().DisableTakeOwnership
	if r.stored != nil {
		helm.Replace, takesOver = upgrade.Force && !helm.ServerSide, !upgrade.DisableTakeOwnership
		if helm.ServerSide && r.stored.ApplyMethod != "ssa" {
			// Helm first makes its client-side fields its own, so the result is that of a three-way patch.
			helm.ServerSide, helm.ThreeWay = false, true
		}
	}
	return method{apply: func(ctx context.Context, t dryrun.Target, m *manifest, live *unstructured.Unstructured) (dryrun.Result, error) {
		desired := m.Real.DeepCopy()
		r.place.Mark(desired)
		helm := helm
		if live != nil {
			helm.Previous = previous[flux.IDOf(live)]
		}
		switch {
		case helm.Previous != nil && r.replaces:
			return helm.Recreate(ctx, t, desired, live)
		case live != nil && helm.Previous == nil && !takesOver && !r.place.Marked(live):
			return dryrun.Result{Refusal: apierrors.NewBadRequest("it exists outside the release, and disableTakeOwnership keeps Helm from adopting it")}, nil
		default:
			return helm.Apply(ctx, t, desired, live)
		}
	}}
}

// keepRelease judges a release that is not upgraded, by the manifest that Helm has stored.
func (e *evaluation) keepRelease(ctx context.Context, r *release, stored installed) error {
	detection := r.Object.GetDriftDetection()
	rules, err := dryrun.Compile(detection.Ignore)
	if err != nil {
		return err
	}
	var manifests []*manifest
	for _, id := range slices.SortedFunc(maps.Keys(stored), flux.ID.Compare) {
		object := stored[id]
		m := &manifest{}
		if rendered := e.merge.find(id); rendered != nil {
			*m = *rendered
		}
		// Stored values that today's render does not give may be yesterday's secrets.
		var suspect []diff.Path
		for field := range dryrun.Content(object) {
			suspect = append(suspect, diff.Keys(field))
		}
		suspect = append(slices.DeleteFunc(suspect, func(p diff.Path) bool { return p.Under("metadata") }),
			diff.Keys("metadata", "labels"), diff.Keys("metadata", "annotations"))
		again := m.Again
		m.Object = mask.Carry(object, m.Object, suspect...)
		m.Again = again
		manifests = append(manifests, m)
	}
	e.unchangedRelease = true
	return e.applyStage(ctx, flux.LastStage, manifests, method{
		unattended: detection.GetMode() != helmv2.DriftDetectionEnabled,
		apply: func(ctx context.Context, t dryrun.Target, m *manifest, live *unstructured.Unstructured) (dryrun.Result, error) {
			if detection.GetMode() != helmv2.DriftDetectionEnabled {
				return dryrun.Result{After: live}, nil
			}
			desired := m.Real.DeepCopy()
			r.place.Mark(desired)
			return dryrun.Correction{Ignore: rules}.Apply(ctx, t, desired, live)
		},
	})
}
