package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// A Resource is a kind at one version, as the server serves it.
type Resource struct {
	schema.GroupVersionKind
	// Name is the plural that stands in URLs.
	Name       string
	Namespaced bool
	// Stored is false for a kind that cannot be both listed and deleted, such as a review or a metric.
	Stored bool
}

// A Catalog is what a server serves at one moment.
type Catalog struct {
	// Version is the server's, as in "v1.34.3". Minor is its own text for the minor version, as in "34+".
	Version, Minor string
	// kinds lists each kind's versions, the preferred one first.
	kinds map[schema.GroupKind][]Resource
	down  map[schema.GroupVersion]error
}

// Catalog asks the server what it serves.
func (c *Client) Catalog(ctx context.Context) (*Catalog, error) {
	var (
		info         version.Info
		core, groups apidiscoveryv2.APIGroupDiscoveryList
		tasks        errgroup.Group
	)
	aggregated := discovery.AcceptV2 + "," + discovery.AcceptV1
	tasks.Go(func() error { return c.read(ctx, "/version", "application/json", &info) })
	tasks.Go(func() error { return c.read(ctx, "/api", aggregated, &core) })
	tasks.Go(func() error { return c.read(ctx, "/apis", aggregated, &groups) })
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	if len(core.Items) == 0 {
		return nil, fmt.Errorf("Kubernetes %s has no aggregated discovery: preflux needs 1.30 or later", info.GitVersion) //nolint:staticcheck // A name.
	}
	served, resources, stale := discovery.SplitGroupsAndResources(apidiscoveryv2.APIGroupDiscoveryList{Items: slices.Concat(core.Items, groups.Items)})
	catalog := &Catalog{Version: info.GitVersion, Minor: info.Minor, kinds: map[schema.GroupKind][]Resource{}, down: stale}
	for _, group := range served.Groups {
		for _, v := range group.Versions {
			groupVersion := schema.GroupVersion{Group: group.Name, Version: v.Version}
			catalog.add(groupVersion, resources[groupVersion].APIResources)
		}
	}
	return catalog, nil
}

func (c *Client) read(ctx context.Context, path, accept string, into any) error {
	answer, err := c.do(ctx, func() *rest.Request { return c.rest.Get().AbsPath(path).SetHeader("Accept", accept) })
	if err != nil {
		return err
	}
	return decode(answer.body, into)
}

func (c *Catalog) add(groupVersion schema.GroupVersion, resources []metav1.APIResource) {
	for _, r := range resources {
		if isSubresource := strings.Contains(r.Name, "/"); !isSubresource {
			kind := groupVersion.WithKind(r.Kind)
			c.kinds[kind.GroupKind()] = append(c.kinds[kind.GroupKind()], Resource{
				GroupVersionKind: kind, Name: r.Name, Namespaced: r.Namespaced,
				Stored: slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete"),
			})
		}
	}
}

// Find returns the resource that serves a kind at that version.
func (c *Catalog) Find(kind schema.GroupVersionKind) (Resource, bool) {
	for _, r := range c.kinds[kind.GroupKind()] {
		if r.Version == kind.Version {
			return r, true
		}
	}
	return Resource{}, false
}

// Preferred returns the resource that serves a kind at its preferred version.
func (c *Catalog) Preferred(kind schema.GroupKind) (Resource, bool) {
	if versions := c.kinds[kind]; len(versions) > 0 {
		return versions[0], true
	}
	return Resource{}, false
}

// Available returns an error if an extension server for that API is registered and does not answer.
func (c *Catalog) Available(groupVersion schema.GroupVersion) error {
	if c.down[groupVersion] != nil {
		return fmt.Errorf("the extension server for %s does not answer", groupVersion)
	}
	return nil
}

// Resources returns every kind at its preferred version, sorted.
func (c *Catalog) Resources() []Resource {
	all := make([]Resource, 0, len(c.kinds))
	for _, versions := range c.kinds {
		all = append(all, versions[0])
	}
	slices.SortFunc(all, func(a, b Resource) int { return strings.Compare(a.String(), b.String()) })
	return all
}

// Kinds returns every kind at every version.
func (c *Catalog) Kinds() []schema.GroupVersionKind {
	var all []schema.GroupVersionKind
	for _, versions := range c.kinds {
		for _, r := range versions {
			all = append(all, r.GroupVersionKind)
		}
	}
	return all
}
