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

// asFlux runs the dry run with the rights that Flux will have. Where preflux may not impersonate the
// account, or the rights are still to come, it asks as itself and works them out from the roles.
func (o *object) asFlux(ctx context.Context) (dryrun.Result, error) {
	identity := o.applier.Verdict.Identity
	if identity.IsPreflux() {
		return o.asPreflux(ctx)
	}
	impersonates, err := identity.CanImpersonate(ctx)
	if err != nil {
		return dryrun.Result{}, err
	}
	var answer dryrun.Result
	var arriving bool
	if impersonates {
		if answer, err = o.as(ctx, identity.Client()); err != nil || answer.BySchema && o.target.NewNamespace {
			return o.unlessDenied(ctx, answer, err) // preflux has asked in another namespace, as itself.
		}
		if answer, arriving, err = o.withRights(ctx, answer); !arriving {
			return answer, err
		}
	}
	answer, err = o.asPreflux(ctx)
	if answer.BySchema = answer.BySchema || arriving; err == nil && !arriving {
		answer, _, err = o.withRights(ctx, answer)
	}
	if err != nil || answer.Refusal != nil || o.Live != nil && len(answer.Fields) == 0 {
		return answer, err
	}
	refusal, err := rights.Escalation(ctx, o.applier.View, identity, o.ID, o.Manifest.Real)
	if refusal != nil {
		answer = dryrun.Result{Refusal: refusal}
	}
	return answer, err
}

func (o *object) as(ctx context.Context, client *cluster.Client) (dryrun.Result, error) {
	if err := o.passSchema(ctx); err != nil {
		return dryrun.Result{}, err
	}
	target := o.target
	target.Client, target.AdmitsUnchanged = client, o.admitsUnchanged
	return o.method.Apply(ctx, target, o.Manifest, o.Live)
}

func (o *object) asPreflux(ctx context.Context) (dryrun.Result, error) {
	answer, err := o.as(ctx, o.applier.Cluster().Client)
	return o.unlessDenied(ctx, answer, err)
}

// unlessDenied returns an answer to preflux's own request, or the schema's if its role does not allow that.
func (o *object) unlessDenied(ctx context.Context, answer dryrun.Result, err error) (dryrun.Result, error) {
	if err == nil && cluster.Denied(answer.Refusal) {
		return o.withoutServer(ctx, o.dryRunDenied(), live.UnlessDenied(answer.Refusal, o.Resource))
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
// It fails on a lasting limit only if it needs roles that preflux cannot read.
func (a *Applier) right(ctx context.Context, e *effect.Effect, verb string) (right, error) {
	identity := a.Verdict.Identity
	if identity.Account.Name == "" {
		return right{today: true}, nil
	}
	today, err := a.shared.roles.May(ctx, identity, verb, e.Resource, e.Namespace, e.Name)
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
	if err != nil {
		a.Note(result.NoteOf(fault.Of(err)), nil)
		return true, nil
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
		detail = redact.Sprintf("%s once this change has taken that right away", detail)
		a.Race(effect.Race{Case: fact.Withdrawn, Fails: true})
		hint = redact.Const("Remove the object first, and take the right away in a later pull request.")
	}
	a.refuse(e, result.Note{Kind: fact.Refused, Detail: detail, Hint: hint}, nil)
}
