package overlay

import (
	"cmp"
	"maps"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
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

// Waits reports whether, at this merge, an owner cannot start until another has been applied.
func (o *Overlay) Waits(id, other flux.ID) bool { return o.order.Waits(id, other) }

// Among reports whether an owner is one of some others, or is applied by way of one.
func (o *Overlay) Among(id flux.ID, others []flux.ID) bool {
	return len(others) > 0 && slices.ContainsFunc(append(o.Ancestors(id), id), func(id flux.ID) bool { return slices.Contains(others, id) })
}

// Unblockers returns the owners that held a waiting one up, directly or not, and no longer do: those that could
// not apply and now do, and those that get another dependsOn. The owner then applies all that Git has gained meanwhile.
func (o *Overlay) Unblockers(id flux.ID) (found []flux.ID) {
	for waiting, i := []flux.ID{id}, 0; i < len(waiting); i++ {
		owner := o.live[waiting[i]]
		if owner == nil || !owner.Waiting {
			continue
		}
		if !slices.Equal(owner.DependsOn, o.Owner(owner.ID).DependsOn) {
			found = append(found, owner.ID)
		}
		for _, dependency := range owner.DependsOn {
			if !o.applied[dependency] || slices.Contains(waiting, dependency) {
				continue
			}
			if was := o.live[dependency]; was == nil || was.Failing || was.Suspended {
				found = append(found, dependency)
			}
			waiting = append(waiting, dependency)
		}
	}
	return found
}

// LastingOrder says who waits for whom when every owner starts anew.
func (o *Overlay) LastingOrder() order.Graph[flux.ID] { return o.lasting() }

// node says what an owner waits for at this merge: its dependencies, and the
// owners that give it its spec or its inputs. Definitions are left out, since
// they are applied first, even by an owner that then fails.
func node(v *effect.Verdict) order.Node[flux.ID] {
	node := order.Node[flux.ID]{DependsOn: v.Owner.DependsOn}
	if v.Outcome == result.Removed {
		node.DependsOn = nil
	}
	if v.Owner.Kind().InstallsFlux {
		return node // Its root would otherwise wait for all that lies between the two.
	}
	for _, e := range v.Deps {
		goesAhead := e.ID == v.Owner.ID && e.Action == result.Update && v.Owner.Kind().AppliesOldSpec
		if e.Owner != v.Owner.ID && e.Stage >= flux.LastStage && !goesAhead {
			node.Needs = append(node.Needs, e.Owner)
		}
	}
	return node
}

func (o *Overlay) lastingOrder() order.Graph[flux.ID] {
	graph := make(order.Graph[flux.ID], len(o.live))
	for _, owners := range []map[flux.ID]*flux.Owner{o.live, o.owners} {
		for id, owner := range owners {
			if owner == nil || owner != o.Owner(id) || !o.Exists(id) {
				continue
			}
			node := graph[id]
			node.DependsOn = owner.DependsOn
			for _, e := range o.declared[effect.Key{ID: id}] {
				node.DependsOn = slices.Concat(node.DependsOn, e.Follows)
			}
			if parent := o.Owner(owner.Parent); parent != nil && parent.ID != id && !owner.Kind().InstallsFlux {
				node.Needs = []flux.ID{parent.ID}
				if parent.Awaits(id) {
					above := graph[parent.ID]
					above.Awaits = append(above.Awaits, id)
					graph[parent.ID] = above
				}
			}
			graph[id] = node
		}
	}
	for _, node := range graph {
		slices.SortFunc(node.Awaits, flux.ID.Compare)
	}
	return graph
}
