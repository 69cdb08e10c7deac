package outcome

import (
	"context"
	"slices"
	"sync"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// spreadWaiting finds the owners that wait for one that fails or waits.
func (r *resolver) spreadWaiting() {
	if len(r.waiting) == 0 && !slices.ContainsFunc(r.Verdicts, func(v *effect.Verdict) bool { return v.Outcome == result.Failed }) {
		return
	}
	ids := r.owners.OwnerIDs()
	for settled := false; !settled; {
		settled = true
		for _, id := range ids {
			if o := r.owners.Owner(id); o == nil || o.Suspended && r.owners.Exists(id) {
				continue
			}
			waits, v := r.waits(id), r.byOwner[id]
			unready := waits || v != nil && (v.Outcome == result.Failed || slices.ContainsFunc(v.Effects, r.followsUnready)) ||
				slices.ContainsFunc(r.owners.LastingOrder()[id].Awaits, func(child flux.ID) bool { return r.unready[child] })
			if waits != r.waiting[id] || unready != r.unready[id] {
				r.waiting[id], r.unready[id], settled = waits, unready, false
			}
		}
	}
}

// waits reports whether an owner waits for a dependency that is not ready, or for an effect that is held.
func (r *resolver) waits(id flux.ID) bool {
	o, v := r.owners.Owner(id), r.byOwner[id]
	return r.waiting[id] ||
		r.owners.Exists(id) && slices.ContainsFunc(o.DependsOn, func(dependency flux.ID) bool {
			return r.unready[dependency] && !slices.Contains(o.ReadyByExpr, dependency)
		}) ||
		v != nil && slices.ContainsFunc(v.Deps, func(e *effect.Effect) bool {
			return e.Owner != id && r.Held(e) && !r.precedesFailure(e) && (e.ID != id || e.Alters(bearsOnBuild))
		})
}

// precedesFailure reports whether an effect that an owner has read takes place before its own owner fails on what comes of it.
func (r *resolver) precedesFailure(read *effect.Effect) bool {
	v := r.byOwner[read.Owner]
	return v != nil && v.Inherits && !r.waiting[read.Owner] &&
		slices.ContainsFunc(v.Effects, func(e *effect.Effect) bool { return e.Key == read.Key && e.DespiteFailure })
}

// bearsOnBuild reports whether a field of an owner has a bearing on what it applies.
var bearsOnBuild = effect.InSpec("interval", "retryInterval", "timeout", "wait", "healthChecks")

// noteGoingAhead tells of the owners that wait only for a new spec or input, and so apply changed files as they are meanwhile.
func (r *resolver) noteGoingAhead(ctx context.Context) error {
	unheld := sync.OnceValue(func() *overlay.Overlay { return r.without(r.Held) })
	for _, v := range r.Verdicts {
		current := r.live[v.Owner.ID]
		if current == nil || !r.waitsForInputs(v) || !r.goesAhead(ctx, current) {
			continue
		}
		file, err := r.in.ChangedFile(ctx, r.owners, current)
		if err != nil {
			return err
		}
		if file == "" {
			continue
		}
		meanwhile, err := r.in.Evaluate(ctx, unheld(), current.ID)
		if err != nil {
			return err
		}
		r.noteMeanwhile(v, meanwhile, file)
	}
	return nil
}

// waitsForInputs reports whether an owner waits, and has read an effect that is held.
func (r *resolver) waitsForInputs(v *effect.Verdict) bool {
	return r.waiting[v.Owner.ID] && slices.ContainsFunc(v.Deps, r.Held)
}

// goesAhead reports whether an owner applies a new revision for as long as it has its present spec.
func (r *resolver) goesAhead(ctx context.Context, current *flux.Owner) bool {
	return !current.Suspended && !slices.ContainsFunc(current.DependsOn, func(id flux.ID) bool {
		_, why := r.stuck(ctx, current, id, map[flux.ID]bool{})
		return r.unready[id] || why != fact.Usual || r.live[id] == nil && !r.owners.Exists(id)
	})
}

// without returns the cluster as it is until some effects have happened.
func (r *resolver) without(pending func(*effect.Effect) bool) *overlay.Overlay {
	var verdicts []*effect.Verdict
	for _, v := range r.Verdicts {
		v = v.Clone()
		v.Effects = slices.DeleteFunc(v.Effects, pending)
		verdicts = append(verdicts, v)
	}
	return overlay.New(r.live, nil, verdicts)
}

// noteMeanwhile adds to a waiting owner's verdict what comes of a changed file under its present spec and inputs.
func (r *resolver) noteMeanwhile(v, meanwhile *effect.Verdict, file string) {
	switch {
	case meanwhile.Outcome == result.Failed:
		r.failsMeanwhile[v.Owner.ID] = true
		for _, note := range meanwhile.Notes {
			if note.Fails() && !v.FailsLike(note) {
				note.Hint = redact.Const("Its new spec and inputs arrive only once the owner that it waits for stops failing. Mend that owner first.")
				v.Notes = append(v.Notes, note)
			}
		}
	case meanwhile.Outcome != result.Applied || slices.ContainsFunc(meanwhile.Effects, (*effect.Effect).Changes):
		v.Add(result.Note{
			Kind: fact.NotVerified, Place: result.At(file, 1), Hint: redact.Const("Mend that owner first."),
			Detail: redact.Const("it waits for a failing owner, and meanwhile applies the changed files with its old spec and inputs, so it makes changes that are not listed"),
		}, nil)
	}
}
