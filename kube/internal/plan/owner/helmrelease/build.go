package helmrelease

import (
	"context"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/job"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// build renders a release. Two sides that read the same share one build.
func (k *Kind) build(ctx context.Context, v *view.View, r *release) (*build.Build, error) {
	b := k.builderFor(v, r)
	if err := b.withhold(ctx); err != nil {
		return nil, err
	}
	found := v.Overlay.FingerprintOf(func(e *effect.Effect) bool { return b.finds(e) && (e.Drift || v.Side == view.Merge) })

	key := memo.DigestOf(r.chart.Files.ID("."), b.job, b.standIn, b.apis, r.madeUp(), r.identity.Cluster.Host, r.identity.Account, found, v.Env.Draft)
	builds := &k.builds
	if !r.gate.Open() {
		builds = new(memo.Group[memo.Digest, *build.Build]) // Its gate must see each lookup.
	}
	shared, err := builds.Do(ctx, key, func() (*build.Build, error) { return b.build(ctx) })
	origin := build.Origin{Files: r.chart.Files, InRepo: func(name string) string {
		if r.chart.Dir == "" || name == "" {
			return ""
		}
		return v.Env.Revisions.IfSame(path.Join(r.chart.Dir, name), r.chart.Files.ID(name))
	}}
	origin.Edits = func(name string) []locate.Edit {
		return v.Env.Revisions.EditsIf(origin.InRepo(name), r.chart.Files.ID(name))
	}
	if err != nil {
		return nil, origin.Locate(r.madeUp().Doubt(err))
	}
	built := shared.From(origin)
	built.Idle, built.Reads = !r.upgrades(), []string{"values.yaml"}
	return built, nil
}

func (k *Kind) builderFor(v *view.View, r *release) builder {
	kept, keptStandIn := r.preserved()
	next := v.Side == view.Merge && r.upgrades() || r.stored.Latest != nil && r.stored.Latest.Info.Status == "failed"
	b := builder{workers: k.Workers, view: v, release: r, job: r.job(r.Object, r.Values, kept, next), apis: apisFor(v, r)}
	if r.standIn != nil {
		b.standIn = new(r.job(r.standIn, r.standInValues, keptStandIn, next))
	}
	return b
}

// job returns the render of the release or of its stand-in, as the stored revision or the next.
// kept is what an upgrade preserves, or nil.
func (r *release) job(object *helmv2.HelmRelease, values map[string]any, kept *job.Preserved, next bool) render.HelmJob {
	key := flux.ReleaseKeyOf(object)
	job := render.HelmJob{
		Chart: r.chart.Files, Version: r.chart.Version, Values: render.EncodeValues(values), Preserved: kept, Spec: object.Spec,
		ObjectName: r.Object.Name, ObjectNamespace: r.Object.Namespace, Name: key.Name, Namespace: key.Namespace,
		Revision: 1, KubeVersion: r.identity.Cluster.Catalog.Version, KubeMinor: r.identity.Cluster.Catalog.Minor,
		Helm: r.controller.Helm(), Helm3Defaults: r.controller.Helm3(), PostRenderHooks: r.controller.PostRendersHooks(), DNSLookups: r.controller.LooksUpNames(),
	}
	job.Spec.Values = nil
	if !r.installs() {
		if job.Revision = r.stored.Latest.Revision; next {
			job.Revision++
		}
		job.Upgrade = job.Revision > 1
	}
	return job
}

// apisFor lists the kinds that a release will find served, as Helm's capabilities do.
func apisFor(v *view.View, r *release) []string {
	kinds := r.identity.Cluster.Catalog.Kinds()
	for _, e := range v.Lookup(effect.AllOf(r.identity.Cluster.Host, flux.CRDKind)) {
		if e.Action == result.Create && e.Owner != r.owner.ID && !v.Overlay.Order().May(order.StartOf(r.owner.ID), e.At) {
			kinds = append(kinds, flux.ServedKinds(e.After.Real)...)
		}
	}
	set := map[string]bool{}
	for _, kind := range kinds {
		groupVersion := kind.GroupVersion().String()
		set[groupVersion], set[groupVersion+"/"+kind.Kind] = true, true
	}
	return slices.Sorted(maps.Keys(set))
}

// A builder makes one build.
type builder struct {
	workers *render.Pool
	view    *view.View
	release *release
	job     render.HelmJob
	// standIn is nil if no stand-in render can be made.
	standIn *render.HelmJob
	apis    []string
}

func (b builder) build(ctx context.Context) (*build.Build, error) {
	rendered, err := b.render(ctx)
	if err != nil {
		return nil, err
	}
	rendered.Public, rendered.Templated = b.release.public, true
	built := rendered.Build(func(object *unstructured.Unstructured, isStandIn bool) {
		switch {
		case object.GetNamespace() != "":
		case isStandIn:
			object.SetNamespace(b.standIn.Namespace)
		default:
			object.SetNamespace(b.job.Namespace)
		}
	})
	built.Finish(b.view.Env.Ledger)
	return built, nil
}

func (b builder) lookups() *lookups {
	return &lookups{view: b.view, gate: b.release.gate, chart: b.release.chart.Files, identity: b.release.identity, public: b.release.public, finds: b.finds}
}

func (b builder) render(ctx context.Context) (build.Rendering, error) {
	found := b.lookups()
	run := func(job render.HelmJob, host render.HelmHost) (*render.Output, error) {
		job.APIVersions, host.File = b.apis, b.view.Env.Fetcher.File
		// A plan that waits for memory before the render holds no output meanwhile.
		expected := b.release.expectedSize()
		if err := b.view.Env.Memory.Grow(ctx, expected); err != nil {
			return nil, err
		}
		output, err := b.workers.Helm(ctx, job, host)
		if err != nil {
			return nil, err
		}
		return output, b.view.Env.Memory.Grow(ctx, max(output.Size()-expected, 0))
	}
	renders := build.Renders{
		Gate: b.release.gate, MadeUp: b.release.madeUp(),
		Real:            func() (*render.Output, error) { return run(b.job, render.HelmHost{Lookup: found.real}) },
		HasSecretInputs: func() bool { return b.standIn == nil || !reflect.DeepEqual(b.job, *b.standIn) || found.any },
	}
	if b.standIn != nil {
		renders.StandIn = func(realFailed bool) (*render.Output, error) {
			job := *b.standIn
			job.StandIns = !realFailed // A failure can be told only if the stand-in render is free to fail in the same way.
			return run(job, render.HelmHost{Lookup: found.standIn})
		}
	}
	rendered, err := renders.Run()
	if err != nil {
		return rendered, err
	}
	if unmerged := b.release.chart.RevisionVersioned && b.view.Side == view.Merge && !b.view.Env.Mode.Audit; unmerged || rendered.Real.MayVary {
		again := b.job
		if unmerged {
			again.Version += "0" // The merge's commit is not known yet.
		}
		if rendered.Again, err = run(again, render.HelmHost{Lookup: found.real}); fault.Is(err, fault.Temporary) {
			return rendered, err
		}
	}
	return rendered, nil
}

// expectedSize guesses the bytes of a render, from the chart's CRDs and from the last manifest.
func (r *release) expectedSize() (size int64) {
	for name, file := range r.chart.Files.Files() {
		if strings.Contains("/"+name, "/crds/") {
			size += file.Size
		}
	}
	if r.stored.Latest != nil {
		size += int64(len(r.stored.Latest.Manifest))
	}
	return size
}

// finds reports whether a lookup finds what an effect has done, because the release waits for that.
func (b builder) finds(e *effect.Effect) bool {
	id := b.release.owner.ID
	return e.Owner != id && b.view.Overlay.FreshOrder().May(order.StartOf(e.Owner), order.StartOf(id))
}
