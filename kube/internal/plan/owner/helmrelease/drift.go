package helmrelease

import (
	"context"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// correctDrift judges a release that is not upgraded, by the manifest that Helm has stored.
func correctDrift(ctx context.Context, a *apply.Applier, r *release, stored installed) error {
	detection := r.Object.GetDriftDetection()
	corrects := detection.GetMode() == helmv2.DriftDetectionEnabled
	rules, err := dryrun.Compile(detection.Ignore)
	if err != nil {
		return err
	}
	var manifests []*build.Manifest
	for _, id := range slices.SortedFunc(maps.Keys(stored), flux.ID.Compare) {
		manifests = append(manifests, storedManifest(ctx, a, id, stored[id]))
	}
	return a.Apply(ctx, flux.LastStage, manifests, apply.Method{
		Stored: true, NotRestored: !corrects, ResolvesKindFirst: resolvesKindFirst,
		Apply: func(ctx context.Context, t dryrun.Target, m *build.Manifest, current *unstructured.Unstructured) (dryrun.Result, error) {
			if !corrects {
				return dryrun.Result{After: current}, nil
			}
			desired := m.Real.DeepCopy()
			r.key.Mark(desired)
			return dryrun.Correction{Ignore: rules}.Apply(ctx, t, desired, current)
		},
	})
}

// storedManifest gives a stored object the stand-in of today's render.
// Stored values that the render does not give may be yesterday's secrets.
func storedManifest(ctx context.Context, a *apply.Applier, id flux.ID, object *unstructured.Unstructured) *build.Manifest {
	var m build.Manifest
	if rendered := a.Verdict.Merge.Find(id); rendered != nil {
		m = *rendered
	} else {
		a.ExplainName(ctx, &effect.Effect{Key: effect.Key{ID: id}})
	}
	suspects := []diff.Path{diff.Keys("metadata", "labels"), diff.Keys("metadata", "annotations")}
	for field := range dryrun.Content(object) {
		if field != "metadata" {
			suspects = append(suspects, diff.Keys(field))
		}
	}
	again := m.Again
	m.Object = mask.PropagateTaint(object, m.Object, suspects...)
	m.Again = again
	return &m
}
