package evaluate

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// sortFailures decides what each failure of a verdict means, by trying the base too.
//
//   - One that the base lacks is new.
//   - One that the base has is old if Flux has it today: the live owner is not ready, or has not got the base yet.
//   - Otherwise Flux applies what fails for preflux. The owner is evaluated again, with that as a limit of preflux's own.
func (ev *Evaluator) sortFailures(ctx context.Context, o *overlay.Overlay, merge *effect.Verdict) (*effect.Verdict, error) {
	id := merge.Owner.ID
	onBase := view.OfOwnerOnBase(ev.Env, o, id)
	if onBase == nil || ev.Env.Mode.Audit {
		return merge, nil
	}
	base, err := ev.onSide(ctx, onBase, nil)
	if err != nil {
		return merge, err
	}
	var failures []effect.Failure
	for _, note := range base.Notes {
		if note.Fails() {
			failures = append(failures, note.Failure)
		}
	}
	if len(failures) == 0 {
		return merge, nil
	}
	switch applied, err := ev.hasAppliedBase(ctx, onBase, base); {
	case err != nil:
		return merge, err
	case applied:
		return ev.onSide(ctx, view.New(ev.Env, o, view.Merge, id), failures)
	}
	for i, note := range merge.Notes {
		merge.Notes[i].OnBase = note.OnBase || base.FailsLike(note)
	}
	return merge, nil
}

// hasAppliedBase reports whether the live owner is ready with the spec, the inputs and the files that the base gives it.
func (ev *Evaluator) hasAppliedBase(ctx context.Context, onBase *view.View, base *effect.Verdict) (bool, error) {
	today, revisions := base.Today, ev.Env.Revisions
	if today == nil || !today.Ready || today.Suspended || len(base.Deps) > 0 || !base.Release.IsZero() {
		return false, nil
	}
	changed, err := revisions.ChangedSince(ctx, today.Commit)
	if len(changed) == 0 {
		return err == nil, err
	}
	files, err := ev.Kinds.Of(today.ID).Reads(ctx, onBase, onBase, today, revisions.Base)
	return err == nil && !slices.ContainsFunc(changed, files.Touches), err
}
