package kube

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
)

// A dispute is between two owners about some objects.
type dispute struct {
	kind         FactKind
	owner, other flux.ID
	subject      string
	old          bool
}

// resolveMoves settles the objects that one owner deletes and another declares, and finds those that two declare.
func (c *conclusion) resolveMoves(ctx context.Context) {
	disputes := map[dispute][]*effect{}
	for _, v := range c.all {
		v.effects = slices.DeleteFunc(v.effects, func(deletion *effect) bool {
			heirs := c.world.declared[deletion.key]
			if deletion.action != Delete || deletion.manifest != nil || len(heirs) == 0 {
				return false
			}
			heir := heirs[0]
			heir.former = deletion.base
			risk := c.moveRisk(deletion, heir)
			if risk != "" {
				d := dispute{kind: MoveDeletes, owner: heir.owner, other: deletion.owner, subject: risk}
				disputes[d] = append(disputes[d], heir)
			}
			if risk == "certain" && c.owners[deletion.ID] != nil && deletion.host == "" && !c.held(deletion) {
				c.torn = append(c.torn, deletion)
			}
			if c.held(heir) || heir.refused || heir.unattended {
				return c.held(deletion) // Otherwise it goes, and does not come back.
			}
			if risk == "certain" && !c.held(deletion) {
				heir.recreate(deletion)
			}
			return true
		})
	}
	for _, v := range c.all {
		for _, e := range v.effects {
			if other := c.rival(e); other != (flux.ID{}) {
				live := c.owners[e.owner]
				d := dispute{kind: DeclaredTwice, owner: e.owner, other: other}
				d.old = c.isOld(live != nil && live.Holds(e.ID) && c.owners[other] != nil && c.owners[other].Holds(e.ID))
				disputes[d] = append(disputes[d], e)
			}
		}
	}
	for d, effects := range disputes {
		fact := Fact{Kind: d.kind, Other: c.ownerName(ctx, d.other), Subject: d.subject, Items: c.names.list(effects), Old: d.old}
		c.note(c.verdicts[d.owner], fact, effects[0])
	}
}

// cascadeMoves adds what the finalizer of a moving owner deletes, before the owner is made again.
func (c *conclusion) cascadeMoves(ctx context.Context) error {
	for _, move := range c.torn {
		mover, heir := c.verdicts[move.owner], c.world.declared[move.key][0]
		seen := map[key]bool{move.key: true}
		for queue := []*effect{move}; len(queue) > 0; queue = queue[1:] {
			alone := &world{live: c.owners, changes: map[key][]*effect{queue[0].key: {queue[0]}}}
			removed, err := c.evaluateSide(ctx, alone, queue[0].ID, false)
			if err != nil {
				return err
			}
			for _, deletion := range removed.effects {
				if deletion.IsOwner() && deletion.host == "" && c.owners[deletion.ID] != nil && !seen[deletion.key] {
					seen[deletion.key], queue = true, append(queue, deletion)
				}
				comesBack := heir.action == Recreate && !c.held(heir)
				switch declarers := c.world.declared[deletion.key]; {
				case comesBack && len(declarers) > 0:
					declarers[0].recreate(deletion)
				case comesBack && c.verdicts[deletion.owner] == nil:
					deletion.recreate(deletion)
					fallthrough
				case !comesBack:
					mover.effects = append(mover.effects, deletion)
				}
			}
		}
	}
	return nil
}

// moveRisk says whether an object that moves is deleted on the way: "certain", "race" or "" for no.
func (c *conclusion) moveRisk(deletion, heir *effect) string {
	from, to := deletion.owner, heir.owner
	switch {
	case from.GroupKind == flux.HelmReleaseKind || to.GroupKind == flux.HelmReleaseKind || heir.skipped || c.held(heir) || heir.refused:
		return "certain" // Helm deletes without asking whose it is, and leaves a Kustomization's labels on.
	case c.world.order.Waits(to, from):
		return "certain"
	case c.world.order.Waits(from, to) && c.world.owner(from).Source == c.world.owner(to).Source:
		return ""
	default:
		return "race"
	}
}

// recreate makes of an effect one that follows the deletion of its object.
func (e *effect) recreate(deletion *effect) {
	if e.skipped {
		e.fields = slices.DeleteFunc(dryrun.Fields(deletion.deleted, e.manifest.Real), func(field diff.Field) bool { return field.After == nil })
	}
	e.action, e.deleted, e.drift, e.verified = Recreate, deletion.deleted, e.drift && deletion.drift, byServer
	if e.GroupKind == flux.SecretKind {
		e.secret = secretRecreated
	}
}

// rival returns another owner that declares an effect's object. Of two that were evaluated, only one gets an answer.
func (c *conclusion) rival(e *effect) flux.ID {
	if !e.declares() || e.skipped {
		return flux.ID{}
	}
	for _, other := range c.world.declared[e.key] {
		// The newcomer is told, or else the later one.
		if other.owner != e.owner && !other.skipped && (e.formerOwner == other.owner || other.formerOwner != e.owner && e.owner.Compare(other.owner) > 0) {
			return other.owner
		}
	}
	if former := c.owners[e.formerOwner]; former != nil && c.world.exists(former.ID) && !c.rendered(former.ID) && former.Holds(e.ID) {
		return former.ID
	}
	return flux.ID{}
}

// rendered reports whether an owner's objects after the merge are known.
func (c *conclusion) rendered(id flux.ID) bool {
	v := c.verdicts[id]
	return v != nil && v.merge != nil
}
