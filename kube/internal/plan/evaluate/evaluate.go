// Package evaluate works out one owner's verdict, whatever its kind.
package evaluate

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/owner"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// An Evaluator serves one cluster's plan. It is safe for concurrent use.
type Evaluator struct {
	Env    *view.Env
	Kinds  owner.Kinds
	Shared *apply.Shared
	// Nesting bounds owners within owners.
	Nesting int

	tooDeep atomic.Bool
	// begun holds the roots whose build has been begun ahead.
	begun sync.Map
}

// TooDeep reports whether some owner was found to nest past the limit.
func (ev *Evaluator) TooDeep() bool { return ev.tooDeep.Load() }

// Owner returns an owner's verdict on the merge. It fails only on a temporary
// error, and the verdict then tells no more than what it has read.
func (ev *Evaluator) Owner(ctx context.Context, o *overlay.Overlay, id flux.ID) (*effect.Verdict, error) {
	ev.prefetch(ctx, o, id)
	merge, err := ev.onSide(ctx, view.New(ev.Env, o, view.Merge, id), nil)
	if err != nil || merge.Outcome != result.Failed {
		return merge, err
	}
	return ev.sortFailures(ctx, o, merge)
}

// Removal returns what a live owner's finalizer does, were its deletion the only change.
func (ev *Evaluator) Removal(ctx context.Context, deletion *effect.Effect) (*effect.Verdict, error) {
	return ev.onSide(ctx, view.New(ev.Env, overlay.Deleting(ev.Env.Flux.Owners, deletion), view.Merge, deletion.ID), nil)
}

// onSide evaluates the reader of a view. ownFailures are those that only preflux meets.
func (ev *Evaluator) onSide(ctx context.Context, v *view.View, ownFailures []effect.Failure) (*effect.Verdict, error) {
	base := &baseBuild{of: v}
	verdict := &effect.Verdict{
		Owner: v.Overlay.Owner(v.Reader), Identity: live.Identity{Cluster: ev.Env.Flux.Local},
		Today: ev.Env.Flux.Owners[v.Reader], Base: base.get,
	}
	a := apply.New(ev.Shared, v, verdict)
	a.OwnFailures, a.BeginBase = ownFailures, base.begin
	err := ev.reconcile(ctx, a)
	if err != nil && !fault.Is(err, fault.Temporary) {
		verdict.Unrendered = verdict.Merge == nil && verdict.Outcome != result.Removed
		if a.Report(fault.Of(err), nil); verdict.Unrendered {
			a.ListUnbuiltSecrets(ctx)
		}
		err = nil
	}
	for _, note := range v.Secrets.Notes() {
		a.Note(note, nil)
	}
	var stale []flux.ID
	verdict.Reads, verdict.Deps, stale = v.Record()
	for _, input := range stale {
		a.Note(result.Note{
			Kind:   fact.NotVerified,
			Detail: redact.Sprintf("this change may have a controller make a new %s, and the present one was used", redact.Object(input)),
		}, nil)
	}
	return verdict, cmp.Or(err, base.failure(), context.Cause(ctx))
}

// holdsBack lists the fields of a spec with which an owner may hold back what Git says.
var holdsBack = []string{"suspend", "prune", "ignore", "driftDetection", "kubeConfig"}

func (ev *Evaluator) reconcile(ctx context.Context, a *apply.Applier) error {
	v, id := a.View, a.Owner()
	own := v.Changed(id)
	if own != nil && own.Action == result.Delete {
		return ev.remove(ctx, a, own)
	}
	a.SetOff = own != nil && !own.Drift && slices.ContainsFunc(own.Fields, func(field diff.Field) bool {
		return field.Path.Under("spec") && len(field.Path) > 1 && slices.Contains(holdsBack, field.Path[1].Key)
	})
	if current := ev.Env.Flux.Owners[id]; own != nil && !own.Drift && current != nil && current.Suspended {
		a.SetOff = true // An annotation may have suspended it.
	}
	if len(v.Overlay.Ancestors(id)) > ev.Nesting {
		ev.tooDeep.Store(true)
		return fault.Failf("owners nest more than %d deep, which is the limit", ev.Nesting).
			Fix("Look for a Kustomization whose path includes itself under ever new names.")
	}
	spec := a.Verdict.Owner
	if v.Side == view.Base && own == nil {
		spec = ev.Env.Flux.Owners[id]
	}
	runs := !spec.Suspended || ev.Env.Mode.Resumed
	if runs && ev.unwatched(v, id) {
		return fault.Unverifiedf("%s runs with --watch-all-namespaces=false, so nothing happens unless another instance watches this namespace", spec.Kind().Controller).
			Fix("Move it to the controller's own namespace.")
	}
	if runs {
		if err := checkKnown(ctx, a); err != nil {
			return err
		}
		return ev.Kinds.Of(id).Reconcile(ctx, a)
	}
	a.Verdict.Outcome = result.Suspended
	a.Note(result.Note{Kind: fact.OwnerSuspended}, nil)
	_, err := v.Spec(ctx, id) // The ledger must learn what is secret in it.
	return err
}

// checkKnown notes a controller whose version preflux does not know, and returns a lasting limit for a field that it does not know.
func checkKnown(ctx context.Context, a *apply.Applier) error {
	id := a.Owner()
	if limit := a.View.Controller(id).CheckVersion(flux.KindOf(id.GroupKind).Controller); limit != nil {
		a.Note(result.NoteOf(limit), nil)
	}
	object, err := a.View.Object(ctx, id)
	if err != nil || object == nil {
		return err
	}
	if err = flux.CheckFields(object); err != nil {
		_, traceErr := a.View.Spec(ctx, id) // The ledger must learn what is secret in it.
		return cmp.Or(traceErr, err)
	}
	return nil
}

// unwatched reports whether an owner is out of its controller's sight, with no sign that another instance serves its namespace.
func (ev *Evaluator) unwatched(v *view.View, id flux.ID) bool {
	if v.Controller(id).Watches(id.Namespace) {
		return false
	}
	if ev.Env.Flux.Controllers[flux.KindOf(id.GroupKind).Controller].Watches(id.Namespace) {
		return true // It is this change that narrows the controller.
	}
	for other, current := range ev.Env.Flux.Owners {
		if other.GroupKind == id.GroupKind && other.Namespace == id.Namespace && len(current.Inventory()) > 0 {
			return false
		}
	}
	return true
}

// remove follows the finalizer of an owner that is deleted. That goes by the live spec.
func (ev *Evaluator) remove(ctx context.Context, a *apply.Applier, removal *effect.Effect) error {
	a.Verdict.Outcome = result.Removed
	id, local := a.Owner(), ev.Env.Flux.Local
	object, err := local.Get(ctx, id)
	if err != nil || object == nil {
		return err
	}
	if _, err := a.View.TraceOrigin(ctx, object); err != nil || a.Verdict.Owner.Suspended {
		return err
	}
	account := cmp.Or(flux.StringAt(object, "spec", "serviceAccountName"), a.View.Controller(id).DefaultAccount)
	if account != "" {
		if found, err := local.Get(ctx, flux.NewID(flux.AccountKind, id.Namespace, account)); found == nil {
			return err // Flux cannot impersonate it, and leaves everything behind.
		}
	}
	pruning, err := ev.Kinds.Of(id).Finalize(ctx, a, object, account)
	if fault.Is(err, fault.Failed) {
		return nil // Without its kubeconfig, Flux leaves everything behind.
	}
	if err != nil {
		return err
	}
	pruning.Removal = removal
	deletions, err := a.Prune(ctx, pruning)
	a.Commit(deletions...)
	return err
}
