// Package overlay lays the owners' verdicts over the live cluster.
package overlay

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/preflux/preflux/kube/internal/cluster/makers"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// An Overlay is the cluster as some verdicts leave it: the live objects, and
// over them the effects that change something. It is not modified.
type Overlay struct {
	live map[flux.ID]*flux.Owner
	// owners holds the owners that the effects create or change, and nil for those they delete.
	owners map[flux.ID]*flux.Owner
	// changes holds each changing effect under all the topics that it belongs to.
	changes map[effect.Topic][]*effect.Effect
	// declared holds every effect by which an owner wants an object.
	declared  map[effect.Key][]*effect.Effect
	suppliers map[effect.Topic][]Supplier
	verdicts  map[flux.ID]*effect.Verdict

	order, freshOrder func() *order.Graph
	run               func() order.Stops
}

// A Supplier is an owner that may supply more than its effects show.
type Supplier struct {
	Owner flux.ID
	// Unknown is set if its objects could not be rendered.
	Unknown bool
	// Operator is set if it starts a workload that may install CRDs.
	Operator bool
}

// New lays verdicts, which are sorted by owner, over the live owners. Seeds are the objects that a bootstrap makes.
func New(live map[flux.ID]*flux.Owner, seeds []*effect.Effect, verdicts []*effect.Verdict) *Overlay {
	o := &Overlay{
		live: live, owners: map[flux.ID]*flux.Owner{}, verdicts: map[flux.ID]*effect.Verdict{},
		changes: map[effect.Topic][]*effect.Effect{}, declared: declarations(verdicts), suppliers: map[effect.Topic][]Supplier{},
	}
	o.order = sync.OnceValue(func() *order.Graph { return o.graph(false) })
	o.freshOrder = sync.OnceValue(func() *order.Graph { return o.graph(true) })
	o.run = sync.OnceValue(func() order.Stops { return o.Order().Run(o.Stops()) })
	for _, seed := range seeds {
		if seed.GroupKind == flux.NamespaceKind || !slices.ContainsFunc(o.declared[seed.Key], (*effect.Effect).Changes) {
			o.add(seed)
		}
	}
	for _, v := range verdicts {
		for _, e := range v.Effects {
			if e.Action == result.Delete && len(o.declared[e.Key]) > 0 { // It is not gone for long.
				o.changes[effect.MoveOf(e.Key)] = append(o.changes[effect.MoveOf(e.Key)], e)
			} else if e.Changes() {
				o.add(e)
			}
		}
		if operator := v.RunsOperator(); operator || v.Unrendered {
			for _, topic := range []effect.Topic{effect.SuppliedBy(flux.ID{}), effect.SuppliedBy(v.Owner.ID)} {
				o.suppliers[topic] = append(o.suppliers[topic], Supplier{v.Owner.ID, v.Unrendered && v.Outcome != result.Failed, operator})
			}
		}
		o.verdicts[v.Owner.ID] = v
	}
	o.emptyNamespaces()
	return o
}

// Deleting returns the live cluster at the moment when an owner is deleted that is then made again.
func Deleting(live map[flux.ID]*flux.Owner, deletion *effect.Effect) *Overlay {
	o := New(live, nil, nil)
	o.changes[effect.On(deletion.Key)] = []*effect.Effect{deletion}
	return o
}

// declarations returns, for each object, the effects by which owners want it.
func declarations(verdicts []*effect.Verdict) map[effect.Key][]*effect.Effect {
	declared := map[effect.Key][]*effect.Effect{}
	for _, v := range verdicts {
		for _, e := range v.Effects {
			if e.Declares() {
				declared[e.Key] = append(declared[e.Key], e)
			}
		}
	}
	return declared
}

func (o *Overlay) add(e *effect.Effect) {
	topics := []effect.Topic{effect.On(e.Key), effect.AllOf(e.Host, e.GroupKind)}
	object := cmp.Or(e.After.Real, e.Live)
	switch {
	case e.GroupKind == flux.CRDKind:
		topics = append(topics, effect.DefinitionOf(e.Host, flux.DefinedKind(object)))
	case e.Host != "":
	case e.IsOwner() && len(o.changes[topics[0]]) == 0:
		if o.owners[e.ID] = nil; e.Action != result.Delete {
			o.owners[e.ID] = flux.OwnerOf(object)
			o.owners[e.ID].Parent = e.Owner
		}
		if e.GroupKind == flux.InstanceKind {
			topics = append(topics, effect.Controller(flux.KustomizeController), effect.Controller(flux.HelmController))
		}
	case e.GroupKind == flux.DeploymentKind && flux.IsController(e.Name):
		topics = append(topics, effect.Controller(e.Name))
	case flux.BuiltIn(object.GroupVersionKind()) == nil && e.Group != flux.SourceGroup:
		for _, name := range makers.Inputs(object) {
			topics = append(topics, effect.MakersOf(e.Namespace, name))
		}
	}
	for _, topic := range topics {
		o.changes[topic] = append(o.changes[topic], e)
	}
}

// emptyNamespaces deletes the owners that go with their namespace.
func (o *Overlay) emptyNamespaces() {
	for _, namespace := range o.changes[effect.AllOf("", flux.NamespaceKind)] {
		if namespace.Action != result.Delete {
			continue
		}
		for id := range o.live {
			if id.Namespace == namespace.Name {
				o.owners[id] = nil
				o.changes[effect.OnLocal(id)] = []*effect.Effect{namespace}
			}
		}
	}
}

// Changes returns the changing effects under a topic.
func (o *Overlay) Changes(topic effect.Topic) []*effect.Effect { return o.changes[topic] }

// ChangedByOthers reports whether a topic holds anything that is not one owner's own.
// What a FluxInstance makes does not count, since the root has applied that instance first.
func (o *Overlay) ChangedByOthers(topic effect.Topic, owner flux.ID) bool {
	return slices.ContainsFunc(o.changes[topic], func(e *effect.Effect) bool { return e.Owner != owner && e.Owner.GroupKind != flux.InstanceKind }) ||
		slices.ContainsFunc(o.suppliers[topic], func(s Supplier) bool { return s.Owner != owner })
}

// Changed returns, in no order, the first effect on each object that changes.
func (o *Overlay) Changed() []*effect.Effect {
	var all []*effect.Effect
	for topic, effects := range o.changes {
		if topic == effect.On(effects[0].Key) {
			all = append(all, effects[0])
		}
	}
	return all
}

// Declared returns the effects by which owners want an object.
func (o *Overlay) Declared(key effect.Key) []*effect.Effect { return o.declared[key] }

// Suppliers returns the owners that may supply more than their effects show.
func (o *Overlay) Suppliers() []Supplier { return o.suppliers[effect.SuppliedBy(flux.ID{})] }

// Fingerprint stands for what a topic holds.
func (o *Overlay) Fingerprint(topic effect.Topic) (sum memo.Digest) {
	var parts []any
	for _, e := range o.changes[topic] {
		parts = append(parts, e.Digest[:], e.Owner, e.Action, e.Drift)
	}
	for _, supplier := range o.suppliers[topic] {
		parts = append(parts, supplier)
	}
	if len(parts) > 0 {
		sum = memo.DigestOf(parts...)
	}
	return sum
}

// FingerprintOf stands for the changing effects that pass a test.
func (o *Overlay) FingerprintOf(test func(*effect.Effect) bool) memo.Digest {
	var all []string
	for topic, effects := range o.changes {
		for _, e := range effects {
			if topic == effect.On(e.Key) && test(e) {
				all = append(all, fmt.Sprint(e.Host, e.ID, e.Digest))
			}
		}
	}
	slices.Sort(all)
	return memo.DigestOf(all)
}

// Differs reports whether any topic holds something else than was read.
func (o *Overlay) Differs(reads effect.Reads) bool {
	for topic, was := range reads {
		if o.Fingerprint(topic) != was {
			return true
		}
	}
	return false
}
