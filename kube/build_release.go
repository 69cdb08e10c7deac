package kube

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"reflect"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render"
)

// job returns the render of an object and its values, which are r's or its twin's, as the stored revision or the next.
func (r *release) job(object *helmv2.HelmRelease, values map[string]any, earlier any, next bool) render.HelmJob {
	if kept, ok := earlier.(map[string]any); ok {
		values = chartutil.MergeMaps(kept, values)
	}
	encoded, _ := json.Marshal(values) // They came from JSON.
	place := flux.PlaceOf(object)
	job := render.HelmJob{
		Chart: r.chart.Files, Version: r.chart.Version, Values: encoded, Spec: object.Spec,
		ObjectName: r.Object.Name, ObjectNamespace: r.Object.Namespace, Name: place.Name, Namespace: place.Namespace,
		Revision: 1, KubeVersion: r.access.site.catalog.Version,
		Helm3Defaults: r.controller.Helm3(), PostRenderHooks: r.controller.PostRendersHooks(),
	}
	job.Spec.Values = nil
	if r.stored != nil {
		if job.Revision = r.stored.Revision; next {
			job.Revision++
		}
		job.Upgrade = job.Revision > 1
	}
	return job
}

func (v *view) buildRelease(ctx context.Context, r *release) (*build, error) {
	var earlier, earlierTwin any
	if r.stored != nil && r.Object.GetUpgrade().PreserveValues {
		earlier, earlierTwin = r.stored.Values, r.known().StandIn(r.stored.Values)
	}
	next := !v.onBase && r.upgrades()
	job := r.job(r.Object, r.Values, earlier, next)
	var twin *render.HelmJob
	if r.twin != nil {
		twin = new(r.job(r.twin, r.twinValues, earlierTwin, next))
	}
	kinds := r.access.site.catalog.Kinds()
	for _, e := range v.lookup(allOf(r.access.site.host, flux.CRDKind)) {
		if e.action == Create && e.owner != r.owner.ID && !v.world.order.Waits(e.owner, r.owner.ID) {
			kinds = append(kinds, servedKinds(e.result.Real)...)
		}
	}
	b := releaseBuilder{view: v, release: r, job: job, twin: twin, apis: apiVersions(kinds), ahead: v.world.lasting.Before(r.owner.ID)}
	delete(b.ahead, r.owner.ID)
	built, err := v.builds.Do(ctx, digestOf(r.chart.Files.ID("."), job, twin, b.apis, r.blind, r.access.site.host, r.access.account, v.effectsOf(b.ahead)),
		func() (*build, error) { return b.build(ctx) })
	inRepo := func(name string) string {
		if r.chart.Dir == "" || name == "" {
			return ""
		}
		return v.ifSame(path.Join(r.chart.Dir, name), r.chart.Files.ID(name))
	}
	if err != nil {
		return nil, placed(r.unlessBlind(err), inRepo)
	}
	own := *built
	own.files, own.inRepo = r.chart.Files, inRepo
	return &own, nil
}

// apiVersions lists kinds as Helm's capabilities do.
func apiVersions(kinds []schema.GroupVersionKind) []string {
	set := map[string]bool{}
	for _, kind := range kinds {
		groupVersion := kind.GroupVersion().String()
		set[groupVersion], set[groupVersion+"/"+kind.Kind] = true, true
	}
	return slices.Sorted(maps.Keys(set))
}

// A releaseBuilder makes one build.
type releaseBuilder struct {
	*view
	release *release
	job     render.HelmJob
	twin    *render.HelmJob
	apis    []string
	ahead   map[flux.ID]bool
}

func (b releaseBuilder) build(ctx context.Context) (*build, error) {
	r := b.release
	rendered, err := b.render(ctx)
	if err != nil {
		return nil, err
	}
	rendered.known = r.known

	place := func(object *unstructured.Unstructured, isTwin bool) {
		job := &b.job
		if isTwin {
			job = b.twin
		}
		if object.GetNamespace() == "" {
			object.SetNamespace(job.Namespace)
		}
	}
	built := rendered.newBuild()
	built.manifests = rendered.manifests(objectsOf, place)
	built.hooks = rendered.manifests(func(o *render.Output) []render.Object { return o.Hooks }, place)
	built.crds = rendered.manifests(func(o *render.Output) []render.Object { return o.CRDs }, place)
	for _, m := range slices.Concat(built.manifests, built.hooks) {
		m.blind = r.blind && m.Tainted()
	}
	b.secretsIn(slices.Concat(built.manifests, built.hooks))
	built.index(&b.names)
	return built, nil
}

func (b releaseBuilder) render(ctx context.Context) (rendering, error) {
	found := &lookups{view: b.view, access: b.release.access, known: b.release.known, ahead: b.ahead}
	run := func(job render.HelmJob, lookup func(context.Context, string, string, string, string) ([]byte, error)) (*render.Output, error) {
		job.APIVersions = b.apis
		return b.planner.workers.Helm(ctx, job, render.HelmHost{Lookup: lookup})
	}
	var rendered rendering
	var err, twinErr error
	if rendered.output, err = run(b.job, found.real); fault.Is(err, fault.Passing) {
		return rendered, err
	}
	rendered.twinned = b.twin == nil || !reflect.DeepEqual(b.job, *b.twin) || found.any
	if rendered.twinned && b.twin != nil {
		twin := *b.twin
		twin.StandIns = err == nil // A failure can be told only if the twin is free to fail in the same way.
		if rendered.twin, twinErr = run(twin, found.twin); fault.Is(twinErr, fault.Passing) {
			return rendered, twinErr
		}
	}
	if err != nil {
		return rendered, rendered.failed(err, twinErr)
	}
	if unmerged := b.release.chart.RevisionVersioned && !b.onBase && !b.request.Audit; unmerged || rendered.output.MayVary {
		again := b.job
		if unmerged {
			again.Version += "0" // The merge's commit is not known yet.
		}
		if rendered.again, err = run(again, found.real); fault.Is(err, fault.Passing) {
			return rendered, err
		}
	}
	return rendered, nil
}
