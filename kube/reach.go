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
		case w.owner(id) == nil, r.tooDeep && v == nil && w.repeatsAncestor(id):
		case r.unchecked[id].err != nil:
			reached = w.differs(r.unchecked[id].seen)
		case v != nil:
			reached = w.differs(v.seen)
		case r.planner.reachAll || r.reachedByObjects(w, w.owner(id)) || upheaval.reaches(w.owner(id)) || r.mayLoseRights(ctx, upheaval.rights, w.owner(id)):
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
		slices.ContainsFunc(owner.Inputs, func(id flux.ID) bool {
			return slices.ContainsFunc(slices.Concat(w.changes[key{ID: id}], w.changes[makersOf(id.Namespace, id.Name)]), matters)
		}) ||
		slices.ContainsFunc(owner.DependsOn, func(id flux.ID) bool { return w.live[id] != nil && !w.exists(id) })
}

// An upheaval is a change that reaches owners through the objects that they hold.
type upheaval struct {
	// controllers holds the controllers whose version or flags change, by name.
	controllers map[string]bool
	// gone holds deleted objects, and the topics of kinds whose schema narrows, or that may name a class that goes.
	gone map[key]bool
	// rights holds the roles and bindings that are edited or deleted.
	rights map[flux.ID]bool
}

func (r *run) upheavalIn(w *world) upheaval {
	u := upheaval{map[string]bool{}, map[key]bool{}, map[flux.ID]bool{}}
	if r.request.Root != "" {
		return u
	}
	for k, effects := range w.changes {
		if e := effects[0]; k == e.key && e.host == "" && e.GroupKind == rbacKind(e.Kind) && e.action != Create && e.action != Adopt {
			u.rights[e.ID] = true
		}
		switch e := effects[0]; {
		case k == controllerNamed(k.Name):
			u.controllers[k.Name] = !reflect.DeepEqual(r.controllerAfter(k.Name, effects), r.controllerAfter(k.Name, nil))
		case k != e.key || e.host != "":
		case e.action == Delete:
			u.gone[k] = true
			for _, kind := range usersOfClass[e.GroupKind] {
				u.gone[allOf("", kind)] = true
			}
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
