package summary

import (
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// proofOf returns an owner's outcome and notes, as far as they bear on whether the change may be merged. It leaves out
// what preflux could not judge and the change does not alter, and adds that an old failure holds the change back.
func proofOf(c *after.Cluster, v *effect.Verdict, alters func(*effect.Verdict) (bool, error)) (result.Outcome, []effect.Note, error) {
	outcome, notes := c.Outcome.Of(v), slices.Clone(v.Notes)
	isLimit := func(n effect.Note) bool { return n.Kind == fact.NotVerified }
	stuck := outcome == result.Failed || outcome == result.Blocked
	if c.Env.Mode.Audit || !stuck && !slices.ContainsFunc(notes, isLimit) {
		return outcome, notes, nil
	}
	altered, err := alters(v)
	notes = slices.DeleteFunc(notes, func(n effect.Note) bool { return isLimit(n) && (n.OnBase || !altered) })
	if outcome == result.Unverified && len(v.Effects) > 0 && !slices.ContainsFunc(notes, isLimit) {
		outcome = result.Applied
	}
	if stuck && altered {
		notes = append(notes, heldBack(c, v)...)
	}
	return outcome, notes, err
}

// heldBack returns the note on an owner that fails or waits, unless the change brings a failure of its own or is applied all the same.
func heldBack(c *after.Cluster, v *effect.Verdict) []effect.Note {
	held := slices.DeleteFunc(slices.Clone(v.Effects), func(e *effect.Effect) bool {
		return e.Drift || !e.Changes() || !c.Outcome.Held(e)
	})
	if len(held) == 0 && v.Outcome == result.Applied {
		return nil
	}
	for _, other := range c.Outcome.Verdicts {
		if slices.ContainsFunc(other.Notes, func(n effect.Note) bool {
			return !n.OnBase && (n.Fails() || n.Temporary || slices.Contains(stopping, n.Kind))
		}) {
			return nil
		}
	}
	step := order.Step{Owner: v.Owner.ID, Stage: order.Next}
	if len(held) > 0 {
		step = held[0].At
	}
	note := result.Note{Kind: fact.HeldBack, Items: effect.Names(held)}
	if stop, stopped := c.Outcome.Stop(step); stopped {
		if today := c.Env.Flux.Owners[stop.By]; stop.Cause == order.Suspended && (today == nil || !today.Suspended) {
			return nil // It is the change that suspends it.
		}
		note.Other = redact.Object(stop.By)
	}
	return []effect.Note{{Note: v.Complete(note, nil)}}
}

// stopping lists the kinds of notes that stop an owner without being the failure of its own apply.
var stopping = []fact.Kind{fact.Refused, fact.DependencyMissing, fact.DependencyCycle, fact.HealthCheckMissing}
