package view

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/makers"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
)

// absent reports whether an object does not exist on this side, and nothing may make it.
func (v *View) absent(ctx context.Context, id flux.ID) (bool, error) {
	object, err := v.Object(ctx, id)
	if object != nil || err != nil || v.MadeLater(id, false) != nil {
		return false, err
	}
	spread, err := v.isSpread(ctx, id)
	return !spread && err == nil, err
}

// isSpread reports whether a controller may put an object into its namespace from outside, as is common for a registry's login.
func (v *View) isSpread(ctx context.Context, id flux.ID) (bool, error) {
	local := v.Env.Flux.Local
	_, everywhere := makers.Kinds(id.GroupKind)
	for _, kind := range everywhere {
		live, err := local.List(ctx, kind, "")
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(effect.LayOver(live, v.Lookup(effect.AllOf("", kind))), func(maker *unstructured.Unstructured) bool { return makers.Makes(maker, id) }) {
			return true, nil
		}
	}
	namesakes, err := local.Select(ctx, id.GroupKind, cluster.Selector{Fields: fields.OneTermEqualSelector("metadata.name", id.Name).String()})
	if cluster.Refusal(err) {
		return true, nil
	}
	return slices.ContainsFunc(effect.LayOver(namesakes, v.Lookup(effect.AllOf("", id.GroupKind))), func(object *unstructured.Unstructured) bool {
		return object.GetName() == id.Name && makers.IsCopied(object)
	}), err
}
