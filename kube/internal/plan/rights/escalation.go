package rights

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// Escalation returns the server's refusal, or nil, if an identity writes a role or a binding which grants more than it has.
func Escalation(ctx context.Context, v *view.View, identity live.Identity, id flux.ID, object *unstructured.Unstructured) (refusal, _ error) {
	if !slices.Contains(allKinds, id.GroupKind) {
		return nil, nil
	}
	changed := Changed(v, identity.Cluster)
	held, err := holdings(ctx, identity, changed, id.Namespace)
	if err != nil {
		return nil, err
	}
	verb, roleID, role := "escalate", id, object
	if IsBinding(id) {
		verb = "bind"
		roleID, _ = BoundRole(identity.Account, object)
		if role, err = roleAfter(ctx, identity.Cluster, changed, roleID); err != nil {
			return nil, err
		}
	}
	if through(held, rbac.Request{Verb: verb, Group: rbacv1.GroupName, Resource: resourceOf(roleID).Resource, Name: roleID.Name}) != nil {
		return nil, nil
	}
	if role == nil {
		return apierrors.NewNotFound(resourceOf(id), roleID.Name), nil
	}
	members, err := membersOf(ctx, identity.Cluster, changed, role)
	var has, grants []rbacv1.PolicyRule
	for _, h := range held {
		has = append(has, h.rules...)
	}
	for _, member := range members {
		grants = append(grants, rbac.Rules(member)...)
	}
	mayGrantAnything := !IsBinding(id) && role.Object["aggregationRule"] != nil
	if err != nil || !mayGrantAnything && rbac.Cover(has, grants...) {
		return nil, err
	}
	reason := fmt.Errorf("user %q is attempting to grant RBAC permissions not currently held", identity.Account.User())
	return apierrors.NewForbidden(resourceOf(id), id.Name, reason), nil
}

func resourceOf(id flux.ID) schema.GroupResource {
	return rbacv1.Resource(strings.ToLower(id.Kind) + "s")
}
