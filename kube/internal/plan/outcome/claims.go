package outcome

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// deepestOwner bounds a chain of owner references, which may run in a circle.
const deepestOwner = 8

// claimsOf returns the claims and volumes that go with an object: those that then have no owner left, and those that a StatefulSet gives up.
func (c *closure) claimsOf(ctx context.Context, v *effect.Verdict, l loss) (claims []loss, _ error) {
	var gives func(name string) bool
	kinds := []schema.GroupKind{flux.ClaimKind}
	// usual is set for the kinds that commonly own claims.
	usual := flux.BuiltIn(l.Resource.GroupVersionKind) == nil && !l.IsFlux() && l.GroupKind != flux.CRDKind
	switch {
	case l.GroupKind == flux.StatefulSetKind:
		after := l.After.Real
		if l.Deletes() {
			after = nil
		}
		if usual, gives = true, workload.DeletesClaim(l.Live, after); gives == nil && !l.Deletes() {
			return nil, nil
		}
		if after != nil && len(slices.Concat(l.After.Derived("spec", "replicas"), l.After.Derived("spec", "ordinals"))) > 0 {
			v.Add(result.Note{
				Kind: fact.NotVerified, Items: redact.Objects(l.ID),
				Detail: redact.Const("it deletes the claims of the Pods that it loses, and a secret says which those are"),
			}, nil)
			return nil, nil
		}
	case l.Namespace == "" && usual:
		kinds = append(kinds, flux.VolumeKind)
	case l.Namespace == "":
		return nil, nil
	}
	for _, kind := range kinds {
		objects, err := l.on.List(ctx, kind, l.Namespace)
		if fault.Is(err, fault.Temporary) {
			return nil, err
		} else if err != nil && usual {
			note := result.NoteOf(fault.Of(err))
			note.Items = []redact.Text{redact.LiveObject(l.Live)}
			v.Add(note, nil)
		}
		for _, object := range objects {
			orphaned, err := c.isOrphaned(ctx, l.on, object, deepestOwner)
			if err != nil {
				return nil, err
			}
			if (orphaned && !c.gone[object.GetUID()] || gives != nil && gives(object.GetName())) && object.GetDeletionTimestamp() == nil {
				if c.in.Env.MayNameSecrets(l.Owner) { // Its name is likely made of its owner's.
					c.in.Env.Ledger.Distrust(flux.IDOf(object))
				}
				claims = append(claims, l.along(object))
			}
		}
	}
	return claims, nil
}

// isOrphaned reports whether all of an object's owners go. A Pod does not count, since the claim of an ephemeral volume is meant to go with it.
func (c *closure) isOrphaned(ctx context.Context, on *live.Cluster, object *unstructured.Unstructured, depth int) (bool, error) {
	references := object.GetOwnerReferences()
	for _, reference := range references {
		id := flux.NewID(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind).GroupKind(), object.GetNamespace(), reference.Name)
		if id.GroupKind == (schema.GroupKind{Kind: "Pod"}) || depth == 0 {
			return false, nil
		}
		if c.gone[reference.UID] {
			continue
		}
		if resource, _ := on.Catalog.Preferred(id.GroupKind); !resource.Namespaced {
			id.Namespace = ""
		}
		owner, err := on.Get(ctx, id)
		if fault.Is(err, fault.Temporary) {
			return false, err
		} else if owner == nil {
			return false, nil
		}
		if orphaned, err := c.isOrphaned(ctx, on, owner, depth-1); !orphaned {
			return false, err
		}
	}
	return len(references) > 0, nil
}
