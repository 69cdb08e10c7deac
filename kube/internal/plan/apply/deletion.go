package apply

import (
	"context"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// admitsDeletion reports whether admission may let an effect delete its object. If not, the owner fails on it.
// stale lists all that the owner puts up for deletion at this step.
func (a *Applier) admitsDeletion(ctx context.Context, e *effect.Effect, stale []flux.Entry) (bool, error) {
	o := &object{Effect: e, applier: a}
	ruled, err := o.tryDeletion(ctx)
	if ruled.refusal != nil {
		if changed := o.changedAdmission(ruled.refusal, stale); changed != (flux.ID{}) {
			ruled = doubting(redact.Sprintf("the cluster refuses its deletion today, and may accept that once %s has changed", redact.Object(changed)),
				redact.Const("Merge that change first, and check this one again."))
		}
	}
	switch {
	case ruled.refusal != nil:
		note := result.Note{Kind: fact.DeletionRefused, Cause: cluster.CauseOf(ruled.refusal), Detail: o.redactRefusal(ctx, ruled.refusal)}
		a.refuse(e, note, ruled.refusal)
	case ruled.doubt.Kind != fact.None:
		o.noteDoubt(ctx, ruled.doubt)
	}
	return err == nil && ruled.refusal == nil, err
}

// tryDeletion dry-runs the deletion of the live object. Whether the owner has the right to it is judged elsewhere.
func (o *object) tryDeletion(ctx context.Context) (ruling, error) {
	a := o.applier
	if o.Group == admissionv1.GroupName && strings.Contains(o.Kind, "AdmissionPolicy") {
		return ruling{}, nil // No policy or webhook is asked about a policy.
	}
	client := a.Cluster().Client
	impersonates, err := a.impersonates(ctx)
	if err != nil {
		return ruling{}, err
	}
	if impersonates {
		client = a.Verdict.Identity.Client()
	}
	t := o.trialOf(nil, o.Live)
	t.request.Deletes = true
	warnings, err := client.DryRunDelete(ctx, o.Resource, o.Namespace, o.Name)
	switch {
	case apierrors.IsNotFound(err), apierrors.IsConflict(err): // It is gone, or on its way.
		return ruling{}, nil
	case cluster.Denied(err):
		return t.ruleUnasked(ctx)
	case err != nil && !cluster.Refusal(err):
		return ruling{}, err
	case o.Manifest == nil && !o.Drift:
		o.notePolicyWarnings(ctx, warnings)
	}
	return t.rule(ctx, err)
}

// ruleUnasked judges a deletion that preflux may not dry-run.
func (t trial) ruleUnasked(ctx context.Context) (ruling, error) {
	denial, limit := t.denial(ctx, func(b policy.Binding) bool { return t.Host == "" || !b.AsksWho() })
	if denial != nil || fault.Is(limit, fault.Temporary) {
		return ruling{refusal: denial}, fault.IfTemporary(limit)
	}
	unasked, err := t.meetsMore(ctx)
	if limit == nil && !unasked {
		return ruling{}, err
	}
	return doubting(redact.Const("preflux may not dry-run its deletion, which a policy or a webhook may refuse"), redact.Const(live.WidenRole)), err
}

// changedAdmission returns the policy, binding or webhook configuration that has refused a deletion,
// if the change alters it and does not wait for the deletion. Otherwise it returns the zero ID.
func (o *object) changedAdmission(refusal error, stale []flux.Entry) flux.ID {
	read := admission.Read(refusal, o.Namespace)
	refuses := func(id flux.ID) bool {
		if read.Cause == admission.Webhook {
			return slices.Contains(admission.WebhookKinds, id.GroupKind)
		}
		return read.Cause == admission.Policy &&
			(id == read.By || id.GroupKind == admission.BindingKind && strings.Contains(read.Message, "with binding '"+id.Name+"'"))
	}
	for _, entry := range stale {
		if entry.ID != o.ID && refuses(entry.ID) {
			return entry.ID
		}
	}
	s := &sight{object: o}
	for _, kind := range append(slices.Clone(admission.WebhookKinds), admission.PolicyKind, admission.BindingKind) {
		for _, e := range s.earlier(kind) {
			if e.Action != result.Create && refuses(e.ID) {
				s.restOn(e)
				return e.ID
			}
		}
	}
	return flux.ID{}
}
