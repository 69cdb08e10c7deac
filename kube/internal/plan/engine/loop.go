package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/evaluate"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/reach"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// ownersAtOnce is enough evaluations to keep both the workers and the server busy.
const ownersAtOnce = 8

// A loop evaluates the owners that the change reaches, then those that their effects
// reach or that had read something since changed, until none is left.
type loop struct {
	env       *view.Env
	evaluator *evaluate.Evaluator
	finder    *reach.Finder
	progress  *progress
	// seeds returns the objects that are there before any owner is applied.
	seeds    func([]*effect.Verdict) []*effect.Effect
	reachAll bool

	verdicts    map[flux.ID]*effect.Verdict
	unchecked   map[flux.ID]interruption
	evaluations map[flux.ID]int
}

// An interruption is a temporary error, with what the owner had read. Over another overlay it may not recur.
type interruption struct {
	err   error
	reads effect.Reads
}

func newLoop(env *view.Env, kinds owner.Kinds, nesting int, progress *progress) *loop {
	return &loop{
		env: env, progress: progress, finder: reach.NewFinder(env, kinds),
		evaluator: &evaluate.Evaluator{Env: env, Kinds: kinds, Shared: &apply.Shared{Lists: live.NewLists(env.Flux)}, Nesting: nesting},
		seeds:     func([]*effect.Verdict) []*effect.Effect { return nil },
		verdicts:  map[flux.ID]*effect.Verdict{}, unchecked: map[flux.ID]interruption{}, evaluations: map[flux.ID]int{},
	}
}

// run returns the overlay that the verdicts make, even when it fails. An owner's own error is in l.unchecked.
func (l *loop) run(ctx context.Context) (*overlay.Overlay, error) {
	for {
		o := l.settle()
		pending, err := l.pending(ctx, o)
		if err != nil || len(pending) == 0 {
			return o, err
		}
		if ctx.Err() != nil {
			for _, id := range pending {
				l.unchecked[id] = interruption{err: context.Cause(ctx)}
			}
			return o, nil
		}
		l.evaluateAll(ctx, o, nextWave(o, pending))
	}
}

// settle returns the overlay that the verdicts make, without those whose owner nothing makes any more.
func (l *loop) settle() *overlay.Overlay {
	for {
		verdicts := l.sortedVerdicts()
		o := overlay.New(l.env.Flux.Owners, l.seeds(verdicts), verdicts)
		maps.DeleteFunc(l.verdicts, func(id flux.ID, _ *effect.Verdict) bool { return o.Owner(id) == nil })
		if len(l.verdicts) == len(verdicts) {
			return o
		}
	}
}

func (l *loop) sortedVerdicts() []*effect.Verdict {
	return slices.SortedFunc(maps.Values(l.verdicts), func(a, b *effect.Verdict) int { return a.Owner.ID.Compare(b.Owner.ID) })
}

// pending returns the owners that must be evaluated over an overlay, sorted.
func (l *loop) pending(ctx context.Context, o *overlay.Overlay) ([]flux.ID, error) {
	var pending, others []flux.ID
	for _, id := range o.OwnerIDs() {
		stopped, interrupted := l.unchecked[id]
		switch v := l.verdicts[id]; {
		case o.Owner(id) == nil, v == nil && l.evaluator.TooDeep() && o.RepeatsAncestor(id):
		case interrupted && o.Differs(stopped.reads), v != nil && o.Differs(v.Reads), !interrupted && v == nil && (l.reachAll || slices.Contains(l.env.Behind, id)):
			pending = append(pending, id)
		case !interrupted && v == nil:
			others = append(others, id)
		}
	}
	reached, err := l.finder.Among(ctx, o, others)
	return slices.SortedFunc(slices.Values(append(pending, reached...)), flux.ID.Compare), err
}

var errRestless = fault.Permanent(errors.New("the result never settles, because Flux objects keep changing each other's inputs"))

func (l *loop) evaluateAll(ctx context.Context, o *overlay.Overlay, wave []flux.ID) {
	l.evaluator.Shared.Lists.Choose(wave)
	l.progress.add(0, len(wave))
	verdicts, errs := make([]*effect.Verdict, len(wave)), make([]error, len(wave))
	var tasks errgroup.Group
	tasks.SetLimit(ownersAtOnce)
	for i, id := range wave {
		l.evaluations[id]++
		restless := l.evaluations[id] > 4*l.evaluator.Nesting
		tasks.Go(func() error {
			defer l.progress.add(1, 0)
			if errs[i] = errRestless; !restless {
				errs[i] = fault.RecoverPanic(func() (err error) {
					verdicts[i], err = l.evaluator.Owner(ctx, o, id)
					return err
				})
			}
			return nil
		})
	}
	_ = tasks.Wait() // Errors are recorded by owner.
	for i, id := range wave {
		if errs[i] == nil {
			l.verdicts[id] = evaluate.Inherit(o, verdicts[i], l.verdicts[id])
			delete(l.unchecked, id)
			continue
		}
		l.unchecked[id] = interruption{errs[i], cmp.Or(verdicts[i], &effect.Verdict{}).Reads}
		delete(l.verdicts, id)
	}
}

// nextWave picks the pending owners that need not wait for another pending
// one, since that one's effects would have them evaluated again.
func nextWave(o *overlay.Overlay, pending []flux.ID) []flux.ID {
	isPending := make(map[flux.ID]bool, len(pending))
	for _, id := range pending {
		isPending[id] = true
	}
	var wave []flux.ID
	var deepest flux.ID
	for _, id := range pending {
		ancestors := o.Ancestors(id)
		switch {
		case slices.ContainsFunc(slices.Concat(ancestors, o.Owner(id).DependsOn), func(other flux.ID) bool { return other != id && isPending[other] }):
		case o.RepeatsAncestor(id):
			// Owners that include themselves may multiply, so the limit is sought depth first.
			if deepest == (flux.ID{}) || len(ancestors) > len(o.Ancestors(deepest)) {
				deepest = id
			}
		default:
			wave = append(wave, id)
		}
	}
	if deepest != (flux.ID{}) {
		wave = append(wave, deepest)
	}
	if len(wave) == 0 {
		return pending // They wait in a circle.
	}
	return wave
}
