package reach

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// Follows reports whether a live owner takes its files straight from the branch that is merged into.
func (f *Finder) Follows(ctx context.Context, o *flux.Owner) (bool, error) {
	if known := f.env.Flux.Sources[o.Source]; known == nil || known.Includes() || !known.MayServe(f.repository) {
		return false, nil
	}
	relation, err := view.OfLive(f.env).Resolver().Relate(ctx, o.Source)
	return relation.Follows, err
}

// Lags reports whether the base has files for a live owner that it has not applied.
func (f *Finder) Lags(ctx context.Context, o *flux.Owner) (bool, error) {
	commit := o.Commit
	if parent := f.env.Flux.Owners[o.Parent]; parent != nil && parent.Source == o.Source {
		commit = cmp.Or(commit, parent.Commit) // A release does not tell which commit its chart is from.
	}
	if known := f.env.Flux.Sources[o.Source]; known == nil || !known.MayServe(f.repository) {
		return false, nil
	}
	changed, err := f.env.Revisions.ChangedSince(ctx, commit)
	if len(changed) == 0 {
		return false, err
	}
	if follows, err := f.Follows(ctx, o); !follows {
		return false, err
	}
	today := view.OfLive(f.env)
	files, err := f.kinds.Of(o.ID).Reads(ctx, today, today, o, f.env.Revisions.Base)
	return err == nil && slices.ContainsFunc(changed, files.Touches), err
}

// Behind returns those of some owners that lag, and that nothing keeps from catching up by themselves.
func (f *Finder) Behind(ctx context.Context, ids []flux.ID) (behind []flux.ID, err error) {
	for _, id := range ids {
		o := f.env.Flux.Owners[id]
		if o == nil || f.stuck(o, map[flux.ID]bool{}) {
			continue
		}
		if lags, err := f.Lags(ctx, o); err != nil {
			return nil, err
		} else if lags {
			behind = append(behind, id)
		}
	}
	return behind, nil
}

// stuck reports whether an owner, or one that it waits for, is failing, suspended or missing.
func (f *Finder) stuck(o *flux.Owner, seen map[flux.ID]bool) bool {
	if o == nil || o.Failing || o.Suspended {
		return true
	}
	seen[o.ID] = true
	return o.Waiting && slices.ContainsFunc(o.DependsOn, func(id flux.ID) bool { return !seen[id] && f.stuck(f.env.Flux.Owners[id], seen) })
}
