package reach

import (
	"context"
	"maps"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/source"
)

// Alters reports whether the change itself has a bearing on what an evaluated owner applies.
// It has none if only drift reaches the owner, or an edit of how often Flux looks.
func (f *Finder) Alters(ctx context.Context, o *overlay.Overlay, v *effect.Verdict) (bool, error) {
	candidate := v.Owner
	topics := slices.Collect(maps.Keys(v.Reads))
	for _, id := range append([]flux.ID{candidate.ID, candidate.Source}, candidate.Inputs...) {
		topics = append(topics, effect.OnLocal(id), effect.MakersOf(id.Namespace, id.Name))
	}
	settled := v.Today != nil && !v.Today.Failing // Any edit has a failing owner try again.
	byChange := func(e *effect.Effect) bool {
		return !e.Drift && e.Changes() && (!e.IsFlux() || !settled || e.Alters(effect.InSpec("interval", "retryInterval", "timeout")))
	}
	if f.env.Mode.Audit || f.env.Mode.Bootstraps() || candidate.EveryCommit || slices.ContainsFunc(v.Effects, byChange) ||
		slices.ContainsFunc(topics, func(topic effect.Topic) bool { return slices.ContainsFunc(o.Changes(topic), byChange) }) ||
		broadChangesIn(f.env, o).reaches(ctx, candidate) {
		return true, nil
	}
	if candidate.Source.Name == "" {
		return false, nil
	}
	change, err := f.sourceChange(ctx, o, candidate.Source)
	if err != nil || change.merge == nil {
		// Without its files, any commit may alter an owner whose source follows the branch.
		return err == nil && change.relation.Follows, err
	}
	file, err := f.firstRead(ctx, o, candidate, change.changed, change.merge.Files)
	return file != "", err
}

// SawSuspendedSource reports whether a suspension keeps some source from serving the change.
func (f *Finder) SawSuspendedSource() bool {
	for _, change := range f.sources {
		if change.relation.Pin == source.Suspended {
			return true
		}
	}
	return false
}
