package outcome

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// ownersAtOnce bounds the owners that are evaluated again side by side.
const ownersAtOnce = 8

// run brings the overlay and the stops up to date with the verdicts.
func (r *resolver) run(ctx context.Context) {
	r.Overlay = overlay.New(r.live, r.in.Seeds(r.Verdicts), r.Verdicts)
	r.stops = r.Overlay.Order().Run(r.ownStops(ctx, r.Overlay))
}

// ownStops returns an overlay's stops, but for the suspended owners whose source the merge does not move.
func (r *resolver) ownStops(ctx context.Context, o *overlay.Overlay) order.Stops {
	stops := o.Stops()
	maps.DeleteFunc(stops, func(id flux.ID, stop order.Stop) bool {
		switch {
		case stop.Cause != order.Suspended:
			return false
		case r.in.Env.Mode.Resumed:
			return true
		case r.live[id] == nil || !r.live[id].Kind().WaitsForRevision:
			return false
		}
		relation, _ := view.New(r.in.Env, o, view.Merge, flux.ID{}).Resolver().Relate(ctx, o.Owner(id).Source) // Those that wait for it meet the same error.
		return !relation.Follows
	})
	return stops
}

// without returns the cluster as it is until some effects have happened, and before some owners have started.
func (r *resolver) without(pending func(*effect.Effect) bool, unstarted ...*effect.Verdict) *overlay.Overlay {
	var verdicts []*effect.Verdict
	for _, v := range r.Verdicts {
		if !slices.Contains(unstarted, v) {
			part := *v
			part.Effects = slices.DeleteFunc(slices.Clone(v.Effects), pending)
			verdicts = append(verdicts, &part)
		}
	}
	return overlay.New(r.live, r.in.Seeds(verdicts), verdicts)
}

// goAhead plans anew the owners whose spec or inputs are held back. Flux does not wait for those, and goes on with what is there.
func (r *resolver) goAhead(ctx context.Context) error {
	for {
		heldAt := r.heldReads()
		if len(heldAt) == 0 {
			return nil
		}
		owners := slices.SortedFunc(maps.Keys(heldAt), func(a, b *effect.Verdict) int { return a.Owner.ID.Compare(b.Owner.ID) })
		cluster := r.without(r.Held, owners...)
		stops := cluster.Order().Run(r.ownStops(ctx, cluster))
		owners = slices.DeleteFunc(owners, func(v *effect.Verdict) bool {
			return !cluster.Exists(v.Owner.ID) || !stops.Reaches(order.StartOf(v.Owner.ID))
		})
		if len(owners) == 0 {
			return nil
		}
		// What one of them does may be what another lacks.
		if first := slices.DeleteFunc(slices.Clone(owners), func(v *effect.Verdict) bool {
			return slices.ContainsFunc(owners, func(other *effect.Verdict) bool {
				return r.Overlay.Order().May(order.StartOf(other.Owner.ID), heldAt[v])
			})
		}); len(first) > 0 {
			owners = first
		}
		var tasks errgroup.Group
		tasks.SetLimit(ownersAtOnce)
		for _, v := range owners {
			tasks.Go(func() error {
				return fault.RecoverPanic(func() error {
					meanwhile, err := r.in.Evaluate(ctx, cluster, v.Owner.ID)
					if err == nil {
						r.fallBehind(v, meanwhile, heldAt[v])
					}
					return err
				})
			})
		}
		if err := tasks.Wait(); err != nil {
			return err
		}
		r.run(ctx)
	}
}

// heldReads returns the verdicts that rest on a step which is not reached, with that step.
func (r *resolver) heldReads() map[*effect.Verdict]order.Step {
	heldAt := map[*effect.Verdict]order.Step{}
	for _, v := range r.Verdicts {
		for _, read := range r.Overlay.Reads(v) {
			if !v.Behind && !r.stops.Reaches(read.For) {
				heldAt[v] = read.For
			}
		}
	}
	return heldAt
}

// fallBehind makes a verdict tell what its owner does meanwhile. What only the planned one does takes place at the held step.
func (r *resolver) fallBehind(v, meanwhile *effect.Verdict, heldAt order.Step) {
	planned := map[effect.Key]*effect.Effect{}
	for _, e := range v.Effects {
		e.At, planned[e.Key] = heldAt, e
	}
	var others []*effect.Effect
	for _, e := range meanwhile.Effects {
		if same := planned[e.Key]; same != nil && same.Action == e.Action && same.Digest == e.Digest && same.Status == e.Status {
			same.At = e.At
		} else if e.Changes() {
			others = append(others, e)
		}
	}
	for _, e := range others {
		if e.IsOwner() && r.byOwner[e.ID] == nil && !e.Drift {
			v.Add(result.Note{
				Kind: fact.NotVerified, Items: redact.Objects(e.ID), Hint: redact.Const("Mend the owner that fails first."),
				Detail: redact.Sprintf("%s changes it only while its own spec or inputs are held back", redact.Object(v.Owner.ID)),
			}, nil)
		}
	}
	v.Notes = slices.DeleteFunc(v.Notes, func(note effect.Note) bool {
		return note.Kind == fact.OwnerSuspended || note.Kind == fact.BuildFailed && r.readsRefused(v)
	})
	for _, note := range meanwhile.Notes {
		if note.Fails() && !v.FailsLike(note) {
			note.Hint = redact.Sprintf("What it needs arrives only once %s is applied. Mend that owner first.", redact.Object(r.stops[heldAt.Owner].By))
			v.Notes = append(v.Notes, note)
		} else if note.Kind == fact.NotVerified {
			v.Notes = append(v.Notes, note)
		}
	}
	if v.Merge = cmp.Or(v.Merge, meanwhile.Merge); len(v.Effects) == 0 {
		v.Identity = meanwhile.Identity
	}
	v.Behind, v.Effects = true, append(others, v.Effects...)
	v.Owner, v.Deps, v.Waits = meanwhile.Owner, meanwhile.Deps, meanwhile.Waits
	v.Outcome, v.FailedAt, v.Blocked = meanwhile.Outcome, meanwhile.FailedAt, meanwhile.Blocked
}

// readsRefused reports whether an owner was built without an input that another owner fails on. Its own failure then only repeats that one.
func (r *resolver) readsRefused(v *effect.Verdict) bool {
	return slices.ContainsFunc(v.Owner.Inputs, func(id flux.ID) bool {
		return slices.ContainsFunc(r.Overlay.Declared(effect.Key{ID: id}), func(e *effect.Effect) bool { return e.Status == effect.Refused })
	})
}

var stuckCases = map[order.Cause]fact.Case{order.Fails: fact.Failing, order.Suspended: fact.Suspended, order.WaitsInVain: fact.Blocked}

// noteWaiting tells of the owners that wait for one which has no error in the plan.
func (r *resolver) noteWaiting(context.Context) error {
	for _, v := range r.Verdicts {
		switch stop, waits := r.Stop(order.Step{Owner: v.Owner.ID, Stage: order.Prune}); {
		case !waits || stop.By == v.Owner.ID:
		case r.byOwner[stop.By] == nil || stop.Cause == order.Suspended:
			v.Add(result.Note{Kind: fact.DependencyStuck, Other: redact.Object(stop.By), Case: stuckCases[stop.Cause]}, nil)
		case stop.Stage == order.Start && r.readsRefused(v):
			v.Notes = slices.DeleteFunc(v.Notes, func(note effect.Note) bool { return note.Kind == fact.BuildFailed })
		}
	}
	return nil
}

// attributeDrift makes the change the cause of all that an owner does which would stay stopped without it.
func (r *resolver) attributeDrift(ctx context.Context) error {
	if env := r.in.Env; !env.Mode.Audit {
		without := r.Overlay.Order().Run(env.Live.Order().Run(r.ownStops(ctx, env.Live)))
		for _, e := range r.Effects(func(e *effect.Effect) bool { return !without.Reaches(e.At) && !r.Held(e) }) {
			e.Drift = false
		}
	}
	return nil
}
