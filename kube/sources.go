package kube

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source"
)

// resolver returns the sources as this side has them.
func (v *view) resolver() *source.Resolver {
	resolver := &source.Resolver{
		Repo: v.revisions.repo, URL: v.revisions.URL, Branch: v.revisions.Branch,
		Commit: v.revisions.HeadCommit, Tree: v.revisions.Merge,
		Mapped: v.cluster.Sources, Objects: sourceObjects{v}, Remote: v.fetcher, Cache: v.planner.artifacts,
		HelmRepositories: func(_ context.Context, namespace string) ([]*unstructured.Unstructured, error) {
			return slices.DeleteFunc(slices.Clone(v.sources["HelmRepository"]), func(r *unstructured.Unstructured) bool { return r.GetNamespace() != namespace }), nil
		},
	}
	if v.onBase {
		resolver.Commit, resolver.Tree = v.revisions.BaseCommit, v.revisions.Base
	}
	return resolver
}

func refOf(id flux.ID) source.Ref {
	return source.Ref{Kind: id.Kind, Namespace: id.Namespace, Name: id.Name}
}

func idOf(ref source.Ref) flux.ID {
	kind := schema.GroupKind{Group: flux.SourceGroup, Kind: ref.Kind}
	if ref.Kind == flux.SecretKind.Kind || ref.Kind == flux.ConfigMapKind.Kind {
		kind.Group = ""
	}
	return flux.NewID(kind, ref.Namespace, ref.Name)
}

// repoPath returns where a path of an artifact lies in the repository, or "". A folder keeps its slash.
func repoPath(artifact *source.Artifact, name string) string {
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

// ifSame returns a path of the repository if either side of the change has that
// content there, and otherwise "": a pinned source serves another revision's files.
func (r *run) ifSame(name, contentID string) string {
	if name == "" || r.revisions.Merge.ID(name) != contentID && r.revisions.Base.ID(name) != contentID {
		return ""
	}
	return name
}

// checkSource fails as a controller does that may not use sources of other namespaces.
func checkSource(controller flux.Controller, owner *flux.Owner) error {
	if controller.NoCrossNamespace && owner.Source.Namespace != owner.ID.Namespace {
		return fault.Failf("the source is in another namespace, and the controller runs with --no-cross-namespace-refs").
			Fix("Refer to a source in the %s's own namespace.", owner.ID.Kind)
	}
	return nil
}

// sourceFailed prepares for an error that may quote a source's address, which a parent may have made of a secret.
func (v *view) sourceFailed(ctx context.Context, id flux.ID, err error) error {
	if in, _ := v.input(ctx, id); in.Real != nil {
		for _, derived := range in.Derived("spec") {
			v.references.AddAtLeast(shortestDerived, derived, source.Host(derived))
		}
	} else if len(v.world.declared[key{ID: id}]) > 0 {
		return fault.Unverifiedf("its source is refused")
	} else if fault.Is(err, fault.Failed) && v.anySupplier(v.mayComeFrom) {
		return fault.Unverifiedf("its source does not exist yet, and may come from something that preflux could not render")
	}
	if f := fault.Of(err); f.Class == fault.Unverified {
		f.Message = strings.TrimPrefix(f.Message, id.String()+": ") // Many sources share one limit, and so one finding.
		return f
	}
	return err
}

// sourceObjects shows a view to the resolver.
type sourceObjects struct{ *view }

func (s sourceObjects) Get(ctx context.Context, ref source.Ref) (source.Object, error) {
	id := idOf(ref)
	object, err := s.object(ctx, id)
	if err != nil || object == nil {
		return source.Object{}, err
	}
	found := source.Object{Unstructured: object}
	if e := s.changed(id); e != nil && e.result.Tainted() {
		live, err := s.get(ctx, s.home, id)
		if err != nil {
			return source.Object{}, err
		}
		for _, field := range []string{"url", "ref", "chart", "version"} {
			found.SecretAddress = found.SecretAddress || len(e.result.Derived("spec", field)) > 0 && !sameAt(object, live, "spec", field)
		}
	}
	return found, nil
}

func (s sourceObjects) Live(ctx context.Context, ref source.Ref) (*unstructured.Unstructured, error) {
	return s.get(ctx, s.home, idOf(ref))
}

func (s sourceObjects) Generators(ctx context.Context) ([]*unstructured.Unstructured, error) {
	live, err := s.listOnce(ctx, s.home, flux.GeneratorKind, "")
	return overlay(live, s.lookup(allOf("", flux.GeneratorKind))), err
}

// sameAt reports whether two objects, either of which may be nil, hold the same value at a path.
func sameAt(a, b *unstructured.Unstructured, keys ...string) bool {
	if a == nil || b == nil {
		return a == b
	}
	first, _, _ := unstructured.NestedFieldNoCopy(a.Object, keys...)
	second, _, _ := unstructured.NestedFieldNoCopy(b.Object, keys...)
	return reflect.DeepEqual(first, second)
}
