package apply

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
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
		var arriving bool
		if answer, arriving, err = o.withRights(ctx, answer); arriving {
			asPreflux = true
			answer, err = as(identity.Cluster.Client)
			answer.BySchema = true
		}
	}
	if err == nil && asPreflux && cluster.Denied(answer.Refusal) {
		return o.withoutServer(ctx, answer.Refusal)
	}
	return answer, err
}

// withRights turns an answer into a refusal if the account will lack a right that the controller needs.
// It reports true if the answer is a denial, and the change gives the account what it lacked.
func (o *object) withRights(ctx context.Context, answer dryrun.Result) (_ dryrun.Result, arriving bool, _ error) {
	denied := cluster.Denied(answer.Refusal)
	for _, verb := range answer.Verbs {
		has, err := o.applier.right(ctx, o.Effect, verb)
		switch {
		case err != nil:
			return answer, false, err
		case has.afterwards(), o.target.NewKind && !has.Loses: // A new kind often brings roles that are aggregated into the account's.
			arriving = arriving || denied && has.Gains
		case answer.Refusal != nil && (verb != "delete" || !answer.Recreated):
			return answer, false, nil
		default:
			refusal := o.applier.denial(o.Effect, verb, has)
			return dryrun.Result{Refusal: refusal, Recreated: answer.Recreated && verb == "create"}, false, nil
		}
	}
	return answer, arriving, nil
}

// A right is what the server says of a request today, and what the change does to that.
type right struct {
	today bool
	rights.Change
}

func (r right) afterwards() bool { return r.today && !r.Loses || r.Gains }

// right looks up whether the owner's account may use a verb on an effect's object.
// It fails on a lasting limit only if the change edits roles that preflux cannot read.
func (a *Applier) right(ctx context.Context, e *effect.Effect, verb string) (right, error) {
	identity := a.Verdict.Identity
	if identity.Account.Name == "" {
		return right{today: true}, nil
	}
	today, err := identity.May(ctx, verb, e.Resource, e.Namespace, e.Name)
	if cluster.Refusal(err) {
		a.noteRightsUnchecked(e)
		return right{today: true}, nil
	}
	if err != nil {
		return right{}, err
	}
	change, err := rights.Compare(ctx, a.View, identity, e.Namespace, rbac.Request{Verb: verb, Group: e.Group, Resource: e.Resource.Name, Name: e.Name})
	return right{today, change}, err
}

// denial words the lack of a right as the server does.
func (a *Applier) denial(e *effect.Effect, verb string, lacking right) error {
	reason := fmt.Sprintf("User %q cannot %s resource %q", a.Verdict.Identity.Account.User(), verb, e.Resource.Name)
	if lacking.today {
		reason += " once this change has taken that right away"
	}
	return apierrors.NewForbidden(schema.GroupResource{Group: e.Group, Resource: e.Resource.Name}, e.Name, errors.New(reason))
}

// May reports whether the owner's account will have the right to use a verb on an effect's object.
// It fails only on a temporary error.
func (a *Applier) May(ctx context.Context, e *effect.Effect, verb string) (bool, error) {
	has, err := a.right(ctx, e, verb)
	if fault.Is(err, fault.Temporary) {
		return false, err
	}
	// An owner that is removed along with its rights races them.
	return has.afterwards() || has.today && !a.View.Overlay.Exists(a.Owner()), nil
}

// mayDelete reports whether the owner's account may delete an effect's object. If not, the owner fails on it.
func (a *Applier) mayDelete(ctx context.Context, e *effect.Effect) (bool, error) {
	for _, verb := range []string{"delete", "get"} { // The controllers read an object before they delete it.
		allowed, err := a.May(ctx, e, verb)
		if !allowed && err == nil {
			a.refusePruning(ctx, e, verb, redact.Const("Give the account that right, or keep the object."))
		}
		if !allowed {
			return false, err
		}
	}
	return true, nil
}

// checkLookUp fails the owner if its account may not read a stale object that it would not delete. Helm passes over such an object.
func (a *Applier) checkLookUp(ctx context.Context, e *effect.Effect) error {
	if a.Verdict.Owner.Kind().PrunesUnasked {
		return nil
	}
	allowed, err := a.May(ctx, e, "get")
	if !allowed && err == nil && !a.ExplainName(ctx, e) {
		a.refusePruning(ctx, e, "get", redact.Const("Flux reads each object that it stops applying, even one that is gone or that it keeps. Give the account that right until Flux has done so."))
	}
	return err
}

// refusePruning fails the owner for want of a right. If it is the change that takes the right away, the owner races that.
func (a *Applier) refusePruning(ctx context.Context, e *effect.Effect, verb string, hint redact.Text) {
	detail := redact.Sprintf("its service account may not %s %s", redact.Foreign(verb), redact.Reference(e.Resource.Name))
	if has, _ := a.right(ctx, e, verb); has.today { // The caller has met any error.
		detail = redact.Sprintf("%s once this change has taken that right away, which may be before Flux prunes the object", detail)
		hint = redact.Const("Remove the object first, and take the right away in a later pull request.")
	}
	a.refuse(e, result.Note{Kind: fact.Refused, Detail: detail, Hint: hint}, nil)
}

func (a *Applier) noteRightsUnchecked(e *effect.Effect) {
	note := result.NoteOf(live.CannotImpersonate("the rights were not checked, since Flux applies"))
	note.Items = redact.Objects(e.ID)
	a.Note(note, nil)
}
