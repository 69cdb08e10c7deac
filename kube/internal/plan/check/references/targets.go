package references

import (
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/makers"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/cluster/refs"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

// lack says what is amiss with a reference on one side of the change. It is zero if nothing is, or if there is doubt.
func (c cause) lack(ctx context.Context, side *after.Cluster, ref refs.Reference) (none fact.Kind, err error) {
	id := ref.Target
	if c.isUnsure(id) || makers.ComesWithCluster(id) {
		return none, nil
	}
	target, err := c.get(ctx, side, id)
	switch {
	case err != nil:
		return none, err
	case target != nil && !c.goesWithMaker(side, target):
		if refs.Has(target, ref.Part) || makers.IsFilledIn(target) || c.mayBeRewritten(target) || c.isRemade(side, id) {
			return none, nil
		}
		return fact.PartMissing, nil
	}
	if made, err := c.willBeMade(ctx, side, id); made || err != nil {
		return none, err
	}
	if ref.Pulls {
		return fact.PullSecretMissing, nil
	}
	return fact.ObjectMissing, nil
}

// get is [after.Cluster.Get] without a request for an object that was read when it was dry-run.
func (c cause) get(ctx context.Context, side *after.Cluster, id flux.ID) (*unstructured.Unstructured, error) {
	for _, e := range side.Overlay.Declared(c.keyOf(id)) {
		if e.Live != nil && len(side.Changes(effect.On(e.Key))) == 0 {
			return e.Live, nil
		}
	}
	return side.Get(ctx, c.on, id)
}

// goesWithMaker reports whether an object is collected as garbage, because the maker that owns it goes or makes it no more.
func (c cause) goesWithMaker(side *after.Cluster, object *unstructured.Unstructured) bool {
	owners := object.GetOwnerReferences()
	if len(owners) != 1 {
		return false
	}
	maker := flux.NewID(schema.FromAPIVersionAndKind(owners[0].APIVersion, owners[0].Kind).GroupKind(), object.GetNamespace(), owners[0].Name)
	return slices.ContainsFunc(side.Changes(effect.On(c.keyOf(maker))), func(e *effect.Effect) bool { return stopsMaking(e, flux.IDOf(object)) })
}

// stopsMaking reports whether a changing effect is on a maker that has an object made, and will not afterwards.
func stopsMaking(e *effect.Effect, made flux.ID) bool {
	return e.Live != nil && makers.Makes(e.Live, made) && (e.After.Real == nil || !makers.Makes(e.After.Real, made))
}

// isRemade reports whether a controller may make an object, or make it anew, from one that changes.
func (c cause) isRemade(side *after.Cluster, id flux.ID) bool {
	return slices.ContainsFunc(c.changed(side), func(object *unstructured.Unstructured) bool {
		return makers.Makes(object, id) || isUnknown(object) && makers.MayMake(object, id)
	})
}

// changed returns the objects that arrive or change on the cause's cluster.
func (c cause) changed(side *after.Cluster) (objects []*unstructured.Unstructured) {
	for _, e := range side.Effects(func(e *effect.Effect) bool {
		return e.Host == c.on.Host && e.After.Real != nil && len(side.Changes(effect.On(e.Key))) > 0
	}) {
		objects = append(objects, e.After.Real)
	}
	return objects
}

// isUnknown reports whether an object is a custom resource whose controller may make anything.
func isUnknown(object *unstructured.Unstructured) bool {
	return flux.BuiltIn(object.GroupVersionKind()) == nil && !makers.Known(flux.IDOf(object).GroupKind)
}

// willBeMade reports whether an object that no effect provides may come about in another way.
func (c cause) willBeMade(ctx context.Context, side *after.Cluster, id flux.ID) (bool, error) {
	isSkipped := func(e *effect.Effect) bool { return e.Status != effect.Accepted }
	if len(c.unrendered) > 0 || slices.ContainsFunc(side.Overlay.Declared(c.keyOf(id)), isSkipped) || c.isRemade(side, id) || !c.isDeleted(id) && c.ownerMakes(id) {
		return true, nil
	}
	local, everywhere := makers.Kinds(id.GroupKind)
	if id.GroupKind == flux.ClaimKind {
		local = append(local, workload.StatefulSet)
	}
	candidates, err := c.list(ctx, side, id.Namespace, local, everywhere)
	made := slices.ContainsFunc(candidates, func(object *unstructured.Unstructured) bool { return makers.Makes(object, id) || claims(object, id) })
	if !made && err == nil {
		made, err = c.isCopied(ctx, side, id)
	}
	if err != nil && !fault.Is(err, fault.Temporary) {
		return true, nil // preflux may not see the maker.
	}
	return made, err
}

// claims reports whether a StatefulSet makes a claim.
func claims(object *unstructured.Unstructured, id flux.ID) bool {
	for _, name := range diff.Each(object.Object, "spec", "volumeClaimTemplates", "metadata", "name") {
		if name, _ := name.(string); strings.HasPrefix(id.Name, name+"-"+object.GetName()+"-") {
			return true
		}
	}
	return false
}

// isCopied reports whether a Secret or a ConfigMap has a namesake in another namespace that asks for copies.
func (c cause) isCopied(ctx context.Context, side *after.Cluster, id flux.ID) (bool, error) {
	if id.GroupKind != flux.SecretKind && id.GroupKind != flux.ConfigMapKind {
		return false, nil
	}
	namesakes, err := c.on.Select(ctx, id.GroupKind, cluster.Selector{Fields: fields.OneTermEqualSelector("metadata.name", id.Name).String()})
	if cluster.Refusal(err) {
		return true, nil
	}
	return slices.ContainsFunc(effect.LayOver(namesakes, side.Changes(effect.AllOf(c.on.Host, id.GroupKind))), func(object *unstructured.Unstructured) bool {
		return object.GetName() == id.Name && makers.IsCopied(object)
	}) || slices.ContainsFunc(c.changed(side), func(maker *unstructured.Unstructured) bool {
		return makers.MakesCopied(maker, id)
	}), err
}

// ownerMakes reports whether the owner that is changed may make an object outside its manifest: as a
// hook, through a hook that knows its name, or through a program that gets the right to create it.
func (c cause) ownerMakes(id flux.ID) bool {
	built := c.verdict.Merge
	resource, served := c.on.Catalog.Preferred(id.GroupKind)
	if built == nil || !served {
		return false
	}
	creates := func(role *unstructured.Unstructured) bool {
		return role.GroupVersionKind().Group == rbacv1.GroupName && (role.GetKind() == "ClusterRole" || role.GetNamespace() == id.Namespace) &&
			role.Object["rules"] != nil && !aggregates(role) && rbac.Cover(rbac.Rules(role), rbac.Request{Verb: "create", Group: id.Group, Resource: resource.Name, Name: id.Name}.Rule())
	}
	mentions := func(hook *build.Manifest) bool {
		return slices.ContainsFunc(mask.Strings(hook.Real.Object), func(text string) bool { return strings.Contains(text, id.Name) }) &&
			!slices.ContainsFunc(refs.Of(hook.Real), func(ref refs.Reference) bool { return ref.Target == id })
	}
	return slices.ContainsFunc(built.Hooks, func(hook *build.Manifest) bool { return flux.IDOf(hook.Real) == id }) ||
		slices.ContainsFunc(built.Hooks, mentions) && slices.ContainsFunc(slices.Concat(built.Hooks, built.Manifests), func(m *build.Manifest) bool { return creates(m.Real) }) ||
		slices.ContainsFunc(c.verdict.Effects, func(e *effect.Effect) bool { return e.Declares() && e.After.Real != nil && creates(e.After.Real) })
}

// aggregates reports whether a role only adds to the roles that people have.
func aggregates(role *unstructured.Unstructured) bool {
	labels := role.GetLabels()
	return labels["rbac.authorization.k8s.io/aggregate-to-edit"] != "" || labels["rbac.authorization.k8s.io/aggregate-to-admin"] != ""
}
