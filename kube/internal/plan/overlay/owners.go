package overlay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
)

// Owner returns an owner as it is afterwards or, if it is deleted, as it was. It is nil if there is none.
func (o *Overlay) Owner(id flux.ID) *flux.Owner { return cmp.Or(o.owners[id], o.live[id]) }

// Exists reports whether an owner is there afterwards.
func (o *Overlay) Exists(id flux.ID) bool {
	if changed, ok := o.owners[id]; ok {
		return changed != nil
	}
	return o.live[id] != nil
}

// OwnerIDs returns every owner before or after, sorted.
func (o *Overlay) OwnerIDs() []flux.ID {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(o.live)), maps.Keys(o.owners))
	slices.SortFunc(ids, flux.ID.Compare)
	return slices.Compact(ids)
}

// Ancestors returns the owner that applies id, the one that applies that, and so on.
func (o *Overlay) Ancestors(id flux.ID) []flux.ID {
	var chain []flux.ID
	for owner := o.Owner(id); owner != nil; {
		if owner = o.Owner(owner.Parent); owner == nil || owner.ID == id || slices.Contains(chain, owner.ID) {
			break
		}
		chain = append(chain, owner.ID)
	}
	return chain
}

// RepeatsAncestor reports whether a new owner is built from the same files as one of its ancestors.
func (o *Overlay) RepeatsAncestor(id flux.ID) bool {
	owner := o.Owner(id)
	return o.live[id] == nil && owner != nil && slices.ContainsFunc(o.Ancestors(id), func(ancestor flux.ID) bool {
		other := o.Owner(ancestor)
		return other.ID.GroupKind == id.GroupKind && other.Source == owner.Source && other.Path == owner.Path
	})
}
