package kube

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/order"
)

// A world is the cluster as the evaluations so far leave it: the live objects,
// and over them the effects that change something. It is not modified.
type world struct {
	live map[flux.ID]*flux.Owner
	// owners holds the owners that the effects create or change, and nil for those they delete.
	owners map[flux.ID]*flux.Owner
	// changes files each changing effect under its key, and under the topics that it belongs to.
	changes map[key][]*effect
	// declared holds every effect by which an owner wants an object, under its key.
	declared map[key][]*effect
	// order says who has to wait for whom at this merge, and lasting who would on a new cluster.
	order, lasting order.Graph[flux.ID]
}

// Topics are keys for groups of effects. No object's kind begins with a question mark.

// allOf is the topic of a kind's objects.
func allOf(host string, kind schema.GroupKind) key { return key{host, flux.ID{GroupKind: kind}} }

// definitionOf is the topic of the CRD that defines a kind.
func definitionOf(host string, kind schema.GroupKind) key {
	return key{host, flux.NewID(schema.GroupKind{Kind: "?definition"}, kind.Group, kind.Kind)}
}

// makersOf is the topic of the custom resources from which a controller may make a Secret or a ConfigMap of that name.
func makersOf(namespace, name string) key {
	return key{"", flux.NewID(schema.GroupKind{Kind: "?maker"}, namespace, name)}
}

// controllerNamed is the topic of a Flux controller's Deployment, and of the FluxInstance that makes it.
func controllerNamed(name string) key {
	return key{"", flux.NewID(schema.GroupKind{Kind: "?controller"}, "", name)}
}

// suppliers is the topic of the owners that may supply more than their effects show.
var suppliers = key{"", flux.ID{GroupKind: schema.GroupKind{Kind: "?supplier"}}}

// settle returns the world that the verdicts make.
func (r *run) settle() *world {
	w := &world{
		live: r.owners, owners: map[flux.ID]*flux.Owner{},
		changes: map[key][]*effect{}, declared: map[key][]*effect{}, order: order.Graph[flux.ID]{},
	}
	verdicts := r.sortedVerdicts()
	for _, v := range verdicts {
		for _, e := range v.effects {
			if e.declares() {
				w.declared[e.key] = append(w.declared[e.key], e)
			}
		}
	}
	r.seedSync(w)
	for _, seed := range r.seeds {
		if seed.GroupKind == flux.NamespaceKind || !slices.ContainsFunc(w.declared[seed.key], (*effect).changes) {
			w.file(seed)
		}
	}
	for _, v := range verdicts {
		for _, e := range v.effects {
			// An object that another owner declares is not gone for long.
			if e.changes() && (e.action != Delete || len(w.declared[e.key]) == 0) {
				w.file(e)
			}
		}
		if supplier := v.supplier(); supplier != nil {
			w.changes[suppliers], w.changes[supplier.key] = append(w.changes[suppliers], supplier), []*effect{supplier}
		}
	}
	w.emptyNamespaces()
	for _, v := range verdicts {
		if w.owner(v.owner.ID) == nil { // Its parent was evaluated again, and no longer makes it.
			delete(r.verdicts, v.owner.ID)
			return r.settle()
		}
		w.order[v.owner.ID] = v.node()
	}
	if len(verdicts) > 0 {
		w.lasting = w.lastingOrder()
	}
	return w
}

// supplier returns an effect for the topic [suppliers], or nil. It is unjudged
// if the owner's objects are unknown, and a creation if it starts an operator.
func (v *verdict) supplier() *effect {
	operator := v.runsOperator()
	if !v.unrendered && !operator {
		return nil
	}
	e := &effect{key: key{ID: flux.NewID(suppliers.GroupKind, "", v.owner.ID.String())}, owner: v.owner.ID, unjudged: v.unrendered && v.outcome != Failed}
	if operator {
		e.action = Create
	}
	e.digest = digestOf(e.unjudged)
	return e
}

// lastingOrder says who waits for whom when every owner starts anew.
func (w *world) lastingOrder() order.Graph[flux.ID] {
	graph := make(order.Graph[flux.ID], len(w.live))
	for _, owners := range []map[flux.ID]*flux.Owner{w.live, w.owners} {
		for id, owner := range owners {
			if owner == nil || owner != w.owner(id) || !w.exists(id) {
				continue
			}
			node := graph[id]
			node.DependsOn = owner.DependsOn
			if parent := w.owner(owner.Parent); parent != nil && parent.ID != id {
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

func (r *run) sortedVerdicts() []*verdict {
	return slices.SortedFunc(maps.Values(r.verdicts), func(a, b *verdict) int { return a.owner.ID.Compare(b.owner.ID) })
}

func (w *world) file(e *effect) {
	topics := []key{e.key, allOf(e.host, e.GroupKind)}
	object := cmp.Or(e.result.Real, e.deleted)
	switch {
	case e.GroupKind == flux.CRDKind:
		topics = append(topics, definitionOf(e.host, definedKind(object)))
	case e.host != "":
	case e.IsOwner() && len(w.changes[e.key]) == 0:
		if w.owners[e.ID] = nil; e.action != Delete {
			w.owners[e.ID] = flux.OwnerOf(object)
			w.owners[e.ID].Parent = e.owner
		}
	case e.GroupKind == flux.DeploymentKind && (e.Name == flux.KustomizeController || e.Name == flux.HelmController):
		topics = append(topics, controllerNamed(e.Name))
	case e.GroupKind == flux.InstanceKind:
		topics = append(topics, controllerNamed(flux.KustomizeController), controllerNamed(flux.HelmController))
	case flux.BuiltIn(object.GroupVersionKind()) == nil && e.Group != flux.SourceGroup:
		// As an ExternalSecret, a SealedSecret or a Certificate does.
		made := cmp.Or(stringAt(object, "spec", "target", "name"), stringAt(object, "spec", "secretName"), e.Name)
		topics = append(topics, makersOf(e.Namespace, made))
	}
	for _, topic := range topics {
		w.changes[topic] = append(w.changes[topic], e)
	}
}

// emptyNamespaces deletes the owners that go with their namespace.
func (w *world) emptyNamespaces() {
	for _, namespace := range w.changes[allOf("", flux.NamespaceKind)] {
		if namespace.action != Delete {
			continue
		}
		for id := range w.live {
			if id.Namespace == namespace.Name {
				w.owners[id] = nil
				w.changes[key{ID: id}] = []*effect{namespace}
			}
		}
	}
}

// node says what an owner waits for at this merge: its dependencies, and the
// owners that give it its spec or its inputs. Definitions are left out, since
// they are applied first, even by an owner that then fails.
func (v *verdict) node() order.Node[flux.ID] {
	node := order.Node[flux.ID]{DependsOn: v.owner.DependsOn}
	if v.outcome == Removed {
		node.DependsOn = nil
	}
	for _, e := range v.used {
		// A Kustomization that exists goes ahead with its old spec.
		goesAhead := e.ID == v.owner.ID && e.GroupKind == flux.KustomizationKind && e.action == Update
		if e.owner != v.owner.ID && e.stage >= flux.LastStage && !goesAhead {
			node.Needs = append(node.Needs, e.owner)
		}
	}
	return node
}

// fingerprint stands for the effects under a key.
func (w *world) fingerprint(k key) (sum digest) {
	if effects := w.changes[k]; len(effects) > 0 {
		parts := make([]any, 0, 4*len(effects))
		for _, e := range effects {
			parts = append(parts, e.digest[:], e.owner, e.action, e.drift)
		}
		sum = digestOf(parts...)
	}
	return sum
}

// differs reports whether any of these keys holds something else than was seen.
func (w *world) differs(seen map[key]digest) bool {
	for k, was := range seen {
		if w.fingerprint(k) != was {
			return true
		}
	}
	return false
}

// owner returns an owner as it is afterwards or, if it is deleted, as it was. It is nil if there is none.
func (w *world) owner(id flux.ID) *flux.Owner { return cmp.Or(w.owners[id], w.live[id]) }

// exists reports whether an owner is there afterwards.
func (w *world) exists(id flux.ID) bool {
	if changed, ok := w.owners[id]; ok {
		return changed != nil
	}
	return w.live[id] != nil
}

// ownerIDs returns every owner before or after, sorted.
func (w *world) ownerIDs() []flux.ID {
	ids := slices.AppendSeq(slices.Collect(maps.Keys(w.live)), maps.Keys(w.owners))
	slices.SortFunc(ids, flux.ID.Compare)
	return slices.Compact(ids)
}

// ancestors returns the owner that applies id, the one that applies that, and so on.
func (w *world) ancestors(id flux.ID) []flux.ID {
	var chain []flux.ID
	for owner := w.owner(id); owner != nil; {
		if owner = w.owner(owner.Parent); owner == nil || owner.ID == id || slices.Contains(chain, owner.ID) {
			break
		}
		chain = append(chain, owner.ID)
	}
	return chain
}

// repeatsAncestor reports whether a new owner is built from the same files as one of its ancestors.
func (w *world) repeatsAncestor(id flux.ID) bool {
	owner := w.owner(id)
	return w.live[id] == nil && owner != nil && slices.ContainsFunc(w.ancestors(id), func(ancestor flux.ID) bool {
		other := w.owner(ancestor)
		return other.ID.GroupKind == id.GroupKind && other.Source == owner.Source && other.Path == owner.Path
	})
}
