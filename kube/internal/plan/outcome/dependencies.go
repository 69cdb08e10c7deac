package outcome

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/locate"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// checkDependencies finds the dependencies that will never be ready, whatever the change does to other owners.
func (r *resolver) checkDependencies(ctx context.Context, v *effect.Verdict) {
	if v.Outcome == result.Removed || v.Outcome == result.Suspended {
		return
	}
	id, lasting := v.Owner.ID, r.owners.LastingOrder()
	if v.Blocked {
		r.waiting[id] = true
	}
	for _, dependency := range v.Owner.DependsOn {
		if !r.owners.Exists(dependency) {
			r.noteMissing(v, dependency)
		} else if cause, why := r.stuck(ctx, v.Owner, dependency, map[flux.ID]bool{}); why != fact.Usual {
			r.waiting[id] = true
			v.Add(result.Note{Kind: fact.DependencyStuck, Other: redact.Object(cause), Case: why}, nil)
			r.noteOutrunning(v, cause)
		}
	}
	cycle := lasting.Cycle(id)
	if cycle == nil {
		return
	}
	r.waiting[id] = true
	told := slices.DeleteFunc(slices.Clone(cycle), func(id flux.ID) bool { return r.byOwner[id] == nil || lasting.Cycle(id) == nil })
	if slices.MinFunc(told, flux.ID.Compare) == id {
		v.Add(result.Note{
			Kind: fact.DependencyCycle, Items: redact.Objects(cycle...), Listing: result.InOrder,
			OnBase: r.in.Env.Live.LastingOrder().Cycle(id) != nil,
		}, nil)
	}
}

func (r *resolver) noteMissing(v *effect.Verdict, dependency flux.ID) {
	id := v.Owner.ID
	if slices.ContainsFunc(r.owners.Suppliers(), func(s overlay.Supplier) bool {
		return s.Unknown && flux.KindOf(s.Owner.GroupKind).MakesOwners && s.Owner != id && !r.owners.Waits(s.Owner, id)
	}) {
		v.Add(result.Note{
			Kind: fact.NotVerified, Items: redact.Objects(dependency),
			Detail: redact.Const("its dependencies do not exist yet, and may come from something that preflux could not render"),
		}, nil)
		return
	}
	r.waiting[id] = true
	note := result.Note{Kind: fact.DependencyMissing, Subject: redact.Object(dependency)}
	if current := r.live[id]; r.in.Env.OnBaseToo(r.owners, id) {
		note.OnBase = (current == nil || slices.Contains(current.DependsOn, dependency)) && r.live[dependency] == nil
	}
	candidates := slices.DeleteFunc(r.owners.OwnerIDs(), func(other flux.ID) bool {
		return other.GroupKind != dependency.GroupKind || other == id || !r.owners.Exists(other)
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

// stuck follows a dependency that the change does not reach, and returns the owner that keeps it from being ready, and why.
func (r *resolver) stuck(ctx context.Context, dependant *flux.Owner, id flux.ID, visited map[flux.ID]bool) (cause flux.ID, why fact.Case) {
	dependency := r.owners.Owner(id)
	if dependency == nil || visited[id] || slices.Contains(dependant.ReadyByExpr, id) {
		return cause, why
	}
	visited[id] = true
	if dependency.Suspended && dependency.Kind().WaitsForRevision && dependency.Source == dependant.Source {
		sources := view.New(r.in.Env, r.owners, view.Merge, dependant.ID).Resolver()
		if relation, _ := sources.Relate(ctx, dependency.Source); relation.Follows {
			return id, fact.Suspended
		}
	}
	if r.byOwner[id] != nil {
		return cause, why
	}
	if dependency.Failing {
		return id, fact.Failing
	}
	isMissing := func(next flux.ID) bool { return !r.owners.Exists(next) }
	if dependency.Waiting && (slices.ContainsFunc(dependency.DependsOn, isMissing) || r.owners.LastingOrder().Cycle(id) != nil) {
		return id, fact.Blocked
	}
	for _, next := range dependency.DependsOn {
		if cause, why = r.stuck(ctx, dependency, next, visited); why != fact.Usual {
			break
		}
	}
	return cause, why
}
