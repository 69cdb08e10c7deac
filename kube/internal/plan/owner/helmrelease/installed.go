package helmrelease

import (
	"cmp"
	"context"
	"maps"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster"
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

// storedRelease returns the latest release in Helm's storage, or nil.
func storedRelease(ctx context.Context, c *live.Cluster, key flux.ReleaseKey) (*flux.Release, error) {
	secrets, err := c.Select(ctx, flux.SecretKind, cluster.Selector{Namespace: key.StorageNamespace, Labels: key.StorageLabels()})
	switch {
	case cluster.Denied(err):
		return nil, live.UnlessDenied(err, cluster.Resource{Name: "secrets"})
	case cluster.Refusal(err):
		return nil, fault.Failf("the release's name or storage namespace is not valid").Fix("Correct spec.releaseName or spec.storageNamespace.")
	case err != nil:
		return nil, err
	}
	return flux.LatestRelease(secrets)
}

// previousObjects returns the objects of the release that is upgraded or replaced.
func previousObjects(ctx context.Context, a *apply.Applier, r *release) (installed, error) {
	if r.replaces {
		return uninstall(ctx, a, r.current, r.Object)
	}
	return objectsOf(a.Cluster(), r.stored, r.key.Namespace)
}

// uninstall returns the objects that go with the release that current has made, when it is uninstalled under a spec.
func uninstall(ctx context.Context, a *apply.Applier, current, under *helmv2.HelmRelease) (installed, error) {
	key, made := flux.CurrentReleaseKey(current)
	if !made {
		return nil, nil
	}
	stored, err := storedRelease(ctx, a.Cluster(), key)
	if err != nil {
		return nil, err
	}
	if !under.GetUninstall().DisableHooks {
		listUninstallHooks(a, stored)
	}
	going := func(namespace string) (installed, error) {
		objects, err := objectsOf(a.Cluster(), stored, namespace)
		maps.DeleteFunc(objects, func(_ flux.ID, object *unstructured.Unstructured) bool { return flux.Kept(object) })
		return objects, err
	}
	all, err := going(key.Namespace)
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
		a.Note(result.Note{Kind: result.LeftBehind, Items: redact.Objects(left...)}, nil)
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
