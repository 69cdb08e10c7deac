package live

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
)

// worthListing is the number of objects of a kind from which one list is cheaper than reading each.
const worthListing = 50

// Lists reads the objects of many Kustomizations from one list for each kind.
type Lists struct {
	flux      *Flux
	listed    map[schema.GroupKind]bool
	snapshots memo.Group[cluster.Resource, cluster.Snapshot]
}

// NewLists returns Lists that hold no kind yet.
func NewLists(f *Flux) *Lists { return &Lists{flux: f, listed: map[schema.GroupKind]bool{}} }

// Choose adds the kinds of which these owners hold many, and at least half of what
// all hold, so that little is listed in vain. It must not run beside Get.
func (l *Lists) Choose(owners []flux.ID) {
	count := func(counts map[schema.GroupKind]int, owner *flux.Owner) {
		if owner != nil && owner.ID.GroupKind == flux.KustomizationKind && !owner.Remote {
			for _, entry := range owner.Inventory() {
				counts[entry.GroupKind]++
			}
		}
	}
	needed, held := map[schema.GroupKind]int{}, map[schema.GroupKind]int{}
	for _, id := range owners {
		count(needed, l.flux.Owners[id])
	}
	for kind, n := range needed {
		if n < worthListing {
			continue
		}
		if len(held) == 0 {
			for _, owner := range l.flux.Owners {
				count(held, owner)
			}
		}
		l.listed[kind] = l.listed[kind] || 2*n >= held[kind]
	}
}

// Get returns an owner's object. It returns nil if there is no list for it, or if the object is not in that.
func (l *Lists) Get(ctx context.Context, c *Cluster, resource cluster.Resource, owner, id flux.ID) *unstructured.Unstructured {
	if !l.listed[id.GroupKind] || c != l.flux.Local || owner.GroupKind != flux.KustomizationKind {
		return nil
	}
	snapshot, _ := l.snapshots.Do(ctx, resource, func() (cluster.Snapshot, error) { // After an error, each object is read by itself.
		return c.Client.Snapshot(ctx, resource, cluster.Selector{Labels: flux.MarkerPrefix + "name"})
	})
	return snapshot.Get(id.Namespace, id.Name)
}
