package engine

import (
	"context"
	"path"
	"slices"

	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/reach"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// predictFromCluster makes one cluster's plan, and its marks. Where Flux has yet to apply a part of the base that
// bears on the plan, it plans again with that part, and also plans that part alone, so that the two can be told apart.
func (e *Engine) predictFromCluster(ctx context.Context, env *view.Env, progress *progress) (prediction, []memo.Digest, error) {
	made, err := e.predictSuspendedToo(ctx, env, progress)
	if err != nil || len(made.Unchecked) > 0 || env.Mode.Audit || env.Mode.Bootstraps() {
		return made, nil, err
	}
	finder := reach.NewFinder(env, e.newKinds())
	candidates := made.restsOn
	if made.mayMissSomething(env.Revisions.Changed) {
		candidates = env.Live.OwnerIDs()
	}
	if env.Behind, err = finder.Behind(ctx, candidates); err == nil && len(env.Behind) > 0 {
		made, err = e.catchUp(ctx, env, made, progress)
	}
	if err != nil {
		return made, nil, err
	}
	marks, err := marksOf(ctx, env, finder, made.restsOn)
	return made, marks, err
}

// catchUpTries bounds how often the two plans are made because Flux has applied something between them.
const catchUpTries = 3

// catchUp completes a plan with the owners that are behind.
func (e *Engine) catchUp(ctx context.Context, env *view.Env, made prediction, progress *progress) (_ prediction, err error) {
	alone := *env
	alone.Revisions, alone.Mode.CheckImages, alone.Mode.WithholdNewSecretUses = env.Revisions.WithoutChange(), false, false
	for try := 1; ; try++ {
		if try > 1 || !made.hasEvaluated(env.Behind) {
			if made, err = e.predictSuspendedToo(ctx, env, progress); err != nil || len(made.Unchecked) > 0 {
				return made, err
			}
		}
		unapplied, err := e.predict(ctx, &alone, progress)
		if err != nil || try == catchUpTries || made.sawSame(unapplied.basis) {
			made.unapplied, made.Unchecked = &unapplied.Cluster, unapplied.Unchecked
			return made, err
		}
	}
}

// mayMissSomething reports whether the plan may come out better, or reach more, once any owner at all has caught up.
func (p prediction) mayMissSomething(changed []string) bool {
	onlyProse := !slices.ContainsFunc(changed, func(name string) bool { return path.Ext(name) != ".md" })
	return len(p.unread) > 0 || len(p.evaluated) == 0 && !onlyProse ||
		slices.ContainsFunc(p.Notes, func(n result.Note) bool { return !n.OnBase }) ||
		slices.ContainsFunc(p.Owners, func(o result.Owner) bool { return o.Outcome != result.Applied && o.Outcome != result.Removed })
}
