package outcome

import (
	"context"
	"maps"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A dispute is between two owners about some objects.
type dispute struct {
	kind         fact.Kind
	owner, other flux.ID
	racy, old    bool
}

// settleMoves settles the objects that one owner deletes and another declares, and finds those that two declare.
func (r *resolver) settleMoves(context.Context) error {
	disputes := map[dispute][]*effect.Effect{}
	for _, v := range r.Verdicts {
		races := map[flux.ID]effect.Race{}
		v.Effects = slices.DeleteFunc(slices.Clone(v.Effects), func(deletion *effect.Effect) bool {
			heir := r.heirOf(deletion.Key)
			if deletion.Action != result.Delete || deletion.Manifest != nil || heir == nil || heir.Owner == deletion.Owner {
				return false
			}
			deleted, racy := r.fate(deletion, heir)
			if deleted || racy {
				d := dispute{kind: fact.MoveDeletes, owner: heir.Owner, other: deletion.Owner, racy: !deleted}
				disputes[d] = append(disputes[d], heir)
			}
			if race := races[heir.Owner]; racy && !r.Held(deletion) {
				races[heir.Owner] = effect.Race{
					Case: fact.Moving, Other: heir.Owner, Then: append(race.Then, deletion),
					Unchecked: race.Unchecked || !deleted || heir.Owner.GroupKind == flux.HelmReleaseKind,
				}
			}
			return r.move(deletion, heir, deleted && !r.Held(deletion))
		})
		v.Races = slices.AppendSeq(v.Races, maps.Values(races))
	}
	for _, e := range r.Effects((*effect.Effect).Declares) {
		if other := r.rival(e); other != (flux.ID{}) {
			d := dispute{kind: fact.DeclaredTwice, owner: e.Owner, other: other, old: r.holds(e.Owner, e.ID) && r.holds(other, e.ID)}
			disputes[d] = append(disputes[d], e)
		}
	}
	for d, effects := range disputes {
		v, note := r.byOwner[d.owner], result.Note{Kind: d.kind, Other: redact.Object(d.other), Items: effect.Names(effects), OnBase: d.old}
		if d.racy {
			note.Case = fact.Racing
		}
		if v.Add(note, effects[0]); d.kind == fact.DeclaredTwice && !d.old {
			v.Races = append(v.Races, effect.Race{Case: fact.SameObject, Other: d.other, Then: effects, Unchecked: true})
		}
	}
	return nil
}

// heirOf returns the effect by which an owner wants an object, or nil. One that is not held back comes first.
func (r *resolver) heirOf(key effect.Key) *effect.Effect {
	heirs := r.Overlay.Declared(key)
	if len(heirs) == 0 {
		return nil
	}
	return heirs[max(0, slices.IndexFunc(heirs, r.restores))]
}

// restores reports whether an owner makes an object again once it is deleted.
func (r *resolver) restores(heir *effect.Effect) bool {
	return !r.Held(heir) && heir.Status != effect.Refused && !heir.NotRestored
}

// fate says whether an object that moves is deleted on the way, as far as that can be told, and whether a race may end otherwise.
func (r *resolver) fate(deletion, heir *effect.Effect) (deleted, racy bool) {
	graph, from, to := r.Overlay.Order(), flux.KindOf(deletion.Owner.GroupKind), flux.KindOf(heir.Owner.GroupKind)
	switch {
	case !r.restores(heir), heir.Status == effect.Skipped, heir.Action == result.Recreate, graph.Must(deletion.At, heir.At):
		return true, false
	case from.PrunesUnasked, to.PrunesUnasked, from.LabelsOutlast && to != from:
		return true, to.GroupKind == flux.HelmReleaseKind // Helm does not make again what is deleted after its turn.
	case graph.Must(heir.At, deletion.At):
		return false, false
	default:
		return graph.May(order.StartOf(deletion.Owner), heir.At), true
	}
}

// move has an heir take an object over, and reports whether the heir's effect then tells all.
func (r *resolver) move(deletion, heir *effect.Effect, deleted bool) bool {
	switch heir.Former = deletion.Base; {
	case !r.restores(heir):
		return r.Held(deletion) // Otherwise it goes, and does not come back.
	case deleted && heir.RefusedIfDeleted != nil:
		v, note := r.byOwner[heir.Owner], *heir.RefusedIfDeleted
		note.OnBase = !note.Temporary && deletion.Drift
		v.Add(note, heir)
		v.Fail(order.Ready)
		return false
	case deleted:
		recreate(heir, deletion)
	}
	return true
}

// recreate makes of an effect one that follows the deletion of its object.
func recreate(e, deletion *effect.Effect) {
	if e.Status == effect.Skipped {
		e.Fields = slices.DeleteFunc(dryrun.Fields(deletion.Live, e.Manifest.Real), func(field diff.Field) bool { return field.After == nil })
		e.Status = effect.Accepted
		e.Become(e.Manifest.Object)
	}
	e.DeletedBy = deletion.Owner
	e.Action, e.Live, e.Drift, e.Verified = result.Recreate, deletion.Live, e.Drift && deletion.Drift, result.ByServer
	if e.GroupKind == flux.SecretKind {
		e.Secret = result.SecretRecreated
	}
}

// rival returns another owner that declares an effect's object. Of two that were evaluated, only one gets an answer.
func (r *resolver) rival(e *effect.Effect) flux.ID {
	if e.Status == effect.Skipped {
		return flux.ID{}
	}
	former := e.FormerOwner()
	for _, other := range r.Overlay.Declared(e.Key) {
		// The newcomer is told, or else the later one.
		if other.Owner != e.Owner && other.Status != effect.Skipped && (former == other.Owner || other.FormerOwner() != e.Owner && e.Owner.Compare(other.Owner) > 0) {
			return other.Owner
		}
	}
	// An object that Helm has kept has its labels still.
	holds := r.holds(former, e.ID) || r.live[former] != nil && r.live[former].LacksInventory && !flux.Kept(e.Live)
	if v := r.byOwner[former]; (v == nil || v.Merge == nil) && r.Overlay.Exists(former) && holds {
		return former // It was not rendered, so it goes on as before.
	}
	return flux.ID{}
}

// holds reports whether there is such a live owner, and it has applied an object.
func (r *resolver) holds(owner, id flux.ID) bool {
	return r.live[owner] != nil && r.live[owner].Holds(id)
}
