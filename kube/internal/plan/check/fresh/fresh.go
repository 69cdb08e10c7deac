// Package fresh finds what works today, and would not on a cluster rebuilt from nothing.
package fresh

import (
	"context"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Check is an [after.Check].
func Check(ctx context.Context, c *after.Cluster) (findings []after.Finding, err error) {
	for _, v := range c.Outcome.Verdicts {
		for _, n := range needsOf(v) {
			if len(c.Overlay.Declared(effect.Key{Host: v.Identity.Cluster.Host, ID: n.ID})) == 0 {
				v.Identity.Cluster.Prefetch(ctx, n.ID)
			}
		}
	}
	for _, v := range c.Outcome.Verdicts {
		found, err := checkNeeds(ctx, c, v)
		if findings = append(findings, found...); err != nil {
			return findings, err
		}
	}
	found, err := checkServices(ctx, c)
	return append(findings, found...), err
}

// A need is something that an object cannot be applied without: its CRD or its Namespace.
type need struct {
	flux.ID
	// by is the first object to need it.
	by *effect.Effect
}

// needsOf returns what an owner's accepted objects need, each once.
func needsOf(v *effect.Verdict) []need {
	var needs []need
	seen := map[flux.ID]bool{}
	for _, e := range v.Effects {
		if !e.Declares() || e.Status == effect.Refused || e.Resource.Name == "" {
			continue
		}
		var ids []flux.ID
		if strings.Contains(e.Group, ".") && flux.BuiltIn(e.Resource.GroupVersionKind) == nil && e.GroupKind != flux.CRDKind {
			ids = append(ids, flux.NewID(flux.CRDKind, "", e.Resource.Name+"."+e.Group))
		}
		if ns := e.Namespace; ns != "" && ns != "default" && ns != flux.SystemNamespace && !strings.HasPrefix(ns, "kube-") {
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

func checkNeeds(ctx context.Context, c *after.Cluster, v *effect.Verdict) (findings []after.Finding, err error) {
	var byHand []redact.Text
	for _, n := range needsOf(v) {
		provider, provided, err := providerOf(ctx, c, v.Identity.Cluster, n.ID)
		if fault.Is(err, fault.Temporary) {
			return findings, err
		}
		awaited := slices.Contains(v.Owner.Requires, n.ID)
		if err != nil || provided || awaited && provider != (flux.ID{}) || n.GroupKind == flux.CRDKind && c.Env.ComesWithCluster(n.by.GroupKind) {
			continue
		}
		kind, amiss := n.judge(v, provider, c.Overlay.FreshOrder())
		if !amiss {
			continue
		}
		old, err := n.isOld(ctx, c, v, provider, kind)
		switch {
		case err != nil:
			return findings, err
		case old && (kind == fact.FreshUnordered || kind == fact.FreshNamespaceByHand): // It was a notice to begin with.
		case kind == fact.FreshNamespaceByHand:
			byHand = append(byHand, redact.Name(n.ID))
		default:
			findings = append(findings, after.Finding{Verdict: v, Effect: n.by, Note: n.note(kind, provider, old)})
		}
	}
	if len(byHand) > 0 {
		findings = append(findings, after.Finding{Verdict: v, Note: result.Note{Kind: fact.FreshNamespaceByHand, Items: byHand}})
	}
	return findings, nil
}

func (n need) note(kind fact.Kind, provider flux.ID, old bool) result.Note {
	note := result.Note{Kind: kind, Subject: redact.GroupKind(n.by.GroupKind), OnBase: old}
	if n.GroupKind == flux.NamespaceKind {
		note.Subject = redact.Object(n.ID)
	}
	if provider != (flux.ID{}) {
		note.Other = redact.Object(provider)
	}
	return note
}

// judge returns what is amiss with a need under an order, if anything is.
func (n need) judge(v *effect.Verdict, provider flux.ID, graph *order.Graph) (kind fact.Kind, amiss bool) {
	id := v.Owner.ID
	switch isNamespace := n.GroupKind == flux.NamespaceKind; {
	case isNamespace && n.Name == id.Namespace: // The owner's parent is told of the namespace that the owner is in.
		return kind, false
	case provider == flux.ID{} && isNamespace:
		return fact.FreshNamespaceByHand, true
	case provider == flux.ID{}:
		return fact.FreshUnprovided, true
	case provider == id || graph.May(order.StartOf(provider), n.by.At):
		return kind, false
	case graph.May(order.StartOf(id), order.StartOf(provider)):
		return fact.FreshDeadlock, true
	case v.StaysFailed:
		return fact.FreshStaysFailed, true
	default:
		return fact.FreshUnordered, true
	}
}

// isOld reports whether the owner has the need on the base too, and the same is amiss with it there.
func (n need) isOld(ctx context.Context, c *after.Cluster, v *effect.Verdict, provider flux.ID, kind fact.Kind) (bool, error) {
	if before, _ := n.judge(v, provider, c.Env.Live.FreshOrder()); before != kind {
		return false, nil
	}
	if current := c.Env.Flux.Owners[v.Owner.ID]; current != nil && current.Holds(n.by.ID) {
		return true, nil
	}
	base, err := v.Base(ctx)
	return slices.ContainsFunc(base.All(), func(m *build.Manifest) bool {
		if n.GroupKind == flux.NamespaceKind {
			return m.Real.GetNamespace() == n.Name
		}
		return flux.IDOf(m.Real).GroupKind == n.by.GroupKind
	}), err
}
