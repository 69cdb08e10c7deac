package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
)

func rbacKind(kind string) schema.GroupKind {
	return schema.GroupKind{Group: rbacv1.GroupName, Kind: kind}
}

var (
	bindingKinds = []string{"RoleBinding", "ClusterRoleBinding"}
	rbacKinds    = append([]string{"Role", "ClusterRole"}, bindingKinds...)
)

// asFlux runs a dry run with the rights that Flux will have: under its identity or, where that cannot be, under preflux's own.
func (e *evaluation) asFlux(ctx context.Context, ef *effect, t dryrun.Target, try func(dryrun.Target) (dryrun.Result, error)) (dryrun.Result, error) {
	t.Client = e.access.client()
	result, err := try(t)
	own := e.access.asPreflux() || result.BySchema && t.NewNamespace
	switch {
	case err != nil || own:
	case e.site.host == "" && cluster.CannotImpersonate(result.Refusal):
		e.noteRightsUnchecked(ef)
		t.Client, own = e.site.client, true
		result, err = try(t)
	default:
		// The server knows only today's roles.
		var gains, loses bool
		gains, loses, err = e.rightsChange(ctx, ef.Namespace, rbac.Request{Verb: "patch", Group: ef.Group, Resource: t.Resource.Name, Name: ef.Name})
		if loses && result.Refusal == nil {
			result = dryrun.Result{Refusal: apierrors.NewForbidden(schema.GroupResource{Group: ef.Group, Resource: t.Resource.Name}, ef.Name,
				fmt.Errorf("user %q cannot patch resource %q once this change has taken that right away", e.access.account.User(), t.Resource.Name))}
		}
		if gains && cluster.Denied(result.Refusal) {
			t.Client, own = e.site.client, true
			result, err = try(t)
			result.BySchema = true
		}
	}
	if err == nil && own && cluster.Denied(result.Refusal) {
		err = unlessDenied(result.Refusal, t.Resource)
	}
	return result, err
}

// mayDelete reports whether the owner's account may delete an effect's object. If not, the owner fails on it.
func (e *evaluation) mayDelete(ctx context.Context, ef *effect) (bool, error) {
	if e.access.account.Name == "" {
		return true, nil
	}
	allowed, err := e.access.client().May(ctx, "delete", ef.resource, ef.Namespace, ef.Name)
	if cluster.Refusal(err) {
		e.noteRightsUnchecked(ef)
		return true, nil
	}
	if err != nil {
		return false, err
	}
	gains, loses, err := e.rightsChange(ctx, ef.Namespace, rbac.Request{Verb: "delete", Group: ef.Group, Resource: ef.resource.Name, Name: ef.Name})
	if fault.Is(err, fault.Passing) {
		return false, err
	}
	// An owner that is removed along with its rights races them.
	if allowed && (!loses || !e.world.exists(e.owner.ID)) || gains {
		return true, nil
	}
	e.refuse(ef, Fact{Kind: Refused, Detail: "its service account may not delete " + ef.resource.Name, Hint: "Give the account that right, or keep the object."}, nil)
	return false, nil
}

func (e *evaluation) noteRightsUnchecked(ef *effect) {
	limit := cannotImpersonate("the rights were not checked, since Flux applies")
	e.note(Fact{Kind: NotVerified, Detail: limit.Message, Hint: limit.Hint, Items: []string{e.names.owner(ef.ID)}}, nil)
}

// changedRights returns the roles and bindings that others change before the reader starts.
func (v *view) changedRights(s *site) []*effect {
	var changed []*effect
	for _, kind := range rbacKinds {
		for _, e := range v.lookup(allOf(s.host, rbacKind(kind))) {
			if e.owner != v.reader && !v.world.order.Waits(e.owner, v.reader) {
				changed = append(changed, e)
			}
		}
	}
	return changed
}

// rightsChange reports whether the change gives the owner's account the right to a request, or takes it away.
func (e *evaluation) rightsChange(ctx context.Context, namespace string, request rbac.Request) (gains, loses bool, err error) {
	changed := e.changedRights(e.site)
	if len(changed) == 0 || e.access.account.Name == "" {
		return false, false, nil
	}
	before, err := e.grant(ctx, nil, namespace, request)
	if err != nil {
		return false, false, err
	}
	after, err := e.grant(ctx, changed, namespace, request)
	for _, effect := range changed {
		if before == nil && slices.Contains(after, effect.ID) {
			e.use(effect)
		}
	}
	return before == nil && after != nil, before != nil && after == nil, err
}

// grant returns a binding and its role that allow the owner's account a request once some effects have taken place, or nil.
func (e *evaluation) grant(ctx context.Context, changed []*effect, namespace string, request rbac.Request) ([]flux.ID, error) {
	for _, kind := range bindingKinds {
		scope := ""
		if kind == "RoleBinding" {
			if scope = namespace; scope == "" {
				continue
			}
		}
		live, err := e.listOnce(ctx, e.site, rbacKind(kind), scope)
		if err != nil {
			return nil, err
		}
		for _, binding := range overlay(live, changed) {
			roleID, bound := boundRole(e.access.account, binding)
			if !bound || binding.GetKind() != kind || binding.GetNamespace() != scope {
				continue
			}
			role, err := e.get(ctx, e.site, roleID)
			if i := slices.IndexFunc(changed, func(effect *effect) bool { return effect.ID == roleID }); i >= 0 {
				role = changed[i].result.Real
			} else if err != nil {
				return nil, err
			}
			if role != nil && rbac.Allows(role, request) {
				return []flux.ID{flux.IDOf(binding), roleID}, nil
			}
		}
	}
	return nil, nil
}

// boundRole returns the role that a binding gives an account, if it gives it one.
func boundRole(account rbac.Account, binding *unstructured.Unstructured) (flux.ID, bool) {
	ref, bound := account.Binding(binding)
	role := flux.NewID(rbacKind(ref.Kind), "", ref.Name)
	if ref.Kind == "Role" {
		role.Namespace = binding.GetNamespace()
	}
	return role, bound
}

// mayLoseRights reports whether the change edits or deletes a binding of an owner's account, or a role that it is bound to.
func (r *run) mayLoseRights(ctx context.Context, edited map[flux.ID]bool, owner *flux.Owner) bool {
	if len(edited) == 0 || owner.Remote {
		return false
	}
	name := cmp.Or(owner.Account, r.controllerAfter(flux.ControllerOf(owner.ID.GroupKind), nil).DefaultAccount)
	return name != "" && slices.ContainsFunc(bindingKinds, func(kind string) bool {
		bindings, err := r.listOnce(ctx, r.home, rbacKind(kind), "")
		// After a fault, the owner's evaluation meets the same one, and reports it.
		return err != nil || slices.ContainsFunc(bindings, func(binding *unstructured.Unstructured) bool {
			role, bound := boundRole(rbac.Account{Namespace: owner.ID.Namespace, Name: name}, binding)
			return bound && (edited[role] || edited[flux.IDOf(binding)])
		})
	})
}

// runsOperator reports whether an owner starts a workload that may install CRDs by itself.
func (v *verdict) runsOperator() bool {
	starts := slices.ContainsFunc(v.effects, func(e *effect) bool { return e.Group == "apps" && e.result.Real != nil })
	return starts && slices.ContainsFunc(v.effects, func(e *effect) bool {
		if e.manifest == nil || e.Group != rbacv1.GroupName {
			return false
		}
		return e.Kind == "ClusterRoleBinding" && stringAt(e.manifest.Real, "roleRef", "name") == "cluster-admin" ||
			e.Kind == "ClusterRole" && e.manifest.Real.Object["aggregationRule"] == nil &&
				rbac.Allows(e.manifest.Real, rbac.Request{Verb: "create", Group: flux.CRDKind.Group, Resource: "customresourcedefinitions"})
	})
}
