package live

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
)

// worthListing is the number of objects of a kind from which one list is cheaper than reading each.
const worthListing = 50

// mostPrefetched bounds the objects of one owner that are read ahead. More would only hold up what its build needs.
const mostPrefetched = 64

// sentAtOnce is how many of them go along with what the build needs. More would take its place among the requests in flight.
const sentAtOnce = 6

// Lists reads owners' objects in few round trips: from one list for each kind, or while the owner is built.
type Lists struct {
	flux      *Flux
	listed    map[schema.GroupKind]bool
	snapshots memo.Group[cluster.Resource, cluster.Snapshot]
	// prefetched holds a function that waits for each object.
	prefetched sync.Map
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

type objectKey struct {
	resource cluster.Resource
	id       flux.ID
}

func (l *Lists) lists(owner, id flux.ID) bool {
	return l.listed[id.GroupKind] && owner.GroupKind == flux.KustomizationKind
}

// Prefetch starts to read the objects in a live owner's inventory that no list has. Most wait until the owner itself has been read.
func (l *Lists) Prefetch(ctx context.Context, id flux.ID) {
	owner, local := l.flux.Owners[id], l.flux.Local
	if owner == nil {
		return
	}
	entries := owner.Inventory()
	for i, entry := range entries[:min(len(entries), mostPrefetched)] {
		resource, served := local.Catalog.Find(entry.WithVersion(entry.Version))
		if !served || l.lists(id, entry.ID) || entry.GroupKind == flux.CRDKind { // CRDs are large, and the plan may yet have to wait for memory.
			continue
		}
		read := sync.OnceValue(func() *unstructured.Unstructured {
			if i >= sentAtOnce {
				_, _ = local.Get(ctx, id)
			}
			object, _ := local.Client.Get(ctx, resource, entry.Namespace, entry.Name) // After an error, it is read again.
			return object
		})
		l.prefetched.Store(objectKey{resource, entry.ID}, read)
		go read()
	}
}

// Get returns an owner's object, which is the caller's to change. It returns nil if the object must be read by itself.
func (l *Lists) Get(ctx context.Context, c *Cluster, resource cluster.Resource, owner, id flux.ID) *unstructured.Unstructured {
	if c != l.flux.Local {
		return nil
	}
	if read, started := l.prefetched.LoadAndDelete(objectKey{resource, id}); started {
		return read.(func() *unstructured.Unstructured)()
	}
	if !l.lists(owner, id) {
		return nil
	}
	snapshot, _ := l.snapshots.Do(ctx, resource, func() (cluster.Snapshot, error) { // After an error, each object is read by itself.
		return c.Client.Snapshot(ctx, resource, cluster.Selector{Labels: flux.MarkerPrefix + "name"})
	})
	return snapshot.Get(id.Namespace, id.Name)
}
