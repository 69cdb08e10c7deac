package apply

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A Pruning says which objects an owner puts up for deletion.
type Pruning struct {
	// Earlier lists what it has applied before. What it still declares stays.
	Earlier []flux.Entry
	// Deletes, if set, reports whether the controller deletes a live object, or spares it.
	Deletes func(*unstructured.Unstructured) bool
	// Removal is the effect that deletes the owner itself, if that is the cause.
	Removal *effect.Effect
}

// Prune returns the deletions of the earlier objects that no committed effect declares. The caller commits them.
func (a *Applier) Prune(ctx context.Context, p Pruning) ([]*effect.Effect, error) {
	a.step.Stage = order.Prune
	declared := make(map[flux.ID]bool, len(a.Verdict.Effects))
	for _, e := range a.Verdict.Effects {
		if e.Incidental {
			continue
		}
		declared[e.ID] = true
		if e.Resource.Name == "" { // Its kind is unknown, and so is its scope.
			declared[flux.NewID(e.GroupKind, "", e.Name)] = true
		}
	}
	stale := slices.DeleteFunc(slices.Clone(p.Earlier), func(entry flux.Entry) bool { return declared[entry.ID] })
	slices.SortFunc(stale, func(a, b flux.Entry) int { return a.Compare(b.ID) })
	p.Earlier = stale
	return inParallel(ctx, stale, func(ctx context.Context, entry flux.Entry) (*effect.Effect, error) { return a.prune(ctx, p, entry) })
}

// prune returns the deletion of a stale object, or nil if it is gone or spared.
func (a *Applier) prune(ctx context.Context, p Pruning, entry flux.Entry) (*effect.Effect, error) {
	c := a.Cluster()
	kind := entry.WithVersion(entry.Version)
	resource, served := c.Catalog.Find(kind)
	if !served {
		resource, served = c.Catalog.Preferred(entry.GroupKind)
	}
	e := &effect.Effect{Key: effect.Key{Host: c.Host, ID: entry.ID}, Owner: a.Owner(), Resource: resource, At: a.step, Verified: result.ByServer}
	if !a.Verdict.Owner.Kind().PrunesUnasked && a.cannotLookUp(ctx, e, kind) || !served {
		return nil, nil
	}
	current, err := c.Client.Get(ctx, resource, entry.Namespace, entry.Name)
	if err = live.UnlessDenied(err, resource); fault.Is(err, fault.Unverified) {
		a.ExplainName(ctx, e)
		a.Report(fault.Of(err), e)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if current == nil || current.GetDeletionTimestamp() != nil || p.Deletes != nil && !p.Deletes(current) {
		return nil, a.checkLookUp(ctx, e)
	}
	if a.ExplainName(ctx, e) {
		return nil, nil
	}
	if allowed, err := a.mayDelete(ctx, e); !allowed {
		return nil, err
	}
	e.Delete(current)
	if e.Drift = e.Base == nil && a.prunesOnBase(ctx); p.Removal != nil {
		e.Drift = p.Removal.Drift
	}
	if admitted, err := a.admitsDeletion(ctx, e, p.Earlier); !admitted {
		return nil, err
	}
	a.noteUnfollowed(e)
	return e, nil
}

// cannotLookUp deals with a stale object that the inventory has at an API version that is gone.
// The controller's own client remembers the version, and takes the object for deleted.
// One that it makes for an account or for another cluster does not, and fails, also if it only loses a race with the CRD's owner.
func (a *Applier) cannotLookUp(ctx context.Context, e *effect.Effect, kind schema.GroupVersionKind) bool {
	remembers := a.Verdict.Identity.IsPreflux()
	gone, racer := a.VersionGone(kind, func(*effect.Effect) bool { return true })
	if !gone || racer != (flux.ID{}) && (remembers || !a.View.Overlay.Exists(a.Owner())) {
		return false
	}
	definition, _ := a.Arriving(effect.DefinitionOf(e.Host, e.GroupKind))
	if remembers && definition != nil && definition.Action == result.Delete {
		return false // It goes with its CRD.
	}
	e.Resource.GroupVersionKind = kind
	hint := redact.Const("Serve that version until Flux has pruned the object, and take it away in a later pull request.")
	if a.ExplainName(ctx, e); remembers {
		a.Note(result.Note{
			Kind: fact.NotVerified, Items: redact.Objects(e.ID), Hint: hint,
			Detail: redact.Const("Flux cannot prune objects at an API version that is gone: it leaves them behind, or fails if its controller has restarted since"),
		}, nil)
		return true
	}
	detail := redact.Const("Flux cannot prune it, since its API version will not be served")
	if racer != (flux.ID{}) {
		a.Race(effect.Race{Case: fact.Withdrawn, Other: racer, Fails: true})
	}
	a.refuse(e, result.Note{Kind: fact.Refused, Detail: detail, Hint: hint}, nil)
	return true
}

// prunesOnBase reports whether the owner would get as far as pruning without the change.
func (a *Applier) prunesOnBase(ctx context.Context) bool {
	base, current := a.base(ctx), a.View.Env.Flux.Owners[a.Owner()]
	return base != nil && !a.SetOff && (a.View.Env.Mode.Audit || !base.Idle && (current == nil || !current.Failing))
}

// ExplainName finds out how to mask the name of a stale object, if the base does
// not declare it by that name. The name may have been made of an earlier secret,
// as its siblings' are of today's. It reports whether the object may well be one
// that is still declared, and whose real name is made up.
func (a *Applier) ExplainName(ctx context.Context, e *effect.Effect) (stays bool) {
	if a.baseOf(ctx, e) != nil {
		return false
	}
	env, base := a.View.Env, a.base(ctx)
	like := func(built *build.Build) *build.Manifest {
		for _, m := range built.All() {
			if env.Ledger.MaskLike(e.ID, m.Object) {
				return m
			}
		}
		return nil
	}
	if m := like(a.Verdict.Merge); m != nil {
		return m.Any()
	}
	if m := like(base); m != nil && m.Undecrypted {
		e.Base = m
	}
	if base == nil && env.MayNameSecrets(a.Owner()) {
		env.Ledger.Distrust(e.ID)
	}
	return false
}
