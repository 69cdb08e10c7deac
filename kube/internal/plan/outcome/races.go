package outcome

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// findRaces finds the owners that may outrun their own new spec or inputs, or what stops an owner that they wait for.
func (r *resolver) findRaces(ctx context.Context) error {
	own := r.ownStops(ctx, r.Overlay)
	for i, v := range r.Verdicts {
		stop, stopped := own[v.Owner.ID]
		passes, err := r.tryOldSpec(ctx, v, r.in.Verdicts[i], stopped)
		if err != nil {
			return err
		}
		if stopped && passes {
			stop.Racy = true
			own[v.Owner.ID] = stop
		}
	}
	stops := r.Overlay.Order().Run(own)
	for i, v := range r.Verdicts {
		stop, missing := stops[v.Owner.ID], r.Overlay.Order().Missing(v.Owner.ID)
		race := effect.Race{Case: stuckCases[stop.Cause], Other: stop.By, Unchecked: stop.Cause == order.Suspended}
		if len(missing) > 0 && !stop.Today && !slices.ContainsFunc(missing, func(id flux.ID) bool { return r.live[id] == nil }) {
			race.Case, race.Other = fact.Removed, missing[0]
		} else if !stop.Racy || stop.By == v.Owner.ID {
			continue
		}
		race.Then = slices.DeleteFunc(slices.Clone(v.Effects), func(e *effect.Effect) bool { return !e.Changes() || !r.Held(e) || v.StopsBefore(e) })
		for _, e := range r.in.Verdicts[i].Effects { // A move that is held back at both ends has left the verdict.
			if heir := r.heirOf(e.Key); e.Action == result.Delete && heir != nil && !r.restores(heir) && r.Held(e) && !v.StopsBefore(e) {
				race.Then = append(race.Then, e)
			}
		}
		v.Races = append(v.Races, race)
	}
	return nil
}

// tryOldSpec follows an owner that the same revision wakes as those that change its spec or inputs. It may apply
// the changed files first, and some of that lasts. It reports whether the owner may then become ready.
func (r *resolver) tryOldSpec(ctx context.Context, v, planned *effect.Verdict, stopped bool) (passes bool, _ error) {
	id := v.Owner.ID
	if v.Today == nil || v.Today.Suspended {
		return false, nil
	}
	outrun := slices.DeleteFunc(slices.Clone(v.Deps), func(e *effect.Effect) bool {
		own := e.ID == id && e.Alters(effect.BearsOnBuild)
		return e.Owner == id || r.Held(e) || !own && (e.Action == result.Adopt || !slices.Contains(v.Today.Inputs, e.ID))
	})
	if len(outrun) == 0 {
		return false, nil
	}
	file, err := r.in.ChangedFile(ctx, r.Overlay, v.Today)
	if err != nil || file == "" && !stopped {
		return false, err
	}
	pending := func(e *effect.Effect) bool {
		return r.Held(e) || slices.ContainsFunc(outrun, func(other *effect.Effect) bool { return other.Key == e.Key })
	}
	cluster, start := r.without(pending, v), order.StartOf(id)
	outrun = slices.DeleteFunc(outrun, func(e *effect.Effect) bool { return cluster.Order().Must(e.At, start) })
	if len(outrun) == 0 || len(cluster.Order().Missing(id)) > 0 || !cluster.Order().Run(r.ownStops(ctx, cluster)).Reaches(start) {
		return false, nil
	}
	if file == "" {
		return !v.Today.Failing, nil
	}
	first, err := r.in.Evaluate(ctx, r.without(pending, v), id)
	if err != nil {
		return false, err
	}
	race := effect.Race{Case: fact.OldInputs, Other: outrun[0].ID, Orphans: r.orphans(first, v), Place: result.At(file, 1), Unchecked: true}
	race.Then = r.lasting(first, v, planned)
	if i := slices.IndexFunc(outrun, func(e *effect.Effect) bool { return e.ID == id }); i >= 0 {
		if race.Case, race.Other = fact.OldSpec, id; outrun[i].Action == result.Delete {
			race.Case = fact.Removed
		}
	}
	if v.Races = append(v.Races, race); len(race.Then) > 0 { // That a suspended owner applies nothing is no longer a promise.
		v.Notes = slices.DeleteFunc(v.Notes, func(note effect.Note) bool { return note.Kind == fact.OwnerSuspended })
	}
	return first.Outcome != result.Failed, nil
}

// orphans returns the deletions of a verdict whose objects a first apply drops from the inventory without pruning them.
func (r *resolver) orphans(first, v *effect.Verdict) []*effect.Effect {
	if first.Outcome != result.Applied || v.Owner.ID.GroupKind != flux.KustomizationKind {
		return nil
	}
	met := map[effect.Key]bool{}
	for _, e := range first.Effects {
		met[e.Key] = e.Declares() || e.Deletes()
	}
	return slices.DeleteFunc(slices.Clone(v.Effects), func(e *effect.Effect) bool {
		return e.Action != result.Delete || met[e.Key] || r.Held(e) || !v.Today.Holds(e.ID)
	})
}

// lasting returns the effects of a first apply that the owner's verdict neither has nor undoes. planned is that verdict before moves were settled.
func (r *resolver) lasting(first, v, planned *effect.Verdict) []*effect.Effect {
	later := map[effect.Key]*effect.Effect{}
	for _, e := range slices.Concat(planned.Effects, v.Effects) {
		if !r.Held(e) {
			later[e.Key] = e
		}
	}
	finishes := r.stops.Reaches(order.Step{Owner: v.Owner.ID, Stage: order.Prune}) && v.Outcome != result.Suspended && len(later) > 0
	return slices.DeleteFunc(first.Effects, func(e *effect.Effect) bool {
		switch next := later[e.Key]; {
		case !e.Changes(), e.Drift && !v.Today.Failing, first.StopsBefore(e): // A failing owner catches up on its drift only by this apply.
			return true
		case e.Deletes():
			return next != nil && next.Deletes()
		default:
			return next != nil || finishes && !e.Incidental && e.Action == result.Create
		}
	})
}

// reportRaces turns every race into notes: what it decides, which data it may cost, and that preflux has not checked the other outcome.
func (r *resolver) reportRaces(ctx context.Context) error {
	for _, v := range r.Verdicts {
		for _, race := range v.Races {
			if err := r.reportRace(ctx, v, race); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *resolver) reportRace(ctx context.Context, v *effect.Verdict, race effect.Race) error {
	objects := map[fact.Kind][]redact.Text{}
	c, losesData := &closure{resolver: r, racer: redact.Object(v.Owner.ID), gone: map[types.UID]bool{}}, len(r.lost)
	for _, e := range race.Then {
		losses, err := c.follow(ctx, v, e)
		if err != nil {
			return err
		}
		kind := fact.RaceApplies
		if e.Deletes() {
			kind = fact.RaceDeletes
		}
		objects[kind] = append(objects[kind], redact.Object(e.ID))
		for _, l := range losses {
			objects[fact.RaceDeletes] = append(objects[fact.RaceDeletes], redact.LiveObject(l.Live))
		}
	}
	if len(race.Orphans) > 0 {
		objects[fact.RaceOrphans] = effect.Names(race.Orphans)
	}
	if race.Fails {
		objects[fact.RaceDecides] = redact.Objects(v.Owner.ID)
		if race.Case == fact.SamePort {
			objects[fact.RaceDecides] = redact.Objects(v.Owner.ID, race.Other)
		}
		for _, other := range r.Verdicts {
			if other != v && r.stops[other.Owner.ID].By == v.Owner.ID {
				objects[fact.RaceDecides] = append(objects[fact.RaceDecides], redact.Object(other.Owner.ID))
			}
		}
	}
	for kind, items := range objects {
		note := result.Note{Kind: kind, Case: race.Case, Items: items, Listing: result.Distinct, Place: race.Place}
		if race.Other != (flux.ID{}) {
			note.Other = redact.Object(race.Other)
		}
		v.Add(note, nil)
	}
	// The loss of data in a move is its worst outcome, and has a finding of its own.
	if (len(race.Then) > 0 || race.Fails) && race.Unchecked && (race.Case != fact.Moving || len(r.lost) == losesData) {
		v.Add(result.Note{
			Kind: fact.NotVerified, Items: effect.Names(race.Then), Place: race.Place,
			Detail: redact.Const("the outcome depends on a race, and only one way was checked"),
			Hint:   redact.Const("The finding of the rule race says what else may happen, and how to rule that out."),
		}, nil)
	}
	return nil
}
