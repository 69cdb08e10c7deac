package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
)

// installed holds the objects of a stored release, in their namespace.
type installed map[flux.ID]*unstructured.Unstructured

func (in installed) entries() []flux.Entry {
	entries := make([]flux.Entry, 0, len(in))
	for id, object := range in {
		entries = append(entries, flux.Entry{ID: id, Version: object.GroupVersionKind().Version})
	}
	return entries
}

// previousObjects returns the objects of the release that is upgraded or replaced.
func (e *evaluation) previousObjects(ctx context.Context, r *release) (installed, error) {
	if r.replaces {
		return e.uninstall(ctx, r.live, r.Object)
	}
	return e.objectsOf(r.stored, r.place.Namespace)
}

// uninstall returns the objects that go with the release that live has made, when it is uninstalled under a spec.
func (e *evaluation) uninstall(ctx context.Context, live, under *helmv2.HelmRelease) (installed, error) {
	place, made := flux.CurrentPlace(live)
	if !made {
		return nil, nil
	}
	stored, err := storedRelease(ctx, e.site, place)
	if err != nil {
		return nil, err
	}
	if !under.GetUninstall().DisableHooks {
		e.listUninstallHooks(stored)
	}
	e.uninstalls = true
	going := func(namespace string) (installed, error) {
		objects, err := e.objectsOf(stored, namespace)
		maps.DeleteFunc(objects, func(_ flux.ID, object *unstructured.Unstructured) bool { return flux.Kept(object) })
		return objects, err
	}
	all, err := going(place.Namespace)
	if err != nil || place.Namespace == under.GetReleaseNamespace() {
		return all, err
	}
	// Helm looks in the spec's namespace for the objects that name none.
	found, err := going(under.GetReleaseNamespace())
	var left []string
	for id := range all {
		if ef := (&effect{key: key{ID: id}}); found[id] == nil {
			if e.baseOf(ef) == nil {
				e.explainName(ef)
			}
			left = append(left, e.names.owner(id))
		}
	}
	if slices.Sort(left); len(left) > 0 {
		e.note(Fact{Kind: LeftBehind, Items: left}, nil)
	}
	return found, err
}

func (e *evaluation) objectsOf(stored *flux.Release, namespace string) (installed, error) {
	objects, err := stored.Objects()
	in := installed{}
	for _, object := range objects {
		id := flux.IDOf(object)
		id.Namespace = cmp.Or(id.Namespace, namespace)
		object.SetNamespace(id.Namespace)
		if resource, served := e.site.catalog.Preferred(id.GroupKind); served && !resource.Namespaced {
			id.Namespace = ""
		}
		in[id] = object
	}
	return in, err
}
