package rights

import (
	"context"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
)

// A Cache holds the live roles of accounts, for one plan. The zero Cache is ready for use.
type Cache struct {
	held memo.Group[scope, []holding]
}

type scope struct {
	identity  live.Identity
	namespace string
}

// May reports whether an identity is allowed a request today. It asks the server if it may, and otherwise reads the roles.
func (c *Cache) May(ctx context.Context, identity live.Identity, verb string, resource cluster.Resource, namespace, name string) (bool, error) {
	impersonates, err := identity.CanImpersonate(ctx)
	if err != nil {
		return false, err
	}
	if impersonates {
		allowed, err := identity.May(ctx, verb, resource, namespace, name)
		if cluster.Refusal(err) {
			return false, fault.Unverifiedf("the cluster does not tell the rights of its service account")
		}
		return allowed, err
	}
	if !resource.Namespaced {
		namespace = ""
	}
	held, err := c.held.Do(ctx, scope{identity, namespace}, func() ([]holding, error) { return holdings(ctx, identity, nil, namespace) })
	return through(held, rbac.Request{Verb: verb, Group: resource.Group, Resource: resource.Name, Name: name}) != nil, err
}
