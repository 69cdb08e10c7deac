// Package policies finds the objects that a ValidatingAdmissionPolicy denies once the change has brought it, or a parameter of it, in.
package policies

import (
	"cmp"
	"context"
	"slices"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/cluster/rbac"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// An arrival is a binding that the change brings in or alters, or whose policy or parameter it does.
type arrival struct {
	policy.Binding
	// cause is the effect on one of them.
	cause *effect.Effect
}

// Check is an [after.Check]. It judges the objects of the owners that the change reaches.
func Check(ctx context.Context, c *after.Cluster) (findings []after.Finding, err error) {
	byHost := map[string][]arrival{}
	for v, e := range c.Effects(isWritten) {
		if _, known := byHost[e.Host]; known && !arrives(e) {
			continue
		}
		if byHost[e.Host], err = arrivalsOn(ctx, c.On(v.Identity.Cluster)); fault.Is(err, fault.Temporary) {
			return findings, err
		} else if err != nil && arrives(e) {
			findings = append(findings, after.Unverified(err, v, e))
		}
	}
	for v, e := range c.Declared() {
		// No policy is asked about another.
		if e.Status != effect.Accepted || e.GroupKind == admission.PolicyKind || e.GroupKind == admission.BindingKind {
			continue
		}
		for _, a := range byHost[e.Host] {
			found, err := a.judge(ctx, c, v, e)
			if fault.Is(err, fault.Unverified) {
				found = []after.Finding{after.Unverified(err, v, e)}
			} else if err != nil {
				return findings, err
			}
			findings = append(findings, found...)
		}
	}
	return findings, nil
}

func isWritten(e *effect.Effect) bool {
	return e.After.Real != nil && !e.Drift && e.Action != result.Adopt
}

func arrives(e *effect.Effect) bool {
	return e != nil && (e.GroupKind == admission.PolicyKind || e.GroupKind == admission.BindingKind) && e.After.Real != nil && !e.Drift && e.Alters(effect.InSpec())
}

func arrivalsOn(ctx context.Context, on after.Reader) (arrivals []arrival, err error) {
	bindings, err := policy.Load(ctx, on)
	for _, b := range bindings {
		causes := []*effect.Effect{on.Changed(b.ID()), on.Changed(b.Policy())}
		if i := slices.IndexFunc(causes, arrives); i >= 0 {
			arrivals = append(arrivals, arrival{b, causes[i]})
			continue
		}
		for _, e := range on.ChangedOf(b.ParamKind()) {
			if !isWritten(e) {
				continue
			}
			if narrowed, takes := b.With(e.After.Real); takes {
				arrivals = append(arrivals, arrival{narrowed, e})
			}
		}
	}
	return arrivals, err
}

// yieldsTo reports whether an object is a parameter too, and is written first, so that the other is the one to be denied.
// Of two that nothing orders, the plan has the earlier name go first.
func (a arrival) yieldsTo(graph *order.Graph, e *effect.Effect) bool {
	return e.GroupKind == a.cause.GroupKind && isWritten(e) &&
		(graph.May(e.At, a.cause.At) || !graph.May(a.cause.At, e.At) && e.Compare(a.cause.ID) <= 0)
}

// judge holds the policy against the apply that follows the merge, if the policy may be in force by
// then, and against a Kustomization's next one. That dry-runs every object, whether or not it changes.
func (a arrival) judge(ctx context.Context, c *after.Cluster, v *effect.Verdict, e *effect.Effect) ([]after.Finding, error) {
	object := cmp.Or(e.After.Real, e.Live)
	if object == nil || a.yieldsTo(c.Overlay.Order(), e) {
		return nil, nil
	}
	controller := rbac.Account{Namespace: flux.SystemNamespace, Name: flux.KindOf(e.Owner.GroupKind).Controller}
	request := policy.Request{
		Resource: e.Resource, Object: object, Old: e.Live, User: cmp.Or(v.Identity.Account, controller).User(), Exact: e.Verified == result.ByServer,
		Admit: c.On(v.Identity.Cluster).Admits(e.ID),
	}
	var refusal *admission.Refusal
	var err error
	if e.After.Real != nil && a.cause.Owner != e.Owner && !c.Overlay.Order().May(e.At, a.cause.At) {
		refusal, err = a.Judge(ctx, request)
	}
	failure := after.FailsAfterwards
	if refusal != nil && c.Overlay.Order().May(a.cause.At, e.At) {
		failure = after.FailsAtEffect
	}
	if request.Old = object; refusal == nil && err == nil && e.Owner.GroupKind == flux.KustomizationKind {
		refusal, err = a.Judge(ctx, request)
	}
	if refusal == nil {
		return nil, err
	}
	note := result.Note{
		Kind:   fact.Refused,
		Detail: redact.Sprintf("%s denies it: %s", redact.Object(refusal.By), redact.Foreign(refusal.Rule)),
		Hint: redact.Const("This change brings that policy in, and Flux cannot apply the object once it is in force. " +
			"Make the object meet the policy, or set the binding's validationActions to Warn until it does."),
	}
	if !arrives(a.cause) {
		note.Hint = redact.Sprintf("The policy judges it by %s, which this change writes too. Change one of the two, so that they fit.", redact.Object(a.cause.ID))
	}
	if c.On(v.Identity.Cluster).Secretive(refusal.By) {
		note.Detail = redact.Sprintf("%s denies it", redact.Object(refusal.By))
	}
	return []after.Finding{{Note: note, Verdict: v, Effect: e, Failure: failure}}, nil
}
