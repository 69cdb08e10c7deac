package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/cluster/guard"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// A trial works out what admission says to Flux's request, from what it has said to preflux's.
// The two differ in who sends them, and in the namespace if the real one does not exist yet.
type trial struct {
	*object
	// request is Flux's.
	request policy.Request
	// elsewhere is set if preflux has asked in a namespace that stands in.
	elsewhere bool
}

// A ruling is what Flux's request meets. Its zero value admits it.
type ruling struct {
	refusal error
	// doubt, unless it is zero, says why preflux cannot tell.
	doubt result.Note
}

func doubting(detail, hint redact.Text) ruling {
	return ruling{doubt: result.Note{Kind: fact.NotVerified, Detail: detail, Hint: hint}}
}

// trialOf returns the trial of a request that turns before, which may be nil, into after.
func (o *object) trialOf(before, after *unstructured.Unstructured) trial {
	// The cluster's present policies may see whatever the server would show them.
	admit := func(context.Context, policy.Binding, []flux.ID) error { return nil }
	return trial{object: o, request: policy.Request{Resource: o.Resource, Object: after, Old: before, User: o.applier.sender(), Admit: admit}}
}

// sender returns the user who sends the owner's requests.
func (a *Applier) sender() string {
	name := flux.KindOf(a.Owner().GroupKind).Controller
	controller := a.View.Env.Flux.Controllers[name]
	own := rbac.Account{Namespace: cmp.Or(controller.Namespace, flux.SystemNamespace), Name: cmp.Or(controller.Account, name)}
	return cmp.Or(a.Verdict.Identity.Account, own).User()
}

// underAdmission turns the answer to preflux's apply into the one that today's admission gives Flux.
func (o *object) underAdmission(ctx context.Context, answer dryrun.Result) (dryrun.Result, error) {
	unchanged := o.Live != nil && len(answer.Fields) == 0 && !answer.Recreated
	if answer.Refusal == nil && (answer.After == nil || unchanged) {
		return answer, nil
	}
	// Force takes a policy's refusal for an immutable field, and then that one is to be judged.
	refusal, recreated := answer.Refusal, answer.Recreated
	if answer.Forced != nil && admission.Read(answer.Forced, "").Cause == admission.Policy {
		refusal, recreated = answer.Forced, false
	}
	if recreated && !o.target.Deleted {
		if deletion, err := o.tryDeletion(ctx); err != nil || deletion.refusal != nil {
			return dryrun.Result{Refusal: deletion.refusal}, err
		} else if deletion.doubt.Kind != fact.None {
			o.noteDoubt(ctx, deletion.doubt)
		}
	}
	desired := cmp.Or(answer.After, o.Manifest.Real)
	t := o.trialOf(o.Live, desired)
	if t.elsewhere = answer.Elsewhere; recreated {
		t.request.Old = nil
	}
	ruled, err := t.rule(ctx, refusal)
	switch {
	case err != nil, ruled.refusal == nil && refusal == nil, ruled.refusal != nil && refusal != nil && answer.Refusal == nil:
		return answer, err
	case ruled.refusal != nil:
		return dryrun.Result{Refusal: ruled.refusal, Forced: answer.Forced, Recreated: answer.Recreated, BySchema: answer.BySchema, Stripped: answer.Stripped}, nil
	}
	unasked := *o
	unasked.target.Deleted = recreated
	admitted, err := unasked.withoutServer(ctx, ruled.doubt, fault.Unverifiedf("the cluster refuses preflux's dry run, and may accept Flux's request"))
	if recreated {
		admitted.Forced = answer.Forced
	}
	return admitted, err
}

// noteDoubt records a limit that leaves the object's effect as it is.
func (o *object) noteDoubt(ctx context.Context, doubt result.Note) {
	doubt.Items, doubt.Place = redact.Objects(o.ID), o.applier.Verdict.Merge.Place(o.Manifest, "")
	if doubt.OnBase = o.Drift; o.Manifest != nil {
		doubt.OnBase = !o.altered(ctx)
	}
	o.applier.Note(doubt, nil)
}

// rule judges Flux's request, given the refusal of preflux's, which may be nil. It fails only on a temporary error.
func (t trial) rule(ctx context.Context, refusal error) (ruling, error) {
	if refusal == nil {
		// What preflux cannot evaluate, the server has at least admitted.
		denial, err := t.denial(ctx, t.mayDiffer)
		return ruling{refusal: denial}, fault.IfTemporary(err)
	}
	switch read := admission.Read(refusal, t.Namespace); {
	case read.Temporary, cluster.Denied(refusal):
	case read.Cause == admission.Policy:
		return t.rulePolicy(ctx, refusal, read.By)
	case cluster.WantsNoDryRun(refusal) && (t.request.Deletes || t.Owner.GroupKind == flux.HelmReleaseKind):
		return doubting(redact.Const("an admission webhook does not take dry runs, and Flux sends this request without one"),
			redact.Const("Have the webhook answer dry runs, and declare sideEffects: NoneOnDryRun for it.")), nil
	case t.elsewhere && (read.Cause == admission.Webhook || read.Cause == admission.Invalid && apierrors.IsForbidden(refusal)):
		return t.unsureOfNamespace(ctx, refusal), nil
	}
	return ruling{refusal: refusal}, nil
}

// mayDiffer reports whether a binding may answer Flux otherwise than it has answered preflux.
// On another cluster, preflux has Flux's own login, and does not know whose that is.
func (t trial) mayDiffer(b policy.Binding) bool {
	if b.AsksWho() {
		return t.Host == ""
	}
	return t.elsewhere
}

// rulePolicy judges Flux's request where a policy has refused preflux's.
func (t trial) rulePolicy(ctx context.Context, refusal error, by flux.ID) (ruling, error) {
	isIt := func(b policy.Binding) bool { return b.Policy() == by && t.mayDiffer(b) }
	bindings, err := t.applier.bindings(ctx)
	if fault.Is(err, fault.Temporary) {
		return ruling{}, err
	}
	impersonates, err := t.applier.impersonates(ctx)
	if err != nil || !t.elsewhere && (impersonates || !slices.ContainsFunc(bindings, isIt)) {
		return ruling{refusal: refusal}, err
	}
	switch denial, err := t.denial(ctx, isIt); {
	case denial != nil:
		return ruling{refusal: refusal}, nil
	case fault.Is(err, fault.Temporary):
		return ruling{}, err
	}
	// The server has stopped at that policy, so all others are still to be asked.
	denial, err := t.denial(ctx, func(b policy.Binding) bool { return t.Host == "" || !b.AsksWho() })
	if denial != nil || fault.Is(err, fault.Temporary) {
		return ruling{refusal: denial}, fault.IfTemporary(err)
	}
	if err == nil && t.explains(ctx, isIt) {
		if unasked, err := t.meetsMore(ctx); !unasked || err != nil {
			return ruling{}, err
		}
	}
	if t.elsewhere && !slices.ContainsFunc(bindings, func(b policy.Binding) bool { return isIt(b) && b.AsksWho() }) {
		return t.unsureOfNamespace(ctx, refusal), nil
	}
	return doubting(redact.Sprintf("%s asks who writes, and refuses preflux. It may admit Flux", redact.Object(by)), redact.Const(policy.Exemption)), nil
}

// explains reports whether preflux's own evaluation of a policy is sure to admit
// Flux's request, and comes to the server's refusal for the request that was sent.
func (t trial) explains(ctx context.Context, isIt func(policy.Binding) bool) bool {
	t.request.Exact = true
	if denial, err := t.denial(ctx, isIt); denial != nil || err != nil {
		return false
	}
	sent := t
	user, err := t.applier.Cluster().Client.Identity(ctx)
	if sent.request.User, sent.request.Exact = user, false; t.elsewhere {
		sent.request.Object = t.request.Object.DeepCopy()
		sent.request.Object.SetNamespace(dryrun.StandInNamespace)
	}
	denial, _ := sent.denial(ctx, isIt) // An error gives no denial.
	return err == nil && denial != nil
}

// meetsMore reports whether a request that the policies admit still has to pass a webhook, which only the server can ask.
func (t trial) meetsMore(ctx context.Context) (bool, error) {
	for _, kind := range admission.WebhookKinds {
		configurations, err := t.applier.Cluster().List(ctx, kind, "")
		if err != nil || admission.MayCall(configurations, t.request.Attributes()) {
			return true, fault.IfTemporary(err)
		}
	}
	return false, nil
}

func (t trial) unsureOfNamespace(ctx context.Context, refusal error) ruling {
	return doubting(
		redact.Sprintf("its namespace does not exist yet, and it is refused in the namespace default, which may be the cause: %s", t.redactRefusal(ctx, refusal)),
		redact.Const("If the refusal is about the object, correct that. To be sure, merge the Namespace first, and check again."))
}

// denial returns the refusal of the first of the picked bindings that denies the request, or else why one cannot be evaluated.
func (t trial) denial(ctx context.Context, picked func(policy.Binding) bool) (refusal, limit error) {
	bindings, limit := t.applier.bindings(ctx)
	for _, b := range bindings {
		if !picked(b) {
			continue
		}
		denied, err := b.Reading(arrivingNamespaces{t.applier.Cluster(), t.object}).Judge(ctx, t.request)
		if fault.Is(err, fault.Temporary) {
			return nil, err
		}
		if limit = cmp.Or(limit, err); denied != nil {
			reason := fmt.Errorf("ValidatingAdmissionPolicy '%s' with binding '%s' denied request: %s", denied.By.Name, b.ID().Name, denied.Message)
			return apierrors.NewForbidden(schema.GroupResource{Group: t.Group, Resource: t.Resource.Name}, t.Name, reason), nil
		}
	}
	return nil, limit
}

// bindings returns the policies that are in force today, but for preflux's own write guard.
func (a *Applier) bindings(ctx context.Context) ([]policy.Binding, error) {
	return a.shared.bindings.Do(ctx, a.Cluster().Host, func() ([]policy.Binding, error) {
		bindings, err := policy.Load(ctx, a.Cluster())
		return slices.DeleteFunc(bindings, func(b policy.Binding) bool { return strings.HasPrefix(b.Policy().Name, guard.Prefix) }), err
	})
}

// impersonates reports whether preflux sends its dry runs as the user that Flux is.
func (a *Applier) impersonates(ctx context.Context) (bool, error) {
	if a.Verdict.Identity.IsPreflux() {
		return false, nil
	}
	return a.Verdict.Identity.CanImpersonate(ctx)
}

// arrivingNamespaces shows today's cluster, with the namespace that is created for an object.
type arrivingNamespaces struct {
	*live.Cluster
	of *object
}

func (r arrivingNamespaces) Get(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	if r.of.target.NewNamespace && id == flux.NewID(flux.NamespaceKind, "", r.of.Namespace) {
		if arrival, _ := r.of.applier.Arriving(effect.On(effect.Key{Host: r.Host, ID: id})); arrival != nil {
			return arrival.After.Real, nil
		}
	}
	return r.Cluster.Get(ctx, id)
}
