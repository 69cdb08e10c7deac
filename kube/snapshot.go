package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/flux"
)

// worthListing is the number of objects of a kind from which one list is cheaper than reading each.
const worthListing = 50

// chooseLists picks the kinds of which a wave's Kustomizations hold many, and
// at least half of what all Kustomizations hold, so that little is listed in vain.
func (r *run) chooseLists(wave []flux.ID) {
	count := func(counts map[schema.GroupKind]int, owner *flux.Owner) {
		if owner != nil && owner.ID.GroupKind == flux.KustomizationKind && !owner.Remote {
			for _, entry := range owner.Inventory() {
				counts[entry.GroupKind]++
			}
		}
	}
	needed, held := map[schema.GroupKind]int{}, map[schema.GroupKind]int{}
	for _, id := range wave {
		count(needed, r.owners[id])
	}
	for kind, n := range needed {
		if n < worthListing {
			continue
		}
		if len(held) == 0 {
			for _, owner := range r.owners {
				count(held, owner)
			}
		}
		r.listed[kind] = r.listed[kind] || 2*n >= held[kind]
	}
}

// fromList returns a live object from a list of its kind that the run shares.
// It returns nil if there is no such list, or if the object is not in it.
func (e *evaluation) fromList(ctx context.Context, resource cluster.Resource, id flux.ID) *unstructured.Unstructured {
	if !e.listed[id.GroupKind] || e.site != e.home || e.owner.ID.GroupKind != flux.KustomizationKind {
		return nil
	}
	snapshot, _ := e.snapshots.Do(ctx, resource, func() (cluster.Snapshot, error) { // After a fault, each object is read by itself.
		return e.site.client.Snapshot(ctx, resource, cluster.Selector{Labels: flux.MarkerPrefix + "name"})
	})
	return snapshot.Get(id.Namespace, id.Name)
}
