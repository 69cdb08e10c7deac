package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/internal/flux"
)

// converge evaluates the owners that the change reaches, then those that their
// effects reach or that had read something since changed, until none is left.
// It returns the world that they make, even when it fails.
func (r *run) converge(ctx context.Context) (*world, error) {
	evaluations := map[flux.ID]int{}
	for {
		w := r.settle()
		pending, err := r.reach(ctx, w)
		if err != nil {
			return w, err
		}
		if len(pending) == 0 || ctx.Err() != nil {
			for _, id := range pending {
				r.unchecked[id] = interruption{err: context.Cause(ctx)}
			}
			return w, r.firstFault()
		}
		var tasks errgroup.Group
		tasks.SetLimit(ownersAtOnce)
		wave := r.nextWave(w, pending)
		r.chooseLists(wave)
		r.progress.add(0, len(wave))
		for _, id := range wave {
			evaluations[id]++
			restless := evaluations[id] > 4*r.planner.settings.Limits.Nesting
			tasks.Go(func() error {
				defer r.progress.add(1, 0)
				var v *verdict
				err := errors.New("it never settles, since owners keep changing each other's inputs")
				if !restless {
					err = contained(func() (err error) {
						v, err = r.evaluate(ctx, w, id)
						return err
					})
				}
				r.record(w, id, v, err)
				return nil
			})
		}
		_ = tasks.Wait() // Faults are recorded by owner.
	}
}

func (r *run) record(w *world, id flux.ID, v *verdict, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		v.inherit(r.verdicts[id], w)
		r.verdicts[id] = v
		delete(r.unchecked, id)
		return
	}
	stopped := interruption{err: err}
	if v != nil {
		stopped.seen = v.seen
	}
	r.unchecked[id] = stopped
	delete(r.verdicts, id)
}

func (r *run) firstFault() error {
	if len(r.unchecked) == 0 {
		return nil
	}
	first := slices.MinFunc(slices.Collect(maps.Keys(r.unchecked)), flux.ID.Compare)
	return fmt.Errorf("%s: %w", r.names.owner(first), r.unchecked[first].err)
}

// nextWave picks the pending owners that need not wait for another pending
// one, since that one's effects would have them evaluated again.
func (r *run) nextWave(w *world, pending []flux.ID) []flux.ID {
	isPending := make(map[flux.ID]bool, len(pending))
	for _, id := range pending {
		isPending[id] = true
	}
	var wave []flux.ID
	var deepest flux.ID
	for _, id := range pending {
		ancestors := w.ancestors(id)
		switch {
		case slices.ContainsFunc(slices.Concat(ancestors, w.owner(id).DependsOn), func(other flux.ID) bool { return other != id && isPending[other] }):
		case w.repeatsAncestor(id):
			// Owners that include themselves may multiply, so the limit is sought depth first.
			if deepest == (flux.ID{}) || len(ancestors) > len(w.ancestors(deepest)) {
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
