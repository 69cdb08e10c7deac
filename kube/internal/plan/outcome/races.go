package outcome

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// noteOldSpecs warns of the owners whose files change while they get a new spec or are deleted.
// The same revision wakes them and their parents, so they may apply the files with the old spec first, and some of that lasts.
func (r *resolver) noteOldSpecs(ctx context.Context) error {
	for _, planned := range r.in.Verdicts {
		id := planned.Owner.ID
		current, changes := r.live[id], r.owners.Changes(effect.OnLocal(id))
		if current == nil || len(changes) == 0 || r.waitsForInputs(planned) || !r.goesAhead(ctx, current) {
			continue
		}
		update := changes[0]
		if update.Action != result.Update && update.Action != result.Delete || update.Owner == id || !update.Alters(bearsOnBuild) || slices.Contains(current.DependsOn, update.Owner) {
			continue
		}
		file, err := r.in.ChangedFile(ctx, r.owners, current)
		if err != nil {
			return err
		} else if file == "" {
			continue
		}
		first, err := r.in.Evaluate(ctx, r.without(func(e *effect.Effect) bool { return e.Key == update.Key || r.Held(e) }), id)
		if err != nil {
			return err
		}
		r.noteLasting(r.byOwner[id], r.lasting(first, planned), file)
	}
	return nil
}

// lasting returns the effects of an apply with the old spec that the planned verdict neither has nor undoes.
func (r *resolver) lasting(first, planned *effect.Verdict) []*effect.Effect {
	return slices.DeleteFunc(slices.Clone(first.Effects), func(e *effect.Effect) bool {
		switch {
		case first.Outcome == result.Failed, !e.Changes(), e.Drift:
			return true
		case planned.Outcome == result.Suspended, r.waiting[planned.Owner.ID], planned.Outcome == result.Removed && len(planned.Effects) == 0:
			return false
		case e.Incidental:
			return slices.ContainsFunc(planned.Effects, func(other *effect.Effect) bool { return other.Key == e.Key })
		default:
			return !e.Deletes() || slices.ContainsFunc(planned.Effects, func(other *effect.Effect) bool { return other.Key == e.Key && other.Deletes() })
		}
	})
}

// noteOutrunning warns that an owner may still apply, since its dependency may take the new revision before the change suspends it.
func (r *resolver) noteOutrunning(v *effect.Verdict, dependency flux.ID) {
	if was := r.live[dependency]; was == nil || was.Suspended || !r.owners.Owner(dependency).Suspended || v.Outcome == result.Failed {
		return
	}
	r.noteMayHappen(v, slices.DeleteFunc(slices.Clone(v.Effects), func(e *effect.Effect) bool { return !e.Changes() }), result.Note{
		Detail: redact.Sprintf("if %s applies this revision before it is suspended", redact.Object(dependency)),
		Hint:   redact.Const("Suspend it first, and merge the rest once Flux has applied that."),
	})
}

func (r *resolver) noteLasting(v *effect.Verdict, effects []*effect.Effect, file string) {
	if len(effects) == 0 {
		return
	}
	// That a suspended owner applies nothing is no longer a promise.
	v.Notes = slices.DeleteFunc(v.Notes, func(note effect.Note) bool { return note.Kind == fact.OwnerSuspended })
	when := result.Note{
		Place: result.At(file, 1), Detail: redact.Const("with its old spec, before it gets the new one"),
		Hint: redact.Const("Merge the change to the spec first, and change the files once Flux has applied it."),
	}
	if v.Outcome == result.Removed {
		when.Detail, when.Hint = redact.Const("because of its changed files, before it is deleted"), redact.Const("Delete it first, and change the files once Flux has done so.")
	}
	r.noteMayHappen(v, effects, when)
}

// noteMayHappen warns of effects that take place only if an owner wins a race, which a note's detail describes.
func (r *resolver) noteMayHappen(v *effect.Verdict, effects []*effect.Effect, when result.Note) {
	var deleted, written []*effect.Effect
	for _, e := range effects {
		if e.Deletes() {
			deleted = append(deleted, e)
		} else {
			written = append(written, e)
		}
	}
	warn := func(effects []*effect.Effect, verb redact.Text) {
		if len(effects) > 0 {
			v.Add(result.Note{
				Kind: fact.NotVerified, Place: when.Place, Items: effect.Names(effects), Hint: when.Hint,
				Detail: redact.Sprintf("%s may %s this %s", redact.Object(v.Owner.ID), verb, when.Detail),
			}, nil)
		}
	}
	warn(deleted, redact.Const("delete"))
	warn(written, redact.Const("apply"))
	r.racing = append(r.racing, deleted...)
}
