// Package rights works out the rights of the service account that an owner applies as, from its roles.
// The server knows only today's roles, and tells of them only to someone who may impersonate the account.
package rights

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

func kind(name string) schema.GroupKind { return schema.GroupKind{Group: rbacv1.GroupName, Kind: name} }

var (
	clusterRole  = kind("ClusterRole")
	roleBinding  = kind("RoleBinding")
	bindingKinds = []schema.GroupKind{roleBinding, kind("ClusterRoleBinding")}
	allKinds     = append([]schema.GroupKind{kind("Role"), clusterRole}, bindingKinds...)
)

// IsBinding reports whether id is a RoleBinding or a ClusterRoleBinding.
func IsBinding(id flux.ID) bool { return slices.Contains(bindingKinds, id.GroupKind) }

// BoundRole returns the role that a binding refers to, and whether it gives that to an account.
func BoundRole(account rbac.Account, binding *unstructured.Unstructured) (flux.ID, bool) {
	ref, bound := account.Binding(binding)
	role := flux.NewID(kind(ref.Kind), "", ref.Name)
	if ref.Kind == "Role" {
		role.Namespace = binding.GetNamespace()
	}
	return role, bound
}

// Changed returns the roles and bindings that others change before a view's reader starts.
func Changed(v *view.View, c *live.Cluster) []*effect.Effect {
	var changed []*effect.Effect
	for _, kind := range allKinds {
		for _, e := range v.Lookup(effect.AllOf(c.Host, kind)) {
			if e.Owner != v.Reader && !v.Overlay.Order().May(order.StartOf(v.Reader), e.At) {
				changed = append(changed, e)
			}
		}
	}
	return changed
}

// A Change is what happens to one right.
type Change struct{ Gains, Loses bool }

// Compare reports whether the change gives an identity the right to a request, or takes it away.
func Compare(ctx context.Context, v *view.View, identity live.Identity, namespace string, request rbac.Request) (Change, error) {
	changed := Changed(v, identity.Cluster)
	if len(changed) == 0 || identity.Account.Name == "" {
		return Change{}, nil
	}
	before, err := grant(ctx, identity, nil, namespace, request)
	if err != nil {
		return Change{}, err
	}
	after, err := grant(ctx, identity, changed, namespace, request)
	for _, e := range changed {
		if before == nil && slices.Contains(after, e.ID) {
			v.Use(e)
		}
	}
	return Change{Gains: before == nil && after != nil, Loses: before != nil && after == nil}, err
}

// A holding is a role whose rules an account has, with the binding and the roles through which it does.
type holding struct {
	rules   []rbacv1.PolicyRule
	through []flux.ID
}

// grant returns a binding and its roles that allow a request once some effects have taken place, or nil.
func grant(ctx context.Context, identity live.Identity, changed []*effect.Effect, namespace string, request rbac.Request) ([]flux.ID, error) {
	held, err := holdings(ctx, identity, changed, namespace)
	return through(held, request), err
}

func through(held []holding, request rbac.Request) []flux.ID {
	for _, h := range held {
		if rbac.Cover(h.rules, request.Rule()) {
			return h.through
		}
	}
	return nil
}

// holdings returns the roles that an account has in a namespace once some effects have taken place.
func holdings(ctx context.Context, identity live.Identity, changed []*effect.Effect, namespace string) (held []holding, _ error) {
	for _, kind := range bindingKinds {
		scope := ""
		if kind == roleBinding {
			if scope = namespace; scope == "" {
				continue
			}
		}
		bindings, err := identity.Cluster.List(ctx, kind, scope)
		if err != nil {
			return nil, err
		}
		for _, binding := range effect.LayOver(bindings, changed) {
			roleID, bound := BoundRole(identity.Account, binding)
			if !bound || binding.GetKind() != kind.Kind || binding.GetNamespace() != scope {
				continue
			}
			role, err := roleAfter(ctx, identity.Cluster, changed, roleID)
			if err != nil {
				return nil, err
			}
			members, err := membersOf(ctx, identity.Cluster, changed, role)
			if err != nil {
				return nil, err
			}
			for _, member := range members {
				held = append(held, holding{rbac.Rules(member), []flux.ID{flux.IDOf(binding), roleID, flux.IDOf(member)}})
			}
		}
	}
	return held, nil
}

// roleAfter returns a role once some effects have taken place, or nil.
func roleAfter(ctx context.Context, c *live.Cluster, changed []*effect.Effect, id flux.ID) (*unstructured.Unstructured, error) {
	if i := slices.IndexFunc(changed, func(e *effect.Effect) bool { return e.ID == id }); i >= 0 {
		return changed[i].After.Real, nil
	}
	return c.Get(ctx, id)
}

// membersOf returns the roles whose rules a role, which may be nil, has once some effects have taken place: itself, or those that it aggregates.
func membersOf(ctx context.Context, c *live.Cluster, changed []*effect.Effect, role *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	changed = slices.DeleteFunc(slices.Clone(changed), func(e *effect.Effect) bool { return e.GroupKind != clusterRole })
	if role == nil {
		return nil, nil
	}
	if role.Object["aggregationRule"] == nil || len(changed) == 0 && len(rbac.Rules(role)) > 0 {
		return []*unstructured.Unstructured{role}, nil
	}
	all, err := c.List(ctx, clusterRole, "")
	return rbac.Aggregated(role, effect.LayOver(all, changed)), err
}

// MayLose reports whether one of an account's bindings is among the edited objects, or a role that it is bound to.
func MayLose(ctx context.Context, c *live.Cluster, account rbac.Account, edited map[flux.ID]bool) bool {
	return slices.ContainsFunc(bindingKinds, func(kind schema.GroupKind) bool {
		bindings, err := c.List(ctx, kind, "")
		// After an error, the owner's evaluation meets the same one, and reports it.
		return err != nil || slices.ContainsFunc(bindings, func(binding *unstructured.Unstructured) bool {
			role, bound := BoundRole(account, binding)
			return bound && (edited[role] || edited[flux.IDOf(binding)])
		})
	})
}
