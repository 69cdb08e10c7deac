package reach

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A sourceChange is what the change does to one source.
type sourceChange struct {
	reads    effect.Reads
	relation source.Relation
	// replaced is set if the source serves something else, and its files cannot be compared.
	replaced bool
	// base and merge are its artifact on the two sides, if they can be compared.
	base, merge *source.Artifact
	changed     []string
}

// leavesAlone reports whether a source is certain to serve what it did, and none of the repository's files.
// Most of a cluster's are such, and so need not be read.
func (f *Finder) leavesAlone(o *overlay.Overlay, id flux.ID) bool {
	known := f.env.Flux.Sources[id]
	if _, mapped := f.env.Mapped[id.String()]; mapped || known == nil || known.MayServe(f.repository) {
		return false
	}
	changes := func(id flux.ID) bool { return len(o.Changes(effect.OnLocal(id))) > 0 }
	return !changes(id) && !slices.ContainsFunc(known.Needs, changes)
}

// prefetchSources starts to read the sources that must be looked at for some owners.
func (f *Finder) prefetchSources(ctx context.Context, o *overlay.Overlay, owners []flux.ID) {
	started := map[flux.ID]bool{}
	for _, id := range owners {
		if source := o.Owner(id).Source; !started[source] && f.sources[source] == nil && !f.leavesAlone(o, source) {
			started[source] = true
			f.env.Flux.Prefetch(ctx, source)
		}
	}
}

func (f *Finder) sourceChange(ctx context.Context, o *overlay.Overlay, id flux.ID) (*sourceChange, error) {
	if known := f.sources[id]; known != nil {
		return known, nil
	}
	if f.leavesAlone(o, id) {
		return &sourceChange{}, nil
	}
	before, after := view.OfLive(f.env), view.New(f.env, o, view.Merge, flux.ID{})
	change := &sourceChange{}
	var errs [2]error
	change.relation, errs[0] = after.Resolver().Relate(ctx, id)
	if _, err := after.Object(ctx, id); fault.Is(err, fault.Temporary) {
		return nil, err
	}
	change.reads, _, _ = after.Record()
	for topic := range change.reads {
		change.replaced = change.replaced || slices.ContainsFunc(o.Changes(topic), func(e *effect.Effect) bool { return e.Alters(effect.InSpec("interval", "timeout")) }) ||
			topic == effect.OnLocal(topic.ID) && losesCredential(ctx, after, topic.ID)
	}
	if errs[0] == nil && (change.relation.Follows || change.relation.Names && change.replaced) {
		change.base, errs[0] = before.Resolver().Artifact(ctx, id)
		change.merge, errs[1] = after.Resolver().Artifact(ctx, id)
		if errs[0] == nil && errs[1] == nil {
			change.replaced, change.changed = false, tree.Changed(change.base.Files, change.merge.Files)
		} else {
			change.replaced = change.replaced || len(f.env.Revisions.Changed) > 0
		}
	}
	for i, side := range []*view.View{before, after} {
		if fault.Is(errs[i], fault.Temporary) {
			return nil, cmp.Or(side.TraceSources(ctx), after.SourceFailed(ctx, id, errs[i]))
		}
	}
	change.reads, _, _ = after.Record()
	f.sources[id] = change
	return change, nil
}

// losesCredential reports whether the change deletes a Secret or a service account that a source names.
func losesCredential(ctx context.Context, after *view.View, id flux.ID) bool {
	object, _ := after.Object(ctx, id) // The resolver has met the same error.
	return slices.ContainsFunc(source.Needs(id, object), func(need flux.ID) bool {
		return slices.ContainsFunc(after.Lookup(effect.OnLocal(need)), func(e *effect.Effect) bool { return e.Action == result.Delete })
	})
}

// bySource reports whether the files that an owner reads from its source change.
func (f *Finder) bySource(ctx context.Context, o *overlay.Overlay, candidate *flux.Owner) (bool, error) {
	if candidate.Source.Name == "" {
		return false, nil
	}
	change, err := f.sourceChange(ctx, o, candidate.Source)
	if err != nil || f.untouched[candidate.ID] == change {
		return false, err
	}
	revisions := f.env.Revisions
	switch relation := change.relation; {
	case change.replaced, f.env.Mode.Audit && (relation.Names || relation.Follows), candidate.EveryCommit && relation.Follows && len(revisions.Changed) > 0:
		return true, nil
	case len(change.changed) > 0:
		if file, err := f.firstRead(ctx, o, candidate, change.changed, change.merge.Files); file != "" || err != nil {
			return err == nil, err
		}
	case relation.Names && !relation.Follows && change.merge == nil:
		file, err := f.firstRead(ctx, o, candidate, revisions.Changed, revisions.Merge)
		if err != nil {
			return false, err
		}
		if file != "" {
			f.pinned[candidate.ID] = pin{file, relation.Pin}
		}
	}
	f.untouched[candidate.ID] = change
	return false, nil
}

// firstRead returns the first of the changed files that an owner reads on either side, or "".
func (f *Finder) firstRead(ctx context.Context, o *overlay.Overlay, reader *flux.Owner, changed []string, merge *tree.Tree) (string, error) {
	files, err := f.filesOf(ctx, o, reader, merge)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(changed, files.Touches); i >= 0 {
		return changed[i], nil
	}
	return "", nil
}

func (f *Finder) filesOf(ctx context.Context, o *overlay.Overlay, reader *flux.Owner, merge *tree.Tree) (owner.Files, error) {
	return f.kinds.Of(reader.ID).Reads(ctx, view.New(f.env, o, view.Base, reader.ID), view.New(f.env, o, view.Merge, reader.ID), reader, merge)
}

// ChangedFile returns the first changed file of the repository that an owner reads from its source, or "".
func (f *Finder) ChangedFile(ctx context.Context, o *overlay.Overlay, reader *flux.Owner) (string, error) {
	if reader.Source.Name == "" {
		return "", nil
	}
	change, err := f.sourceChange(ctx, o, reader.Source)
	if err != nil || change.merge == nil {
		return "", err
	}
	file, err := f.firstRead(ctx, o, reader, change.changed, change.merge.Files)
	return view.RepoPath(change.merge, file), err
}

// RecordInputs records that the plan rests on the files of an owner that was not evaluated.
func (f *Finder) RecordInputs(ctx context.Context, o *overlay.Overlay, reader *flux.Owner) {
	if reader.Source.Name == "" {
		return
	}
	change, err := f.sourceChange(ctx, o, reader.Source)
	if err != nil || change.merge == nil {
		return
	}
	if files, err := f.filesOf(ctx, o, reader, change.merge.Files); err == nil && files.Paths != nil {
		for _, name := range files.Paths() {
			f.env.Ledger.AddInput(view.RepoPath(change.merge, name))
		}
	}
}
