package outcome

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// checkDependencies tells of the dependencies that are missing or in a cycle.
func (r *resolver) checkDependencies(context.Context) error {
	graph := r.Overlay.Order()
	for _, v := range r.Verdicts {
		id := v.Owner.ID
		for _, dependency := range graph.Missing(id) {
			r.noteMissing(v, dependency)
		}
		cycle := graph.Cycle(id)
		told := slices.DeleteFunc(slices.Clone(cycle), func(id flux.ID) bool { return r.byOwner[id] == nil || graph.Cycle(id) == nil })
		if cycle != nil && slices.MinFunc(told, flux.ID.Compare) == id {
			v.Add(result.Note{
				Kind: fact.DependencyCycle, Items: redact.Objects(cycle...), Listing: result.InOrder,
				OnBase: r.in.Env.Live.Order().Cycle(id) != nil,
			}, nil)
		}
	}
	return nil
}

func (r *resolver) noteMissing(v *effect.Verdict, dependency flux.ID) {
	id := v.Owner.ID
	if r.Overlay.MayGainDependency(id) {
		v.Add(result.Note{
			Kind: fact.NotVerified, Items: redact.Objects(dependency),
			Detail: redact.Const("its dependencies do not exist yet, and may come from something that preflux could not render"),
		}, nil)
		return
	}
	note := result.Note{Kind: fact.DependencyMissing, Subject: redact.Object(dependency)}
	if current := r.live[id]; r.in.Env.OnBaseToo(r.Overlay, id) {
		note.OnBase = (current == nil || slices.Contains(current.DependsOn, dependency)) && r.live[dependency] == nil
	}
	candidates := slices.DeleteFunc(r.Overlay.OwnerIDs(), func(other flux.ID) bool {
		return other.GroupKind != dependency.GroupKind || other == id || !r.Overlay.Exists(other)
	})
	names := make([]string, len(candidates))
	for i, other := range candidates {
		names[i] = other.Name
	}
	meant := slices.Index(names, dependency.Name) // In another namespace.
	if meant < 0 {
		meant = slices.Index(names, locate.Nearest(dependency.Name, names))
	}
	if meant >= 0 {
		note.Other = redact.Suggestion(note.Subject, redact.Object(candidates[meant]))
	}
	v.Add(note, nil)
}
