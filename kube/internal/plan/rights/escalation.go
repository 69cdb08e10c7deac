package rights

import (
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// Escalates reports whether the server keeps an identity from writing an object, because
// that is a role or a binding which grants more than it has. own is the build that holds the object.
func Escalates(ctx context.Context, v *view.View, identity live.Identity, id flux.ID, object *unstructured.Unstructured, own *build.Build) (bool, error) {
	if !slices.Contains(allKinds, id.GroupKind) {
		return false, nil
	}
	changed := Changed(v, identity.Cluster)
	held, err := holdings(ctx, identity, changed, id.Namespace)
	if err != nil {
		return false, err
	}
	verb, roleID, role := "escalate", id, object
	if IsBinding(id) {
		verb = "bind"
		roleID, _ = BoundRole(identity.Account, object)
		if m := own.Find(roleID); m != nil {
			role = m.Real
		} else if role, err = roleAfter(ctx, identity.Cluster, changed, roleID); role == nil {
			return false, err
		}
	}
	if through(held, rbac.Request{Verb: verb, Group: rbacv1.GroupName, Resource: strings.ToLower(roleID.Kind) + "s", Name: roleID.Name}) != nil {
		return false, nil
	}
	if !IsBinding(id) && role.Object["aggregationRule"] != nil {
		return true, nil // It may come to grant anything.
	}
	members, err := membersOf(ctx, identity.Cluster, changed, role)
	var has, grants []rbacv1.PolicyRule
	for _, h := range held {
		has = append(has, h.rules...)
	}
	for _, member := range members {
		grants = append(grants, rbac.Rules(member)...)
	}
	return err == nil && !rbac.Cover(has, grants...), err
}
