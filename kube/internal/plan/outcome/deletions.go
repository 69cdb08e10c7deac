package outcome

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// closeDeletions adds all that goes with the objects that the owners delete, and notes every loss of data.
func (r *resolver) closeDeletions(ctx context.Context) error {
	deleted := map[effect.Key]*effect.Effect{}
	for _, e := range r.Effects((*effect.Effect).Deletes) {
		if deleted[e.Key] == nil || !r.Held(e) {
			deleted[e.Key] = e
		}
	}
	c := &closure{resolver: r, gone: map[types.UID]bool{}}
	for v, first := range r.Effects((*effect.Effect).Changes) {
		losses, err := c.follow(ctx, v, first)
		if err != nil {
			return err
		}
		returns := map[effect.Key]bool{first.Key: first.Action == result.Recreate}
		for _, l := range losses {
			switch known, heir := deleted[l.Key], r.heirOf(l.Key); {
			case known != nil && (!r.Held(known) || r.Held(first)):
				continue
			// A release that is installed anew makes even what it would not restore.
			case returns[l.with.Key] && heir != nil && (r.restores(heir) || l.with.GroupKind == flux.HelmReleaseKind && !r.Held(heir)):
				recreate(heir, l.Effect)
				returns[l.Key] = true
				continue
			// An owner that is not reached applies the same again, and a StatefulSet makes new claims.
			case returns[l.with.Key] && (l.with.IsOwner() && r.byOwner[l.with.ID] == nil || l.with.GroupKind == flux.StatefulSetKind):
				recreate(l.Effect, l.Effect)
				returns[l.Key] = true
			}
			deleted[l.Key], v.Effects = l.Effect, append(v.Effects, l.Effect)
		}
	}
	for key, e := range deleted {
		if v := r.byOwner[key.ID]; v != nil && key.Host == "" && e.Action == result.Delete && !r.Held(e) && r.Overlay.Exists(key.ID) {
			v.Blocked = true // It was planned as one that stays.
		}
	}
	return nil
}

// A closure finds what goes with deletions: the contents of a Namespace or a CRD, what a finalizer prunes, and the claims that lose their owner.
type closure struct {
	*resolver
	// racer is set if the deletions happen only if that owner wins a race.
	racer redact.Text
	// gone holds the objects that go.
	gone map[types.UID]bool
}

// A loss is the deletion of an object that goes with another.
type loss struct {
	*effect.Effect
	with *effect.Effect
	on   *live.Cluster
}

// follow returns what goes with one of a verdict's effects, at any depth and at the same step. Each loss comes after the one that causes it.
func (c *closure) follow(ctx context.Context, v *effect.Verdict, first *effect.Effect) ([]loss, error) {
	if first.Live == nil || !first.Deletes() && first.GroupKind != flux.StatefulSetKind {
		return nil, nil
	}
	all, seen := []loss{{first, nil, v.Identity.Cluster}}, map[effect.Key]bool{first.Key: true}
	for i := 0; i < len(all); i++ {
		l := all[i]
		c.gone[l.Live.GetUID()] = l.Deletes()
		contents, err := contentsOf(ctx, v, l)
		if err != nil {
			return nil, err
		}
		c.noteLoss(ctx, v, l, contents)
		pruned, err := c.finalize(ctx, l)
		if err != nil {
			return nil, err
		}
		claims, err := c.claimsOf(ctx, v, l)
		if err != nil {
			return nil, err
		}
		for _, next := range slices.Concat(contents, pruned, claims) {
			if !seen[next.Key] {
				next.At, next.Drift = first.At, first.Drift
				seen[next.Key], all = true, append(all, next)
			}
		}
	}
	return all[1:], nil
}

// along returns the loss of an object that goes with l's.
func (l loss) along(object *unstructured.Unstructured) loss {
	id := flux.IDOf(object)
	resource, _ := l.on.Catalog.Preferred(id.GroupKind)
	e := &effect.Effect{Key: effect.Key{Host: l.Host, ID: id}, Owner: l.Owner, Resource: resource, Verified: result.ByServer}
	e.Delete(object)
	return loss{e, l.Effect, l.on}
}

// finalize returns what a live owner's finalizer prunes, unless the owner's verdict tells that.
func (c *closure) finalize(ctx context.Context, l loss) (pruned []loss, _ error) {
	if l.Host != "" || c.live[l.ID] == nil {
		return nil, nil
	}
	if v := c.byOwner[l.ID]; v != nil && v.Merge == nil && !c.Overlay.Exists(l.ID) {
		return nil, nil
	}
	deletion := *l.Effect
	deletion.Action = result.Delete
	removed, err := c.in.Removal(ctx, &deletion)
	if err != nil {
		return nil, err
	}
	for _, e := range removed.Effects {
		pruned = append(pruned, loss{e, l.Effect, removed.Identity.Cluster})
	}
	return pruned, nil
}

// noteLoss records a deletion of data, unless the note on the object's Namespace or CRD names it.
func (c *closure) noteLoss(ctx context.Context, v *effect.Verdict, l loss, contents []loss) {
	if !flux.HoldsData(l.GroupKind) || c.lost[l.Key] || l.with != nil && flux.HoldsData(l.with.GroupKind) {
		return
	}
	c.lost[l.Key] = true
	note := result.Note{Kind: fact.DataDeleted, Case: c.fateOfData(ctx, l), Other: c.racer, OnBase: l.Drift}
	note.Items = redact.Each(contents, func(l loss) redact.Text { return redact.LiveObject(l.Live) })
	if l.with != nil && !l.with.IsOwner() {
		note.Subject = redact.LiveObject(l.with.Live)
	}
	// Only the marker of the owner that deletes the object can keep it, and that may be a former owner or a child.
	note = v.Complete(note, l.Effect)
	note.Owner = redact.Object(cmp.Or(l.DeletedBy, l.Owner))
	v.Notes = append(v.Notes, effect.Note{Note: note})
}

// fateOfData reads the reclaim policy of a volume, or of a claim's. It has no answer if the change edits the volume too.
func (c *closure) fateOfData(ctx context.Context, l loss) (unknown fact.Case) {
	volume := l.Live
	if name := flux.StringAt(l.Live, "spec", "volumeName"); l.GroupKind == flux.ClaimKind && name != "" {
		id := flux.NewID(flux.VolumeKind, "", name)
		volume, _ = l.on.Get(ctx, id) // The finding stands without it.
		if slices.ContainsFunc(c.Overlay.Changes(effect.On(effect.Key{Host: l.Host, ID: id})), func(e *effect.Effect) bool { return e.Action != result.Delete }) {
			return unknown
		}
	}
	if volume == nil || flux.IDOf(volume).GroupKind != flux.VolumeKind {
		return unknown
	}
	if flux.StringAt(volume, "spec", "persistentVolumeReclaimPolicy") == "Retain" {
		return fact.Retained
	}
	return fact.Reclaimed
}
