// Package live reads clusters as they are now, and asks each question once in a plan.
package live

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
)

// A Cluster is one that objects are applied to. It holds secrets, and lives for one plan.
type Cluster struct {
	// Host is empty for the cluster that Flux runs in.
	Host    string
	Client  *cluster.Client
	Catalog *cluster.Catalog

	objects memo.Group[flux.ID, *unstructured.Unstructured]
	lists   memo.Group[flux.ID, []*unstructured.Unstructured]
	// everywhere holds the kinds whose lists are all taken from one over every namespace.
	everywhere sync.Map
	rights     memo.Group[accessRequest, bool]
}

// Get returns an object at its preferred version, or nil. A read that preflux's role denies is a lasting limit.
func (c *Cluster) Get(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	resource, served := c.Catalog.Preferred(id.GroupKind)
	if !served {
		return nil, nil
	}
	return c.objects.Do(ctx, id, func() (*unstructured.Unstructured, error) {
		object, err := c.Client.Get(ctx, resource, id.Namespace, id.Name)
		return object, UnlessDenied(err, resource)
	})
}

// Prefetch starts a [Cluster.Get] of each object, and does not wait for it.
func (c *Cluster) Prefetch(ctx context.Context, ids ...flux.ID) {
	for _, id := range ids {
		go func() { _, _ = c.Get(ctx, id) }()
	}
}

// List is [Cluster.Get] for the objects of a kind, in one namespace or in all.
func (c *Cluster) List(ctx context.Context, kind schema.GroupKind, namespace string) ([]*unstructured.Unstructured, error) {
	return c.lists.Do(ctx, flux.NewID(kind, namespace, ""), func() ([]*unstructured.Unstructured, error) {
		if _, shared := c.everywhere.Load(kind); shared && namespace != "" {
			if all, err := c.List(ctx, kind, ""); err == nil { // A role may allow only single namespaces.
				return slices.DeleteFunc(slices.Clone(all), func(u *unstructured.Unstructured) bool { return u.GetNamespace() != namespace }), nil
			}
		}
		resource, _ := c.Catalog.Preferred(kind)
		objects, err := c.Select(ctx, kind, cluster.Selector{Namespace: namespace})
		return objects, UnlessDenied(err, resource)
	})
}

// WillList says that a kind is about to be listed in so many namespaces. If they are many, one list serves them all.
// It suits kinds of which a namespace has few objects.
func (c *Cluster) WillList(kind schema.GroupKind, namespaces int) {
	if namespaces >= worthListing {
		c.everywhere.Store(kind, true)
	}
}

// PrefetchLists starts a [Cluster.List] of each kind, and does not wait for it.
func (c *Cluster) PrefetchLists(ctx context.Context, namespace string, kinds ...schema.GroupKind) {
	for _, kind := range kinds {
		go func() { _, _ = c.List(ctx, kind, namespace) }()
	}
}

// Namespaced reports whether a kind's objects lie in namespaces.
func (c *Cluster) Namespaced(kind schema.GroupKind) bool {
	resource, _ := c.Catalog.Preferred(kind)
	return resource.Namespaced
}

// Select asks the server for some objects of a kind. There are none if the kind is not served.
func (c *Cluster) Select(ctx context.Context, kind schema.GroupKind, selector cluster.Selector) ([]*unstructured.Unstructured, error) {
	resource, served := c.Catalog.Preferred(kind)
	if !served {
		return nil, nil
	}
	return c.Client.List(ctx, resource, selector)
}

// WidenRole says how to give preflux a right that it lacks.
const WidenRole = "If the chart installed preflux, upgrade the release with the same values. Otherwise, apply what `preflux rbac` prints."

// UnlessDenied turns the refusal of preflux's own identity into a lasting limit.
func UnlessDenied(err error, resource cluster.Resource) error {
	if !cluster.Denied(err) {
		return err
	}
	return fault.Unverifiedf("preflux's own role does not cover %s", schema.GroupResource{Group: resource.Group, Resource: resource.Name}).Fix(WidenRole)
}

// An Identity is where an owner applies, and as whom.
type Identity struct {
	// KubeConfig is the Secret through which Cluster is reached, unless that is the one that Flux runs in.
	KubeConfig flux.ID
	Cluster    *Cluster
	Account    rbac.Account
}

// Client returns a client that acts as the identity.
func (i Identity) Client() *cluster.Client { return i.Cluster.Client.As(i.Account.User()) }

type accessRequest struct {
	account               rbac.Account
	resource              cluster.Resource
	verb, namespace, name string
}

// May reports whether the identity is allowed a request today. Few rights are given by name, so it first asks for the whole kind.
func (i Identity) May(ctx context.Context, verb string, resource cluster.Resource, namespace, name string) (bool, error) {
	ask := func(name string) (bool, error) {
		return i.Cluster.rights.Do(ctx, accessRequest{i.Account, resource, verb, namespace, name}, func() (bool, error) {
			return i.Client().May(ctx, verb, resource, namespace, name)
		})
	}
	if allowed, err := ask(""); allowed || err != nil {
		return allowed, err
	}
	return ask(name)
}

// IsPreflux reports whether preflux's identity stands in for the controller's,
// so that a lack of rights says nothing about Flux.
func (i Identity) IsPreflux() bool { return i.Cluster.Host == "" && i.Account.Name == "" }

// CanImpersonate reports whether preflux may act as the identity's account. On another cluster it has Flux's own login, and so does as Flux does.
func (i Identity) CanImpersonate(ctx context.Context) (bool, error) {
	if i.Cluster.Host != "" || i.Account.Name == "" {
		return true, nil
	}
	accounts, _ := i.Cluster.Catalog.Preferred(flux.AccountKind)
	return Identity{Cluster: i.Cluster}.May(ctx, "impersonate", accounts, i.Account.Namespace, i.Account.Name)
}
