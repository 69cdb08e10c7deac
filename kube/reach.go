package kube

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/tree"
)

// reach returns the owners that must be evaluated in this world, sorted.
func (r *run) reach(ctx context.Context, w *world) ([]flux.ID, error) {
	for id, change := range r.sourceChanges {
		if w.differs(change.seen) {
			delete(r.sourceChanges, id)
		}
	}
	var pending []flux.ID
	upheaval := r.upheavalIn(w)
	for _, id := range w.ownerIDs() {
		var reached bool
		switch v := r.verdicts[id]; {
		case r.unchecked[id] != nil, r.tooDeep && v == nil && w.repeatsAncestor(id):
		case v != nil:
			reached = w.differs(v.seen)
		case r.reachedByObjects(w, w.owner(id)) || upheaval.reaches(w.owner(id)):
			reached = true
		case r.request.Root == "":
			var err error
			if reached, err = r.reachedBySource(ctx, w, w.owner(id)); err != nil {
				return nil, err
			}
		}
		if reached {
			pending = append(pending, id)
		}
	}
	return pending, nil
}

// reachedByObjects reports whether the owner itself changes, or an object that it reads or waits for.
func (r *run) reachedByObjects(w *world, owner *flux.Owner) bool {
	self := key{ID: owner.ID}
	if (r.request.Root != "" || r.request.Audit) && len(w.declared[self]) > 0 {
		return true
	}
	matters := func(e *effect) bool {
		return e.action != Update && e.action != Adopt || slices.ContainsFunc(e.fields, func(field diff.Field) bool {
			return !field.Path.Under("metadata") || strings.HasPrefix(field.Path[len(field.Path)-1].Key, "reconcile.fluxcd.io/")
		})
	}
	return slices.ContainsFunc(w.changes[self], matters) ||
		slices.ContainsFunc(owner.Inputs, func(id flux.ID) bool { return slices.ContainsFunc(w.changes[key{ID: id}], matters) }) ||
		slices.ContainsFunc(owner.DependsOn, func(id flux.ID) bool { return w.live[id] != nil && !w.exists(id) })
}

// An upheaval is a change that reaches owners through the objects that they hold.
type upheaval struct {
	// controllers holds the controllers whose version or flags change, by name.
	controllers map[string]bool
	// gone holds deleted objects, and the topics of kinds whose schema narrows or goes.
	gone map[key]bool
}

func (r *run) upheavalIn(w *world) upheaval {
	u := upheaval{map[string]bool{}, map[key]bool{}}
	if r.request.Root != "" {
		return u
	}
	for k, effects := range w.changes {
		switch e := effects[0]; {
		case k == controllerNamed(e.Name) && e.action != Delete:
			u.controllers[e.Name] = !reflect.DeepEqual(flux.ReadController(e.result.Real), flux.ReadController(r.controllers[e.Name]))
		case k != e.key || e.host != "":
		case e.action == Delete:
			u.gone[k] = true
			if e.GroupKind == flux.CRDKind {
				u.gone[allOf("", definedKind(e.deleted))] = true
			}
		case e.GroupKind == flux.CRDKind && e.narrows:
			u.gone[allOf("", definedKind(e.result.Real))] = true
		}
	}
	return u
}

func (u upheaval) reaches(owner *flux.Owner) bool {
	if u.controllers[flux.ControllerOf(owner.ID.GroupKind)] {
		return true
	}
	return len(u.gone) > 0 && !owner.Remote && slices.ContainsFunc(owner.Inventory(), func(entry flux.Entry) bool {
		return u.gone[key{ID: entry.ID}] || u.gone[allOf("", entry.GroupKind)] || u.gone[key{ID: flux.NewID(flux.NamespaceKind, "", entry.Namespace)}]
	})
}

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
	if err != nil || r.looked[owner.ID] == change {
		return false, err
	}
	if change.replaced || r.request.Audit && (change.relation.Names || change.relation.Follows) {
		return true, nil
	}
	r.looked[owner.ID] = change
	pinned := change.relation.Names && !change.relation.Follows
	changed, trees := change.changed, []*tree.Tree{r.revisions.Base, r.revisions.Merge}
	if pinned && change.merge == nil {
		changed = r.revisions.changed
	} else if len(changed) > 0 {
		trees = []*tree.Tree{change.base.Files, change.merge.Files}
	}
	if len(changed) == 0 {
		return false, nil
	}
	touches, err := r.toucher(ctx, w, owner, trees)
	if err != nil || !touches(changed) {
		return false, err
	}
	if pinned && change.merge == nil {
		file := changed[max(0, slices.IndexFunc(changed, func(name string) bool { return touches([]string{name}) }))]
		r.noticed = append(r.noticed, Fact{
			Kind: SourcePinned, Owner: owner.ID.String(), Other: owner.Source.String(), Subject: change.relation.Pin, File: file, Line: 1,
		})
		return false, nil
	}
	return true, nil
}

// toucher returns a test of whether any of some paths matters to an owner in any of the trees.
func (r *run) toucher(ctx context.Context, w *world, owner *flux.Owner, trees []*tree.Tree) (func([]string) bool, error) {
	if owner.ID.GroupKind == flux.KustomizationKind {
		return func(changed []string) bool {
			return slices.ContainsFunc(trees, func(files *tree.Tree) bool {
				return r.planner.reads.Of(files, cmp.Or(owner.Path, "."), owner.Components).Touches(changed)
			})
		}, nil
	}
	var folders []string
	for _, onBase := range []bool{true, false} {
		v := r.view(w, onBase)
		release, err := v.object(ctx, owner.ID)
		if release != nil {
			var paths []string
			_, paths, err = v.resolver().ChartFolder(ctx, release)
			folders = append(folders, paths...)
		}
		if fault.Is(err, fault.Passing) {
			return nil, err
		}
	}
	return func(changed []string) bool {
		return slices.ContainsFunc(changed, func(name string) bool {
			return slices.ContainsFunc(folders, func(folder string) bool {
				_, within := tree.Within(tree.Clean(folder), name)
				return within
			})
		})
	}, nil
}
