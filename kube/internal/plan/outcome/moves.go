package outcome

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A risk says whether an object that moves is deleted on the way.
type risk int

const (
	safe risk = iota
	race
	certain
)

var riskCases = map[risk]fact.Case{race: fact.Racing}

// A dispute is between two owners about some objects.
type dispute struct {
	kind         fact.Kind
	owner, other flux.ID
	risk         risk
	old          bool
}

// resolveMoves settles the objects that one owner deletes and another declares, and finds those that two declare.
func (r *resolver) resolveMoves() {
	disputes := map[dispute][]*effect.Effect{}
	for _, v := range r.Verdicts {
		v.Effects = slices.DeleteFunc(v.Effects, func(deletion *effect.Effect) bool {
			heirs := r.declared[deletion.Key]
			if deletion.Action != result.Delete || deletion.Manifest != nil || len(heirs) == 0 {
				return false
			}
			heir := heirs[0]
			risk := r.riskOf(deletion, heir)
			if risk != safe {
				d := dispute{kind: fact.MoveDeletes, owner: heir.Owner, other: deletion.Owner, risk: risk}
				disputes[d] = append(disputes[d], heir)
			}
			return r.move(deletion, heir, risk)
		})
	}
	for _, v := range r.Verdicts {
		for _, e := range v.Effects {
			if other := r.rival(e); other != (flux.ID{}) {
				d := dispute{kind: fact.DeclaredTwice, owner: e.Owner, other: other, old: r.holds(e.Owner, e.ID) && r.holds(other, e.ID)}
				disputes[d] = append(disputes[d], e)
			}
		}
	}
	for d, effects := range disputes {
		note := result.Note{Kind: d.kind, Other: redact.Object(d.other), Case: riskCases[d.risk], Items: effect.Names(effects), OnBase: d.old}
		r.byOwner[d.owner].Add(note, effects[0])
	}
}

// move has an heir take an object over, and reports whether the heir's effect then tells all.
func (r *resolver) move(deletion, heir *effect.Effect, risk risk) bool {
	heir.Former = deletion.Base
	deleted := risk == certain && !r.Held(deletion)
	if deleted && r.isLiveOwner(deletion) {
		r.deletedWhileMoving = append(r.deletedWhileMoving, deletion)
	}
	if r.Held(heir) || heir.Status == effect.Refused || heir.NotRestored {
		return r.Held(deletion) // Otherwise it goes, and does not come back.
	}
	if deleted && heir.RefusedIfDeleted != nil {
		v, note := r.byOwner[heir.Owner], *heir.RefusedIfDeleted
		note.OnBase = !note.Temporary && deletion.Drift
		v.Add(note, heir)
		v.Fail(effect.PruneStage)
		return false
	}
	if deleted {
		recreate(heir, deletion)
	} else if risk == race && !r.Held(deletion) {
		r.racing = append(r.racing, deletion)
	}
	return true
}

func (r *resolver) riskOf(deletion, heir *effect.Effect) risk {
	from, to := r.owners.Owner(deletion.Owner), r.owners.Owner(heir.Owner)
	switch {
	case from.Kind().PrunesUnasked, to.Kind().PrunesUnasked, heir.Status == effect.Skipped, heir.Status == effect.Refused, r.Held(heir):
		return certain
	case r.owners.Waits(to.ID, from.ID), from.Kind().LabelsOutlast && to.Kind() != from.Kind():
		return certain
	case r.owners.Waits(from.ID, to.ID) && to.Kind().WaitsForRevision && from.Source == to.Source:
		return safe
	default:
		return race
	}
}

// cascadeMoves adds what the finalizer of a moving owner deletes, before the owner is made again.
func (r *resolver) cascadeMoves(ctx context.Context) error {
	for _, move := range r.deletedWhileMoving {
		mover, heir := r.byOwner[move.Owner], r.declared[move.Key][0]
		deletions, err := r.cascade(ctx, move)
		if err != nil {
			return err
		}
		if heir.Action != result.Recreate || r.Held(heir) {
			r.leaveDeleted(move, deletions)
			continue
		}
		for _, deletion := range deletions {
			switch declarers := r.declared[deletion.Key]; {
			case len(declarers) > 0:
				recreate(declarers[0], deletion)
			case r.byOwner[deletion.Owner] == nil:
				recreate(deletion, deletion)
				mover.Effects = append(mover.Effects, deletion)
			}
		}
	}
	r.spreadWaiting() // Moves may have made more owners fail or wait.
	return nil
}

// leaveDeleted records what goes with a moving owner that is not made again. It and the owners among that apply nothing meanwhile.
func (r *resolver) leaveDeleted(move *effect.Effect, deletions []*effect.Effect) {
	mover := r.byOwner[move.Owner]
	r.waiting[move.ID] = true
	for _, deletion := range deletions {
		deletion.Inevitable = true
		mover.Effects = append(mover.Effects, deletion)
		if r.isLiveOwner(deletion) {
			r.waiting[deletion.ID] = true
		}
	}
}

// cascade returns what finalizers delete after a deletion, at any depth.
func (r *resolver) cascade(ctx context.Context, first *effect.Effect) (all []*effect.Effect, _ error) {
	seen := map[effect.Key]bool{}
	for queue := []*effect.Effect{first}; len(queue) > 0; queue = queue[1:] {
		deletion := queue[0]
		if !r.isLiveOwner(deletion) || seen[deletion.Key] {
			continue
		}
		seen[deletion.Key] = true
		removed, err := r.in.Removal(ctx, deletion)
		if err != nil {
			return nil, err
		}
		all, queue = append(all, removed.Effects...), append(queue, removed.Effects...)
	}
	return all, nil
}

func (r *resolver) isLiveOwner(e *effect.Effect) bool { return e.Host == "" && r.live[e.ID] != nil }

// noteRaces records the data that is lost if an old owner wins its race.
func (r *resolver) noteRaces(ctx context.Context) error {
	for _, first := range r.racing {
		deletions, err := r.cascade(ctx, first)
		if err != nil {
			return err
		}
		for _, deletion := range append(deletions, first) {
			if holdsData(deletion.ID) {
				if _, err := noteLoss(ctx, r.byOwner[first.Owner], deletion, redact.Object(first.Owner)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// recreate makes of an effect one that follows the deletion of its object.
func recreate(e, deletion *effect.Effect) {
	if e.Status == effect.Skipped {
		e.Fields = slices.DeleteFunc(dryrun.Fields(deletion.Live, e.Manifest.Real), func(field diff.Field) bool { return field.After == nil })
		e.Status = effect.Accepted
		e.Become(e.Manifest.Object)
	}
	e.Action, e.Live, e.Drift, e.Verified = result.Recreate, deletion.Live, e.Drift && deletion.Drift, result.ByServer
	if e.GroupKind == flux.SecretKind {
		e.Secret = result.SecretRecreated
	}
}

// rival returns another owner that declares an effect's object. Of two that were evaluated, only one gets an answer.
func (r *resolver) rival(e *effect.Effect) flux.ID {
	if !e.Declares() || e.Status == effect.Skipped {
		return flux.ID{}
	}
	former := e.FormerOwner()
	for _, other := range r.declared[e.Key] {
		// The newcomer is told, or else the later one.
		if other.Owner != e.Owner && other.Status != effect.Skipped && (former == other.Owner || other.FormerOwner() != e.Owner && e.Owner.Compare(other.Owner) > 0) {
			return other.Owner
		}
	}
	if v := r.byOwner[former]; (v == nil || v.Merge == nil) && r.owners.Exists(former) && r.holds(former, e.ID) {
		return former // It was not rendered, so it goes on as before.
	}
	return flux.ID{}
}

// holds reports whether there is such a live owner, and it has applied an object.
func (r *resolver) holds(owner, id flux.ID) bool {
	return r.live[owner] != nil && r.live[owner].Holds(id)
}
