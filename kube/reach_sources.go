package kube

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// A sourceChange is what the change does to one source.
type sourceChange struct {
	seen     map[key]digest
	relation source.Relation
	// replaced is set if the source serves something else, and its files cannot be compared.
	replaced bool
	// base and merge are its artifact on the two sides, if they can be compared.
	base, merge *source.Artifact
	changed     []string
}

func (r *run) sourceChange(ctx context.Context, w *world, id flux.ID) (*sourceChange, error) {
	if known := r.sourceChanges[id]; known != nil {
		return known, nil
	}
	before, after := r.view(&world{live: r.owners}, true), r.view(w, false)
	change := &sourceChange{seen: after.seen}
	var errs [2]error
	change.relation, errs[0] = after.resolver().Relate(ctx, refOf(id))
	if _, err := after.object(ctx, id); fault.Is(err, fault.Passing) {
		return nil, err
	}
	for k := range after.seen {
		change.replaced = change.replaced || slices.ContainsFunc(w.changes[k], redirects)
	}
	if errs[0] == nil && (change.relation.Follows || change.relation.Names && change.replaced) {
		change.base, errs[0] = before.resolver().Artifact(ctx, refOf(id))
		change.merge, errs[1] = after.resolver().Artifact(ctx, refOf(id))
		if errs[0] == nil && errs[1] == nil {
			change.replaced, change.changed = false, tree.Changed(change.base.Files, change.merge.Files)
		} else {
			change.replaced = change.replaced || len(r.revisions.changed) > 0
		}
	}
	for _, err := range errs {
		if fault.Is(err, fault.Passing) {
			return nil, after.sourceFailed(ctx, id, err)
		}
	}
	r.sourceChanges[id] = change
	return change, nil
}

// redirects reports whether an effect on a source may change what the source serves.
func redirects(e *effect) bool {
	return e.action != Update && e.action != Adopt || slices.ContainsFunc(e.fields, func(field diff.Field) bool {
		return field.Path.Under("spec") && !field.Path.Under("spec", "interval") && !field.Path.Under("spec", "timeout")
	})
}

// reachedBySource reports whether the files that an owner reads from its source change.
func (r *run) reachedBySource(ctx context.Context, w *world, owner *flux.Owner) (bool, error) {
	change, err := r.sourceChange(ctx, w, owner.Source)
	if err != nil || r.untouched[owner.ID] == change {
		return false, err
	}
	switch relation := change.relation; {
	case change.replaced, r.request.Audit && (relation.Names || relation.Follows),
		owner.EveryCommit && relation.Follows && len(r.revisions.changed) > 0:
		return true, nil
	case len(change.changed) > 0:
		file, err := r.firstRead(ctx, w, owner, change.changed, change.merge.Files)
		if file != "" || err != nil {
			return err == nil, err
		}
	case relation.Names && !relation.Follows && change.merge == nil:
		file, err := r.firstRead(ctx, w, owner, r.revisions.changed, r.revisions.Merge)
		if err != nil {
			return false, err
		}
		if file != "" {
			r.pinned[owner.ID] = Fact{Kind: SourcePinned, Subject: relation.Pin, File: file, Line: 1}
		}
	}
	r.untouched[owner.ID] = change
	return false, nil
}

// firstRead returns the first of the changed files that an owner reads on either side, or "".
func (r *run) firstRead(ctx context.Context, w *world, owner *flux.Owner, changed []string, merge *tree.Tree) (string, error) {
	var reads func(name string) bool
	if owner.ID.GroupKind == flux.KustomizationKind {
		set := r.planner.reads.Of(merge, cmp.Or(owner.Path, "."), owner.Components) // It differs from the base's only if it is touched.
		reads = func(name string) bool { return set.Touches([]string{name}) }
	} else {
		folders, err := r.chartFolders(ctx, w, owner.ID)
		if err != nil {
			return "", err
		}
		reads = func(name string) bool {
			return slices.ContainsFunc(folders, func(folder string) bool {
				_, within := tree.Within(tree.Clean(folder), name)
				return within
			})
		}
	}
	if i := slices.IndexFunc(changed, reads); i >= 0 {
		return changed[i], nil
	}
	return "", nil
}

// chartFolders returns the paths that a release's chart is made of, on either side.
func (r *run) chartFolders(ctx context.Context, w *world, id flux.ID) (folders []string, err error) {
	for _, onBase := range []bool{true, false} {
		v := r.view(w, onBase)
		release, err := v.object(ctx, id)
		if release != nil {
			var paths []string
			_, paths, err = v.resolver().ChartFolder(ctx, release)
			folders = append(folders, paths...)
		}
		if fault.Is(err, fault.Passing) {
			return nil, err
		}
	}
	return folders, nil
}

// restOnProducers records that the plan also rests on the files from which the owners' own specs are made.
func (c *conclusion) restOnProducers(ctx context.Context) {
	done := map[flux.ID]bool{}
	for _, v := range c.all {
		for _, id := range c.world.ancestors(v.owner.ID) {
			if done[id] || c.verdicts[id] != nil || id.GroupKind != flux.KustomizationKind {
				continue
			}
			done[id] = true
			owner := c.world.owner(id)
			if change, err := c.sourceChange(ctx, c.world, owner.Source); err == nil && change.merge != nil {
				c.restsOnBuild(change.merge, owner)
			}
		}
	}
}

// restsOnBuild records that the plan rests on the paths that a Kustomization reads, and returns them.
func (r *run) restsOnBuild(artifact *source.Artifact, owner *flux.Owner) []string {
	paths := r.planner.reads.Of(artifact.Files, cmp.Or(owner.Path, "."), owner.Components).Paths()
	for _, name := range paths {
		r.restsOn(repoPath(artifact, name))
	}
	return paths
}
