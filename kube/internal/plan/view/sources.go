package view

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/chart"
)

// Resolver returns the sources as this side has them.
func (v *View) Resolver() *source.Resolver {
	revisions := v.Env.Revisions
	resolver := &source.Resolver{
		Repo: revisions.Repo, URL: revisions.URL, Branch: revisions.Branch, Commit: revisions.HeadCommit, Tree: revisions.Merge,
		Mapped: v.Env.Mapped, Objects: sourceObjects{v}, Absent: v.absent, Remote: v.Env.Fetcher, Cache: v.Env.Artifacts,
		ObjectIdentity: v.Env.Flux.Controllers[flux.KustomizeController].HasObjectIdentity(),
		HelmRepositories: func(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
			return v.Env.Flux.Local.List(ctx, schema.GroupKind{Group: flux.SourceGroup, Kind: "HelmRepository"}, namespace)
		},
	}
	if v.Side == Base {
		resolver.Commit, resolver.Tree = revisions.BaseCommit, revisions.Base
	}
	return resolver
}

// ChartLimits returns those of the source-controller that runs in a namespace.
func (v *View) ChartLimits(ctx context.Context, namespace string) (chart.Limits, error) {
	id := flux.NewID(flux.DeploymentKind, cmp.Or(namespace, flux.SystemNamespace), flux.SourceController)
	deployment, err := v.Env.Flux.Local.Get(ctx, id)
	if fault.Is(err, fault.Temporary) {
		return chart.Limits{}, err
	}
	if effects := v.Lookup(effect.OnLocal(id)); len(effects) > 0 {
		deployment = effects[0].After.Real
	}
	if deployment == nil {
		return chart.Limits{}, nil
	}
	return chart.Limits(flux.ReadController(deployment).ChartLimits), nil
}

// RepoPath returns where a path of an artifact lies in the repository, or "". A folder keeps its slash.
func RepoPath(artifact *source.Artifact, name string) string {
	if artifact == nil || name == "" {
		return ""
	}
	trimmed, isFolder := strings.CutSuffix(name, "/")
	inRepo := artifact.RepoPath(trimmed)
	if isFolder && inRepo != "" {
		inRepo += "/"
	}
	return inRepo
}

// CheckSource fails as a controller does that may not use sources of other namespaces.
func CheckSource(controller flux.Controller, owner *flux.Owner) error {
	if controller.NoCrossNamespace && owner.Source.Namespace != owner.ID.Namespace {
		return fault.Failf("the source is in another namespace, and the controller runs with --no-cross-namespace-refs").
			Fix("Refer to a source in the %s's own namespace.", owner.ID.Kind)
	}
	if controller.Watches(owner.ID.Namespace) && !controller.Watches(owner.Source.Namespace) {
		return fault.Failf("the source is in another namespace, and the controller runs with --watch-all-namespaces=false").
			Fix("Refer to a source in the %s's own namespace.", owner.ID.Kind)
	}
	return nil
}

// TraceSources traces the origin of every source that the view has read. Call it
// before a source's address, ref or version is told, since a secret may have made it.
func (v *View) TraceSources(ctx context.Context) error {
	reads, _, _ := v.Record()
	var ids []flux.ID
	for topic := range reads {
		switch {
		case topic == effect.AllOf("", flux.GeneratorKind):
			generators, _ := sourceObjects{v}.Generators(ctx) // The resolver has met the same error.
			for _, generator := range generators {
				ids = append(ids, flux.IDOf(generator))
			}
		case topic == effect.OnLocal(topic.ID) && topic.Group == flux.SourceGroup:
			ids = append(ids, topic.ID)
		}
	}
	for _, id := range ids {
		if _, err := v.Input(ctx, id); fault.Is(err, fault.Temporary) {
			return err
		}
	}
	return nil
}

// SourceFailed returns what may be told of an error in reading an owner's source.
func (v *View) SourceFailed(ctx context.Context, id flux.ID, err error) error {
	if traceErr := v.TraceSources(ctx); traceErr != nil {
		return traceErr
	}
	switch object, _, _, _ := (sourceObjects{v}).declared(ctx, id); {
	case object != nil:
	case len(v.Overlay.Declared(effect.Key{ID: id})) > 0:
		return fault.Unverifiedf("its source is refused")
	case fault.Is(err, fault.Failed) && v.AnySupplier(v.MayComeFrom):
		return fault.Unverifiedf("its source does not exist yet, and may come from something that preflux could not render")
	}
	if f := fault.Of(err); f.Class == fault.Unverified {
		f.Message = strings.TrimPrefix(f.Message, id.String()+": ") // Many sources share one limit, and so one finding.
		return f
	}
	return err
}

// sourceObjects shows a view to the resolver.
type sourceObjects struct{ view *View }

func (s sourceObjects) Get(ctx context.Context, id flux.ID) (source.Object, error) {
	object, declaredBy, spec, err := s.declared(ctx, id)
	if err != nil || object == nil {
		return source.Object{}, err
	}
	found := source.Object{Unstructured: object}
	if s.view.Env.Mode.Resumed {
		found.Unstructured = object.DeepCopy()
		unstructured.RemoveNestedField(found.Object, "spec", "suspend")
	}
	if e := s.view.Changed(declaredBy); e != nil && e.After.Tainted() {
		live, err := s.Live(ctx, id)
		if err != nil {
			return source.Object{}, err
		}
		found.SecretAddress = slices.ContainsFunc([]string{"url", "ref", "chart", "version"}, func(field string) bool {
			return len(e.After.Derived(append(spec, field)...)) > 0 && !flux.SameAt(object, live, "spec", field)
		})
	}
	return found, nil
}

// declared returns an object on this side, or nil, with the object and the path that hold its spec.
// Those are a HelmRelease's if helm-controller makes the source.
func (s sourceObjects) declared(ctx context.Context, id flux.ID) (_ *unstructured.Unstructured, by flux.ID, spec []string, _ error) {
	inline := func(owner *flux.Owner) bool { return owner != nil && owner.InlineSource }
	if maker, ok := flux.InlineMakerOf(id); ok && (inline(s.view.Overlay.Owner(maker)) || inline(s.view.Env.Flux.Owners[maker])) {
		release, err := s.view.Object(ctx, maker)
		if err != nil {
			return nil, maker, nil, err
		}
		if flux.HasInlineSource(release) {
			return flux.InlineSource(release), maker, []string{"spec", "chart", "spec"}, nil
		}
	}
	object, err := s.view.Object(ctx, id)
	return object, id, []string{"spec"}, err
}

func (s sourceObjects) Live(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	return s.view.Env.Flux.Local.Get(ctx, id)
}

func (s sourceObjects) Generators(ctx context.Context) ([]*unstructured.Unstructured, error) {
	live, err := s.view.Env.Flux.Local.List(ctx, flux.GeneratorKind, "")
	return effect.LayOver(live, s.view.Lookup(effect.AllOf("", flux.GeneratorKind))), err
}
