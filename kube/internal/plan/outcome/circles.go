package outcome

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// breakCircles fails the owners that get through only by what another does once they have got through.
// A parent may need a CRD that its child applies only under the spec that the parent gives it.
func (r *resolver) breakCircles(ctx context.Context) error {
	for _, v := range r.Verdicts {
		needed, stage := r.circleOf(v)
		if needed == nil {
			continue
		}
		// See what the others do while the owner is stuck there, and whether that gets it through.
		stuck := newResolver(r.in, r.Verdicts)
		own := stuck.byOwner[v.Owner.ID]
		own.Fail(stage)
		own.Behind = true
		stuck.run(ctx)
		if err := stuck.goAhead(ctx); err != nil {
			return err
		}
		alone, err := r.in.Evaluate(ctx, stuck.without(stuck.Held), v.Owner.ID)
		if err != nil {
			return err
		}
		if alone.Outcome != result.Failed || alone.FailedAt > stage {
			continue
		}
		for i, note := range alone.Notes {
			if note.Fails() {
				alone.Notes[i].Hint = redact.Sprintf("%s brings what it needs, but only once %s has been applied, which this keeps from happening. "+
					"Merge the rest of the change first, or move this to an owner that depends on %s.",
					redact.Object(needed.Owner), redact.Object(v.Owner.ID), redact.Object(needed.Owner))
			}
		}
		*v = *alone
	}
	return nil
}

// circleOf returns an effect that a verdict uses and that in turn rests on that verdict, or nil. stage is the last that it rests on.
func (r *resolver) circleOf(v *effect.Verdict) (needed *effect.Effect, stage int) {
	if v.Outcome == result.Failed || v.Owner.Kind().InstallsFlux {
		return nil, 0
	}
	graph := r.Overlay.Order()
	for _, used := range v.Deps {
		if used.Owner == v.Owner.ID || used.ID == v.Owner.ID {
			continue
		}
		for _, e := range slices.Backward(v.Effects) {
			if e.Changes() && e.At.Stage > order.Start && (needed == nil || e.At.Stage > stage) && graph.Bears(e.At, used.At) {
				needed, stage = used, e.At.Stage
			}
		}
	}
	return needed, stage
}
