package reach

import (
	"cmp"
	"context"
	"path"
	"slices"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/render/kustfile"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Unread returns the changed manifests of the repository that no owner reads on either side, sorted.
func (f *Finder) Unread(ctx context.Context, o *overlay.Overlay, verdicts []*effect.Verdict) ([]string, error) {
	if !allBuilt(verdicts) || f.env.Mode.Audit || f.env.Mode.Bootstraps() {
		return nil, nil
	}
	// The evaluated owners come first, since they nearly always account for every file.
	var readers []flux.ID
	for _, v := range verdicts {
		readers = append(readers, v.Owner.ID)
	}
	unread := Manifests(f.env.Revisions)
	for _, id := range append(readers, o.OwnerIDs()...) {
		if len(unread) == 0 {
			break
		}
		for side, reader := range map[view.Side]*flux.Owner{view.Merge: o.Owner(id), view.Base: f.env.Flux.Owners[id]} {
			reading, err := f.readingOf(ctx, o, reader, side)
			if err != nil {
				return nil, err
			}
			for name, inRepo := range reading.changed {
				if reading.Touches(name) {
					unread = slices.DeleteFunc(unread, func(other string) bool { return other == inRepo })
				}
			}
		}
	}
	return unread, nil
}

// allBuilt reports whether every owner's objects are known. One that was not built may declare the Kustomization that reads a new folder.
func allBuilt(verdicts []*effect.Verdict) bool {
	return !slices.ContainsFunc(verdicts, func(v *effect.Verdict) bool {
		return v.Unrendered || v.Outcome == result.Failed || v.Outcome == result.Suspended
	})
}

// A reading is what an owner reads of its source, or would if that followed the branch.
type reading struct {
	owner.Files
	artifact *tree.Tree
	// changed holds the path in the repository of each changed file, by its path in the artifact.
	changed map[string]string
}

// readingOf returns no changed file for an owner whose source is not this repository.
func (f *Finder) readingOf(ctx context.Context, o *overlay.Overlay, reader *flux.Owner, side view.Side) (r reading, _ error) {
	if reader == nil || reader.Source.Name == "" {
		return r, nil
	}
	change, err := f.sourceChange(ctx, o, reader.Source)
	if err != nil || change.merge == nil && !change.relation.Names {
		return r, err
	}
	r.changed = map[string]string{}
	base, merge := f.env.Revisions.Base, f.env.Revisions.Merge
	if change.merge == nil {
		for _, name := range f.env.Revisions.Changed {
			r.changed[name] = name
		}
	} else {
		base, merge = change.base.Files, change.merge.Files
		for _, name := range change.changed {
			r.changed[name] = cmp.Or(view.RepoPath(change.merge, name), view.RepoPath(change.base, name))
		}
	}
	if r.artifact = merge; side == view.Base {
		r.artifact = base
	}
	r.Files, err = f.filesOf(ctx, o, reader, r.artifact)
	return r, err
}

// Manifests returns the changed files that are manifests or kustomization files on either side.
func Manifests(revisions *view.Revisions) []string {
	return slices.DeleteFunc(slices.Clone(revisions.Changed), func(name string) bool {
		return !kustfile.IsManifest(name) && !kustfile.IsName(name) || !isManifest(revisions.Merge, name) && !isManifest(revisions.Base, name)
	})
}

// Folders returns the folders of the kustomization files that are among some files, or nearest above one.
func Folders(files *tree.Tree, names []string) (folders []string) {
	for _, name := range names {
		if !kustfile.IsName(name) || files.ID(name) == "" {
			name = kustomizationAbove(files, name)
		}
		if name != "" {
			folders = append(folders, path.Dir(name))
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}
