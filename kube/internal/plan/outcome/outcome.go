// Package outcome judges what no single owner can: who waits for whom, and what owners do to each other's objects.
package outcome

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// Inputs are what [Resolve] works with.
type Inputs struct {
	Env *view.Env
	// Overlay is the one that Verdicts make. They are sorted by owner, and not modified.
	Overlay  *overlay.Overlay
	Verdicts []*effect.Verdict
	// Evaluate returns an owner's verdict over another overlay.
	Evaluate func(context.Context, *overlay.Overlay, flux.ID) (*effect.Verdict, error)
	// Removal returns what a live owner's finalizer does.
	Removal func(ctx context.Context, deletion *effect.Effect) (*effect.Verdict, error)
	// ChangedFile returns the first changed file that an owner reads from its source, or "".
	ChangedFile func(context.Context, *overlay.Overlay, *flux.Owner) (string, error)
}

// An Outcome is the owners' verdicts, all things considered.
type Outcome struct {
	// Verdicts are sorted by owner.
	Verdicts []*effect.Verdict

	byOwner map[flux.ID]*effect.Verdict
	// waiting holds the owners that never get to apply, and unready those that never become ready.
	waiting, unready map[flux.ID]bool
	// failsMeanwhile holds the waiting owners that fail on the changed files with their present spec and inputs.
	failsMeanwhile map[flux.ID]bool
}

// A resolver fills in an outcome.
type resolver struct {
	*Outcome
	in Inputs
	// owners is in.Overlay, and live holds the owners as they are now.
	owners *overlay.Overlay
	live   map[flux.ID]*flux.Owner
	// declared holds the effects of the outcome's verdicts by which owners want an object.
	declared map[effect.Key][]*effect.Effect
	// deletedWhileMoving holds the deletions of owners that move, and are deleted on the way.
	deletedWhileMoving []*effect.Effect
	// racing holds the deletions that happen only if an old owner is quicker than the new one, or than its own new spec.
	racing []*effect.Effect
}

// Resolve returns the outcome. After an error, it still holds what was checked.
func Resolve(ctx context.Context, in Inputs) (*Outcome, error) {
	out := &Outcome{byOwner: map[flux.ID]*effect.Verdict{}, waiting: map[flux.ID]bool{}, unready: map[flux.ID]bool{}, failsMeanwhile: map[flux.ID]bool{}}
	for _, v := range in.Verdicts {
		clone := v.Clone()
		out.Verdicts, out.byOwner[v.Owner.ID] = append(out.Verdicts, clone), clone
	}
	r := &resolver{Outcome: out, in: in, owners: in.Overlay, live: in.Env.Flux.Owners, declared: overlay.Declarations(out.Verdicts)}
	var healthErr error
	for _, v := range out.Verdicts {
		r.checkDependencies(ctx, v)
		healthErr = cmp.Or(healthErr, r.checkHealth(ctx, v))
	}
	r.spreadWaiting()
	r.resolveMoves()
	for _, step := range []func(context.Context) error{r.noteGoingAhead, r.noteOldSpecs, r.cascadeMoves, r.listContents, r.listRedefined, r.noteRaces} {
		if err := step(ctx); err != nil {
			return out, err
		}
	}
	return out, healthErr
}

// Verdict returns an owner's verdict, or nil if the owner was not evaluated.
func (o *Outcome) Verdict(id flux.ID) *effect.Verdict { return o.byOwner[id] }

// Held reports whether an effect waits for a fault to be mended.
func (o *Outcome) Held(e *effect.Effect) bool {
	v := o.byOwner[e.Owner]
	return v != nil && !e.Inevitable && (o.waiting[e.Owner] || o.followsUnready(e) || v.StopsBefore(e))
}

func (o *Outcome) followsUnready(e *effect.Effect) bool {
	return slices.ContainsFunc(e.Follows, func(id flux.ID) bool { return o.unready[id] })
}

// Of returns how an owner's reconciliation ends.
func (o *Outcome) Of(v *effect.Verdict) result.Outcome {
	switch id := v.Owner.ID; {
	case o.failsMeanwhile[id]:
		return result.Failed
	case o.waiting[id] && v.Outcome != result.Suspended, o.unready[id] && v.Outcome == result.Applied:
		return result.Blocked
	case v.Outcome == result.Applied && slices.ContainsFunc(v.Effects, func(e *effect.Effect) bool { return e.Status == effect.Unjudged }):
		return result.Unverified
	default:
		return v.Outcome
	}
}
