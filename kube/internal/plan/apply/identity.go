package apply

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/rights"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// asFlux runs the dry run with the rights that Flux will have: under its identity or, where that cannot be, under preflux's own.
func (o *object) asFlux(ctx context.Context) (dryrun.Result, error) {
	a, identity, target := o.applier, o.applier.Verdict.Identity, o.target
	as := func(client *cluster.Client) (dryrun.Result, error) {
		target.Client = client
		return o.method.Apply(ctx, target, o.Manifest, o.Live)
	}
	answer, err := as(identity.Client())
	asPreflux := identity.IsPreflux() || answer.BySchema && target.NewNamespace
	switch {
	case err != nil || asPreflux:
	case o.Host == "" && cluster.CannotImpersonate(answer.Refusal):
		a.noteRightsUnchecked(o.Effect)
		asPreflux = true
		answer, err = as(identity.Cluster.Client)
	default:
		var change rights.Change
		change, err = a.compareRights(ctx, o.Effect, "patch")
		if change.Loses && answer.Refusal == nil {
			answer = dryrun.Result{Refusal: apierrors.NewForbidden(schema.GroupResource{Group: o.Group, Resource: o.Resource.Name}, o.Name,
				fmt.Errorf("user %q cannot patch resource %q once this change has taken that right away", identity.Account.User(), o.Resource.Name))}
		}
		if change.Gains && cluster.Denied(answer.Refusal) {
			asPreflux = true
			answer, err = as(identity.Cluster.Client)
			answer.BySchema = true
		}
	}
	if err == nil && asPreflux && cluster.Denied(answer.Refusal) {
		err = live.UnlessDenied(answer.Refusal, o.Resource)
	}
	return answer, err
}

// mayDelete reports whether the owner's account may delete an effect's object. If not, the owner fails on it.
func (a *Applier) mayDelete(ctx context.Context, e *effect.Effect) (bool, error) {
	identity := a.Verdict.Identity
	if identity.Account.Name == "" {
		return true, nil
	}
	allowed, err := identity.Client().May(ctx, "delete", e.Resource, e.Namespace, e.Name)
	if cluster.Refusal(err) {
		a.noteRightsUnchecked(e)
		return true, nil
	}
	if err != nil {
		return false, err
	}
	change, err := a.compareRights(ctx, e, "delete")
	if fault.Is(err, fault.Temporary) {
		return false, err
	}
	// An owner that is removed along with its rights races them.
	if allowed && (!change.Loses || !a.View.Overlay.Exists(a.Owner())) || change.Gains {
		return true, nil
	}
	a.refuse(e, result.Note{
		Kind:   result.Refused,
		Detail: redact.Sprintf("its service account may not delete %s", redact.Reference(e.Resource.Name)),
		Hint:   redact.Const("Give the account that right, or keep the object."),
	}, nil)
	return false, nil
}

func (a *Applier) compareRights(ctx context.Context, e *effect.Effect, verb string) (rights.Change, error) {
	return rights.Compare(ctx, a.View, a.Verdict.Identity, e.Namespace, rbac.Request{Verb: verb, Group: e.Group, Resource: e.Resource.Name, Name: e.Name})
}

func (a *Applier) noteRightsUnchecked(e *effect.Effect) {
	note := result.NoteOf(live.CannotImpersonate("the rights were not checked, since Flux applies"))
	note.Items = redact.Objects(e.ID)
	a.Note(note, nil)
}
