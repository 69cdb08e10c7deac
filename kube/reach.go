package kube

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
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
