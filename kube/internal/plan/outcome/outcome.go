// Package outcome judges what no single owner can: who waits for whom, and what owners do to each other's objects.
package outcome

import (
	"context"
	"iter"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// Inputs are what [Resolve] works with.
type Inputs struct {
	Env *view.Env
	// Verdicts are sorted by owner, and not modified.
	Verdicts []*effect.Verdict
	// Seeds returns the objects that are there before any owner is applied.
	Seeds func([]*effect.Verdict) []*effect.Effect
	// Evaluate returns an owner's verdict over another overlay. It is safe for concurrent use.
	Evaluate func(context.Context, *overlay.Overlay, flux.ID) (*effect.Verdict, error)
	// Removal returns what a live owner's finalizer does.
	Removal func(ctx context.Context, deletion *effect.Effect) (*effect.Verdict, error)
	// ChangedFile returns the first changed file that an owner reads from its source, or "".
	ChangedFile func(context.Context, *overlay.Overlay, *flux.Owner) (string, error)
	// Check judges the cluster as the outcome leaves it, and adds to the verdicts.
	Check func(context.Context, *Outcome) error
}

// An Outcome is the owners' verdicts, all things considered.
type Outcome struct {
	// Verdicts are sorted by owner, and Overlay is the one that they make.
	Verdicts []*effect.Verdict
	Overlay  *overlay.Overlay

	byOwner map[flux.ID]*effect.Verdict
	stops   order.Stops
}

// A resolver fills in an outcome.
type resolver struct {
	*Outcome
	in Inputs
	// live holds the owners as they are now.
	live map[flux.ID]*flux.Owner
	// lost holds the objects whose loss of data has a note.
	lost map[effect.Key]bool
}

// newResolver returns one that works on copies of some verdicts.
func newResolver(in Inputs, verdicts []*effect.Verdict) *resolver {
	r := &resolver{Outcome: &Outcome{byOwner: map[flux.ID]*effect.Verdict{}}, in: in, live: in.Env.Flux.Owners, lost: map[effect.Key]bool{}}
	for _, v := range verdicts {
		clone := v.Clone()
		r.Verdicts, r.byOwner[v.Owner.ID] = append(r.Verdicts, clone), clone
	}
	return r
}

// Resolve returns the outcome. After an error, it still holds what was checked.
func Resolve(ctx context.Context, in Inputs) (*Outcome, error) {
	r := newResolver(in, in.Verdicts)
	run := func(ctx context.Context) error { r.run(ctx); return nil }
	check := func(ctx context.Context) error { return in.Check(ctx, r.Outcome) }
	// Each line starts by working out how far the owners get, given the lines above it.
	for _, stage := range []func(context.Context) error{
		run, r.breakCircles,
		run, r.checkDependencies, r.checkHealth,
		run, r.goAhead, r.settleMoves,
		run, r.attributeDrift, r.closeDeletions, r.listRedefined,
		run, check,
		run, r.goAhead, r.noteWaiting, r.findRaces, r.reportRaces,
	} {
		if err := stage(ctx); err != nil {
			return r.Outcome, err
		}
	}
	return r.Outcome, nil
}

// Verdict returns an owner's verdict, or nil if the owner was not evaluated.
func (o *Outcome) Verdict(id flux.ID) *effect.Verdict { return o.byOwner[id] }

// Held reports whether an effect waits for a fault to be mended.
func (o *Outcome) Held(e *effect.Effect) bool { return !o.stops.Reaches(e.At) }

// Stop returns what keeps a step from being reached, if anything does.
func (o *Outcome) Stop(step order.Step) (order.Stop, bool) {
	return o.stops[step.Owner], !o.stops.Reaches(step)
}

// Of returns how an owner's reconciliation ends.
func (o *Outcome) Of(v *effect.Verdict) result.Outcome {
	stop, stopped := o.stops[v.Owner.ID]
	waits := stopped && (stop.By != v.Owner.ID || stop.Stage == order.Start)
	switch {
	case v.Outcome == result.Suspended && !v.Behind:
		return result.Suspended
	case waits && (stop.Stage < order.Ready || v.Outcome == result.Applied && o.byOwner[stop.By] != nil), v.Behind && v.Outcome != result.Failed:
		return result.Blocked
	case v.Outcome == result.Applied && slices.ContainsFunc(v.Effects, func(e *effect.Effect) bool { return e.Status == effect.Unjudged }):
		return result.Unverified
	default:
		return v.Outcome
	}
}

// Effects yields the effects that pass a test, each with the verdict that holds it. It leaves out those that are added meanwhile.
func (o *Outcome) Effects(test func(*effect.Effect) bool) iter.Seq2[*effect.Verdict, *effect.Effect] {
	return func(yield func(*effect.Verdict, *effect.Effect) bool) {
		for _, v := range o.Verdicts {
			for _, e := range v.Effects {
				if test(e) && !yield(v, e) {
					return
				}
			}
		}
	}
}
