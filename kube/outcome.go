package kube

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/render/locate"
)

// A conclusion judges what no single owner can: who waits for whom, and what owners do to each other's objects.
type conclusion struct {
	*view
	// all holds the verdicts in the order of their owners.
	all []*verdict
	// waiting holds the owners that never get to apply, and unready those that never become ready.
	waiting, unready map[flux.ID]bool
	// torn holds the deletions of owners that move, and are deleted on the way.
	torn []*effect
}

// conclude fills in the plan. After a fault, the plan still holds what was checked.
func (r *run) conclude(ctx context.Context, w *world, plan *ClusterPlan) error {
	c := &conclusion{view: r.view(w, false), all: r.sortedVerdicts(), waiting: map[flux.ID]bool{}, unready: map[flux.ID]bool{}}
	for _, v := range c.all {
		c.checkDependencies(ctx, v)
	}
	c.spreadWaiting()
	c.resolveMoves(ctx)
	var err error
	for _, step := range []func(context.Context) error{c.noteGoingAhead, c.cascadeMoves, c.listContents, c.checkFresh, c.checkClasses} {
		if err == nil {
			err = step(ctx)
		}
	}
	c.placeFacts(ctx)
	c.restOnProducers(ctx)
	c.present(ctx, plan)
	return err
}

func (c *conclusion) note(v *verdict, fact Fact, about *effect) { v.add(&c.names, fact, about) }

// checkDependencies finds the dependencies that will never be ready, whatever the change does to other owners.
func (c *conclusion) checkDependencies(ctx context.Context, v *verdict) {
	id, past := v.owner.ID, &world{live: c.owners}
	if v.outcome == Removed || v.outcome == Suspended {
		return
	}
	for _, dependency := range v.owner.DependsOn {
		if !c.world.exists(dependency) {
			c.missingDependency(ctx, v, dependency)
		} else if cause, why := c.stuck(ctx, v.owner, dependency, map[flux.ID]bool{}); why != "" {
			c.waiting[id] = true
			c.note(v, Fact{Kind: DependencyStuck, Other: c.ownerName(ctx, cause), Subject: why}, nil)
		}
	}
	if cycle := c.world.lasting.Cycle(id); cycle != nil {
		c.waiting[id] = true
		first := slices.MinFunc(slices.DeleteFunc(slices.Clone(cycle), func(id flux.ID) bool {
			return c.verdicts[id] == nil || c.world.lasting.Cycle(id) == nil
		}), flux.ID.Compare)
		if first == id {
			c.note(v, Fact{Kind: DependencyCycle, Items: c.shown(ctx, cycle), Old: c.isOld(past.lastingOrder().Cycle(id) != nil)}, nil)
		}
	}
}

func (c *conclusion) missingDependency(ctx context.Context, v *verdict, dependency flux.ID) {
	id := v.owner.ID
	// Charts seldom make owners, so only a Kustomization gets the benefit of the doubt.
	if slices.ContainsFunc(c.world.changes[suppliers], func(e *effect) bool {
		return e.unjudged && e.owner.GroupKind == flux.KustomizationKind && e.owner != id && !c.world.order.Waits(e.owner, id)
	}) {
		c.note(v, Fact{Kind: NotVerified, Detail: "its dependencies do not exist yet, and may come from something that preflux could not render", Items: []string{c.names.owner(dependency)}}, nil)
		return
	}
	c.waiting[id] = true
	fact := Fact{Kind: DependencyMissing, Subject: c.names.owner(dependency)}
	if live := c.owners[id]; c.onBaseToo(c.world, id) {
		fact.Old = c.isOld((live == nil || slices.Contains(live.DependsOn, dependency)) && c.owners[dependency] == nil)
	}
	candidates := slices.DeleteFunc(c.world.ownerIDs(), func(other flux.ID) bool {
		return other.GroupKind != id.GroupKind || other == id || !c.world.exists(other)
	})
	if i := slices.IndexFunc(candidates, func(other flux.ID) bool { return other.Name == dependency.Name }); i >= 0 {
		fact.Other = c.ownerName(ctx, candidates[i])
	} else {
		bare := make([]string, len(candidates))
		for i, other := range candidates {
			bare[i] = other.Name
		}
		if i := slices.Index(bare, locate.Nearest(dependency.Name, bare)); i >= 0 {
			fact.Other = c.ownerName(ctx, candidates[i])
		}
	}
	c.note(v, fact, nil)
}

// stuck follows a dependency that the change does not reach, and returns the owner that keeps it from being ready, and why.
func (c *conclusion) stuck(ctx context.Context, dependant *flux.Owner, id flux.ID, visited map[flux.ID]bool) (flux.ID, string) {
	dependency := c.world.owner(id)
	if dependency == nil || visited[id] || slices.Contains(dependant.ReadyByExpr, id) {
		return flux.ID{}, ""
	}
	visited[id] = true
	if dependency.Suspended && id.GroupKind == flux.KustomizationKind && dependency.Source == dependant.Source {
		// On a shared source, a dependency must have applied the new revision.
		if relation, _ := c.resolver().Relate(ctx, refOf(dependency.Source)); relation.Follows {
			return id, "suspended"
		}
	}
	if c.verdicts[id] != nil {
		return flux.ID{}, ""
	}
	if dependency.Failing {
		return id, "failing"
	}
	for _, next := range dependency.DependsOn {
		if cause, why := c.stuck(ctx, dependency, next, visited); why != "" {
			return cause, why
		}
	}
	return flux.ID{}, ""
}

// spreadWaiting finds the owners that wait for one that fails or waits.
func (c *conclusion) spreadWaiting() {
	if len(c.waiting) == 0 && !slices.ContainsFunc(c.all, func(v *verdict) bool { return v.outcome == Failed }) {
		return
	}
	ids := c.world.ownerIDs()
	for settled := false; !settled; {
		settled = true
		for _, id := range ids {
			owner, v := c.world.owner(id), c.verdicts[id]
			if owner == nil || owner.Suspended && c.world.exists(id) {
				continue
			}
			waits := c.waiting[id] || c.world.exists(id) && slices.ContainsFunc(owner.DependsOn, func(dependency flux.ID) bool {
				return c.unready[dependency] && !slices.Contains(owner.ReadyByExpr, dependency)
			})
			if v != nil {
				waits = waits || slices.ContainsFunc(v.used, func(e *effect) bool { return e.owner != id && c.held(e) && !leavesBuildAlone(e, id) })
			}
			unready := waits || v != nil && v.outcome == Failed ||
				slices.ContainsFunc(c.world.lasting[id].Awaits, func(child flux.ID) bool { return c.unready[child] })
			if waits != c.waiting[id] || unready != c.unready[id] {
				c.waiting[id], c.unready[id], settled = waits, unready, false
			}
		}
	}
}

// leavesBuildAlone reports whether an effect changes an owner in ways that have no bearing on what it applies.
func leavesBuildAlone(e *effect, owner flux.ID) bool {
	return e.ID == owner && (e.action == Update || e.action == Adopt) && !slices.ContainsFunc(e.fields, func(field diff.Field) bool {
		return field.Path.Under("spec") && !slices.Contains([]string{"interval", "retryInterval", "timeout", "wait", "healthChecks"}, field.Path[1].Key)
	})
}

// noteGoingAhead tells of the owners that wait only for a new spec or input, and so apply changed files as they are meanwhile.
func (c *conclusion) noteGoingAhead(ctx context.Context) error {
	for _, v := range c.all {
		live := c.owners[v.owner.ID]
		if live == nil || !c.waiting[live.ID] || live.Suspended || slices.ContainsFunc(live.DependsOn, func(id flux.ID) bool { return c.unready[id] }) ||
			!slices.ContainsFunc(v.used, c.held) {
			continue
		}
		change, err := c.sourceChange(ctx, c.world, live.Source)
		if err != nil {
			return err
		}
		if change.merge == nil {
			continue
		}
		if file, _ := c.firstRead(ctx, c.world, live, change.changed, change.merge.Files); file != "" {
			c.note(v, Fact{
				Kind: NotVerified, File: repoPath(change.merge, file), Line: 1,
				Detail: "until the owner that it waits for is mended, it applies the changed files with its present spec and inputs, and that was not planned",
				Hint:   "Mend that owner first.",
			}, nil)
		}
	}
	return nil
}

// held reports whether an effect waits for a fault to be mended.
func (c *conclusion) held(e *effect) bool {
	v := c.verdicts[e.owner]
	return v != nil && (c.waiting[e.owner] || v.outcome == Failed && e.stage >= v.failedAt && !e.certain)
}

// outcome returns how an owner's reconciliation ends, all things considered.
func (c *conclusion) outcome(v *verdict) Outcome {
	switch id := v.owner.ID; {
	case c.waiting[id] && v.outcome != Suspended, c.unready[id] && v.outcome == Applied:
		return Blocked
	case v.outcome == Applied && slices.ContainsFunc(v.effects, func(e *effect) bool { return e.unjudged }):
		return Unverified
	default:
		return v.outcome
	}
}

func (c *conclusion) shown(ctx context.Context, ids []flux.ID) []string {
	shown := make([]string, len(ids))
	for i, id := range ids {
		shown[i] = c.ownerName(ctx, id)
	}
	return shown
}
