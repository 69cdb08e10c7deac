package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/order"
)

// A need is something that an object cannot be applied without: its CRD or its Namespace.
type need struct {
	flux.ID
	// by is the first object to need it.
	by *effect
}

// checkFresh finds what works today, and would not on a cluster rebuilt from nothing.
func (c *conclusion) checkFresh(ctx context.Context) error {
	var past order.Graph[flux.ID]
	for _, v := range c.all {
		var byHand []string
		for _, n := range needsOf(v) {
			provider, provided, err := c.provider(ctx, v.site, n.ID)
			if fault.Is(err, fault.Passing) {
				return err
			}
			if err != nil || provided || c.comesWithCluster(n.by.GroupKind) && n.GroupKind == flux.CRDKind {
				continue
			}
			fact := c.freshFact(v, n, provider, c.world.lasting)
			if fact.Kind == "" {
				continue
			}
			if c.isOld(c.neededBefore(v, n)) {
				if past == nil {
					past = (&world{live: c.owners}).lastingOrder()
				}
				fact.Old = c.freshFact(v, n, provider, past).Kind == fact.Kind
			}
			switch {
			case fact.Old && (fact.Kind == FreshUnordered || fact.Kind == FreshNamespaceByHand): // It was a notice to begin with.
			case fact.Kind == FreshNamespaceByHand:
				byHand = append(byHand, c.names.object(n.ID, "").Name)
			default:
				if provider != (flux.ID{}) {
					fact.Other = c.ownerName(ctx, provider)
				}
				c.note(v, fact, n.by)
			}
		}
		if len(byHand) > 0 {
			c.note(v, Fact{Kind: FreshNamespaceByHand, Items: byHand}, nil)
		}
		if err := c.checkServices(ctx, v); err != nil {
			return err
		}
	}
	return nil
}

// needsOf returns what an owner's accepted objects need, each once.
func needsOf(v *verdict) []need {
	var needs []need
	seen := map[flux.ID]bool{}
	for _, e := range v.effects {
		if !e.declares() || e.refused || e.resource.Name == "" {
			continue
		}
		var ids []flux.ID
		if strings.Contains(e.Group, ".") && flux.BuiltIn(e.resource.GroupVersionKind) == nil && e.GroupKind != flux.CRDKind {
			ids = append(ids, flux.NewID(flux.CRDKind, "", e.resource.Name+"."+e.Group))
		}
		if ns := e.Namespace; ns != "" && ns != "default" && ns != fluxNamespace && !strings.HasPrefix(ns, "kube-") {
			ids = append(ids, flux.NewID(flux.NamespaceKind, "", ns))
		}
		for _, id := range ids {
			if !seen[id] {
				seen[id], needs = true, append(needs, need{id, e})
			}
		}
	}
	return needs
}

// provider returns the owner in Git that provides an object, or the zero ID.
// It reports true instead if the object needs no owner, or if there is no telling.
func (c *conclusion) provider(ctx context.Context, s *site, id flux.ID) (owner flux.ID, provided bool, err error) {
	k := key{s.host, id}
	for _, e := range slices.Concat(c.world.declared[k], c.world.changes[k]) {
		if e.action != Delete {
			return e.owner, e.owner == flux.ID{}, nil
		}
	}
	for _, v := range c.all {
		if v.site == s && v.merge.find(id) != nil { // A crds folder of a release that is not upgraded.
			return v.owner.ID, false, nil
		}
	}
	live, err := c.get(ctx, s, id)
	if err != nil || live == nil {
		return flux.ID{}, id.GroupKind != flux.ServiceKind, err // A kind without a CRD comes from an extension server.
	}
	if owner = flux.OwnerIn(live.GetLabels()); c.world.exists(owner) {
		return owner, false, nil
	}
	return flux.ID{}, len(live.GetOwnerReferences()) > 0 || c.madeByRelease(id), nil
}

// madeByRelease reports whether id is a namespace that a release creates when it is installed.
func (c *conclusion) madeByRelease(id flux.ID) bool {
	return id.GroupKind == flux.NamespaceKind && slices.ContainsFunc(c.world.ownerIDs(), func(owner flux.ID) bool {
		return c.world.exists(owner) && c.world.owner(owner).CreatesNamespace == id.Name
	})
}

// freshFact judges one need under an order. Its kind is empty if all is well.
func (c *conclusion) freshFact(v *verdict, n need, provider flux.ID, graph order.Graph[flux.ID]) Fact {
	id := v.owner.ID
	fact := Fact{Subject: n.by.GroupKind.String()}
	if n.GroupKind == flux.NamespaceKind {
		fact.Subject = c.names.owner(n.ID)
	}
	switch {
	case provider == flux.ID{} && n.GroupKind == flux.NamespaceKind:
		if n.Name != id.Namespace { // The owner's parent is told of the namespace that the owner is in.
			fact.Kind = FreshNamespaceByHand
		}
		return fact
	case provider == flux.ID{}:
		fact.Kind = FreshUnprovided
		return fact
	case provider == id || graph.Waits(id, provider) || n.GroupKind == flux.NamespaceKind && n.Name == id.Namespace:
	case graph.Waits(provider, id):
		fact.Kind = FreshDeadlock
	case v.staysFailed:
		fact.Kind = FreshStaysFailed
	default:
		fact.Kind = FreshUnordered
	}
	return fact
}

// neededBefore reports whether an owner has a need on the base too.
func (c *conclusion) neededBefore(v *verdict, n need) bool {
	if live := c.owners[v.owner.ID]; live != nil && live.Holds(n.by.ID) {
		return true
	}
	return slices.ContainsFunc(v.base().all(), func(m *manifest) bool {
		if n.GroupKind == flux.NamespaceKind {
			return m.Real.GetNamespace() == n.Name
		}
		return flux.IDOf(m.Real).GroupKind == n.by.GroupKind
	})
}

// checkServices finds the APIServices and admission webhooks whose Service nothing provides.
func (c *conclusion) checkServices(ctx context.Context, v *verdict) error {
	for _, e := range v.effects {
		if !e.declares() || e.Group != "apiregistration.k8s.io" && e.Group != "admissionregistration.k8s.io" || c.anyUnrendered() {
			continue
		}
		for service, path := range servicesOf(e.manifest) {
			provider, provided, err := c.provider(ctx, v.site, service)
			if fault.Is(err, fault.Passing) {
				return err
			}
			if err == nil && !provided && provider == (flux.ID{}) && (service.Namespace != "default" || service.Name != "kubernetes") {
				lens := v.lens(c.run, e)
				shown := fmt.Sprint(lens.Value(path.To(diff.Step{Key: "namespace"}), service.Namespace), "/", lens.Value(path.To(diff.Step{Key: "name"}), service.Name))
				c.note(v, Fact{Kind: FreshServiceMissing, Subject: shown, Old: c.isOld(e.base != nil && servicesOf(e.base)[service] != nil)}, e)
			}
		}
	}
	return nil
}

// servicesOf returns the Services that a manifest calls, each with the path of its reference.
func servicesOf(m *manifest) map[flux.ID]diff.Path {
	services := map[flux.ID]diff.Path{}
	diff.Walk(m.Real.Object, func(path diff.Path, leaf any) {
		last := len(path) - 1
		if name, ok := leaf.(string); ok && last > 0 && path[last].Key == "name" && path[last-1].Key == "service" {
			value, _ := path[:last].To(diff.Step{Key: "namespace"}).Get(m.Real.Object)
			namespace, _ := value.(string)
			services[flux.NewID(flux.ServiceKind, namespace, name)] = path[:last]
		}
	})
	return services
}

// anyUnrendered reports whether an owner that could not be rendered may supply anything.
func (c *conclusion) anyUnrendered() bool {
	return slices.ContainsFunc(c.world.changes[suppliers], func(e *effect) bool { return e.unjudged })
}
