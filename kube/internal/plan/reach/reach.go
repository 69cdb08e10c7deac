// Package reach finds the owners that a change reaches, and that must therefore be evaluated.
package reach

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/source"
)

// A Finder serves one cluster's plan, from one goroutine.
type Finder struct {
	env   *view.Env
	kinds owner.Kinds
	// repository stands for the one that is planned.
	repository memo.Digest

	sources map[flux.ID]*sourceChange
	// untouched holds, by owner, the state of its source in which its files were found not to change.
	untouched map[flux.ID]*sourceChange
	// pinned holds the owners that would be reached if their source followed the branch.
	pinned map[flux.ID]pin
	// builds holds what was read by the owners that were built to find their inputs.
	builds map[flux.ID]effect.Reads
}

// NewFinder returns a Finder that has looked at nothing yet.
func NewFinder(env *view.Env, kinds owner.Kinds) *Finder {
	return &Finder{
		env: env, kinds: kinds, repository: source.RepositoryOf(env.Revisions.URL), builds: map[flux.ID]effect.Reads{},
		sources: map[flux.ID]*sourceChange{}, untouched: map[flux.ID]*sourceChange{}, pinned: map[flux.ID]pin{},
	}
}

// Among returns those of some owners that the changed files or an overlay's effects reach.
func (f *Finder) Among(ctx context.Context, o *overlay.Overlay, ids []flux.ID) ([]flux.ID, error) {
	maps.DeleteFunc(f.sources, func(_ flux.ID, change *sourceChange) bool { return o.Differs(change.reads) })
	if !f.env.Mode.Bootstraps() {
		f.prefetchSources(ctx, o, ids)
	}
	broad := broadChangesIn(f.env, o)
	var reached []flux.ID
	for _, id := range ids {
		candidate := o.Owner(id)
		found := f.byObjects(o, candidate) || broad.reaches(ctx, candidate) || f.byBuild(ctx, o, candidate)
		if !found && !f.env.Mode.Bootstraps() {
			var err error
			if found, err = f.bySource(ctx, o, candidate); err != nil {
				// The error may quote the owner's spec, so the ledger must learn what is secret in that.
				_, traceErr := view.New(f.env, o, view.Merge, id).Input(ctx, id)
				return nil, cmp.Or(traceErr, err)
			}
		}
		if found {
			reached = append(reached, id)
		}
	}
	return reached, nil
}

// byObjects reports whether the owner itself changes, or an object that it reads or waits for.
func (f *Finder) byObjects(o *overlay.Overlay, candidate *flux.Owner) bool {
	if (f.env.Mode.Bootstraps() || f.env.Mode.Audit) && len(o.Declared(effect.Key{ID: candidate.ID})) > 0 {
		return true
	}
	changes := func(topic effect.Topic) bool {
		return slices.ContainsFunc(o.Changes(topic), func(e *effect.Effect) bool { return e.Alters(startsReconciliation) })
	}
	return changes(effect.OnLocal(candidate.ID)) || f.setOff(o, candidate) ||
		slices.ContainsFunc(candidate.Inputs, func(id flux.ID) bool {
			return changes(effect.OnLocal(id)) || changes(effect.MakersOf(id.Namespace, id.Name))
		}) ||
		slices.ContainsFunc(candidate.Requires, func(id flux.ID) bool {
			return slices.ContainsFunc(o.Changes(effect.OnLocal(id)), func(e *effect.Effect) bool { return e.Action == result.Create || e.Action == result.Delete })
		}) ||
		slices.ContainsFunc(candidate.DependsOn, func(id flux.ID) bool { return f.env.Flux.Owners[id] != nil && !o.Exists(id) })
}

// setOff reports whether an owner waits today, and does not after the merge. It then applies all that Git has gained meanwhile.
func (f *Finder) setOff(o *overlay.Overlay, candidate *flux.Owner) bool {
	start := order.StartOf(candidate.ID)
	return candidate.Waiting && !f.env.Live.Run().Reaches(start) && o.Run().Reaches(start)
}

func startsReconciliation(path diff.Path) bool {
	key := path[len(path)-1].Key
	return !path.Under("metadata") || strings.HasPrefix(key, "reconcile.fluxcd.io/") || strings.HasPrefix(key, flux.OperatorPrefix)
}
