package helmrelease

import (
	"cmp"
	"context"
	"maps"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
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

// dropUnmarked takes out the objects that have lost a release's markers in the cluster, as when another release has adopted them.
func (in installed) dropUnmarked(ctx context.Context, c *live.Cluster, key flux.ReleaseKey) error {
	ids := slices.Collect(maps.Keys(in))
	c.Prefetch(ctx, ids...)
	for _, id := range ids {
		object, err := c.Get(ctx, id)
		if fault.Is(err, fault.Temporary) { // Whoever deletes the object reports a denial.
			return err
		}
		if object != nil && !key.Marked(object) {
			delete(in, id)
		}
	}
	return nil
}

// previousObjects returns the objects of the release that is upgraded or replaced.
func previousObjects(ctx context.Context, a *apply.Applier, r *release) (installed, error) {
	if r.replaces {
		return uninstall(ctx, a, r.current, r.Object)
	}
	return objectsOf(a.Cluster(), r.stored.Deployed, r.key.Namespace)
}

// uninstall returns the objects that go with the release that current has made, when it is uninstalled under a spec.
func uninstall(ctx context.Context, a *apply.Applier, current, under *helmv2.HelmRelease) (installed, error) {
	key, made := flux.CurrentReleaseKey(current)
	if !made {
		return nil, nil
	}
	history, err := readHistory(ctx, a.Cluster(), key)
	stored := history.Latest
	if err != nil || stored == nil {
		return nil, err
	}
	if err := checkStorageRights(ctx, a, key, uninstallVerbs(under)); err != nil {
		return nil, err
	}
	if !under.GetUninstall().DisableHooks {
		listUninstallHooks(a, stored)
	}
	going := func(namespace string) (installed, error) {
		objects, err := objectsOf(a.Cluster(), stored, namespace)
		maps.DeleteFunc(objects, func(_ flux.ID, object *unstructured.Unstructured) bool { return flux.Kept(object) })
		if err == nil && a.View.Controller(a.Owner()).UninstallsOnlyOwn() {
			err = objects.dropUnmarked(ctx, a.Cluster(), key)
		}
		return objects, err
	}
	all, err := going(key.Namespace)
	if checkServed(ctx, a, all, fact.Uninstall); a.Verdict.Outcome == result.Failed {
		return nil, err
	}
	if err != nil || key.Namespace == under.GetReleaseNamespace() {
		return all, err
	}
	// Helm looks in the spec's namespace for the objects that name none.
	found, err := going(under.GetReleaseNamespace())
	var left []flux.ID
	for id := range all {
		if found[id] == nil {
			a.ExplainName(ctx, &effect.Effect{Key: effect.Key{ID: id}})
			left = append(left, id)
		}
	}
	if len(left) > 0 {
		a.Note(result.Note{Kind: fact.LeftBehind, Items: redact.Objects(left...)}, nil)
	}
	return found, err
}

// objectsOf returns the objects of a stored release, which may be nil.
func objectsOf(c *live.Cluster, stored *flux.Release, namespace string) (installed, error) {
	objects, err := stored.Objects()
	in := installed{}
	for _, object := range objects {
		id := flux.IDOf(object)
		id.Namespace = cmp.Or(id.Namespace, namespace)
		object.SetNamespace(id.Namespace)
		if resource, served := c.Catalog.Preferred(id.GroupKind); served && !resource.Namespaced {
			id.Namespace = ""
		}
		in[id] = object
	}
	return in, err
}

// checkServed fails the release if a stored object's API version will be gone,
// since Helm looks all of them up before it does an action.
func checkServed(ctx context.Context, a *apply.Applier, stored installed, action fact.Case) {
	for _, id := range slices.SortedFunc(maps.Keys(stored), flux.ID.Compare) {
		kind := stored[id].GroupVersionKind()
		// Helm applies the CRDs among its own templates afterwards.
		gone, racer := a.VersionGone(kind, func(own *effect.Effect) bool { return own.Incidental })
		if !gone {
			continue
		}
		e := &effect.Effect{Key: effect.Key{Host: a.Cluster().Host, ID: id}}
		e.Resource.GroupVersionKind = kind
		if a.ExplainName(ctx, e); racer == (flux.ID{}) {
			a.FailAt(flux.ClassStage, result.Note{Kind: fact.StoredAPIRemoved, Case: action}, e, kind.Version)
			continue
		}
		a.Race(effect.Race{Case: fact.Withdrawn, Other: racer, Fails: true, Unchecked: true})
	}
}
