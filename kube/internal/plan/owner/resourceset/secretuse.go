package resourceset

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/actions"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// templatesUse is the use that a set's templates make of its inputs. It is known if the base has all their actions.
func templatesUse(v *view.View, object *unstructured.Unstructured) secretuse.Use {
	id := flux.IDOf(object)
	return secretuse.Use{
		By: redact.Const("its templates, which this change supplies or alters"),
		Known: func(ctx context.Context) (_ bool, err error) {
			var before *unstructured.Unstructured
			if base := view.OfOwnerOnBase(v.Env, v.Overlay, id); base != nil {
				before, err = base.Object(ctx, id)
			}
			return actionsOf(object).Within(actionsOf(before)), err
		},
	}
}

// actionsOf returns the actions in the templates of a set, which may be nil.
func actionsOf(object *unstructured.Unstructured) actions.Set {
	if object == nil {
		return nil
	}
	var templates []any
	for _, field := range []string{"resources", "resourcesTemplate", "steps"} {
		template, _ := diff.Keys("spec", field).Get(object.Object)
		templates = append(templates, template)
	}
	return actions.ResourceSet(templates)
}

// takingUse is the use that an annotation makes of an object's data. It is known if the set takes from that object on the base.
func (k *Kind) takingUse(v *view.View, set flux.ID, from flux.ID) secretuse.Use {
	return secretuse.Use{
		By: redact.Const("an annotation such as copyFrom that this change brings"),
		Known: func(ctx context.Context) (bool, error) {
			base := view.OfOwnerOnBase(v.Env, v.Overlay, set)
			if base == nil {
				return false, nil
			}
			before, err := k.build(ctx, base, set)
			return slices.ContainsFunc(before.sources, func(s source) bool { return s.ID == from }), err
		},
	}
}
