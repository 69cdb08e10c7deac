package pods

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// report returns what there is to say of a trial, given the same without the change.
func (s *site) report(ctx context.Context, n *namespace, t, was *trial) ([]after.Finding, error) {
	stuck := t.edited() && t.rollout.NeedsPods()
	switch {
	case t.refusal == nil && t.limit == nil, !t.edited() && len(s.tighteningIn(n.name)) == 0, t.refusal != nil && !stuck && was.refusal != nil:
		return nil, nil
	case t.refusal == nil:
		limit, blamed := t.limit, s.blame(t)
		if !t.edited() {
			limit = fmt.Errorf("whether the workloads under it can still make Pods is not known, since %w", limit)
		}
		return []after.Finding{after.Unverified(limit, blamed.verdict, blamed.Effect)}, nil
	}

	note := result.Note{Kind: fact.PodsIrreplaceable, Cause: t.refusal.Reason(), Temporary: stuck && t.refusal.Temporary}
	if stuck {
		note.Kind, note.Case = fact.PodRefused, t.consequence()
		note.OnBase = !note.Temporary && was.refusal != nil && was.rollout.NeedsPods() && was.refusal.Cause == t.refusal.Cause && was.refusal.By == t.refusal.By
	}
	var base *build.Manifest
	if t.edited() {
		var err error
		if base, err = t.verdict.BaseOf(ctx, t.Effect); err != nil {
			return nil, err
		}
	}
	note.Other, note.Detail = n.refuser(ctx, t, base), s.reason(ctx, n, t, base)
	if t.refusal.Cause == admission.Missing && t.runsBefore(n.Changed(t.refusal.By)) {
		note.Hint = redact.Const("The release creates it only after this hook has run. Make it a hook too, with a lower helm.sh/hook-weight, or create it ahead of the release.")
	}

	blamed := s.blame(t)
	if blamed.Effect == t.Effect {
		return []after.Finding{{Note: note, Verdict: t.verdict, Effect: t.Effect}}, nil
	}
	note.Object = result.ObjectOf(t.id, t.live.GroupVersionKind().Version)
	note.Object.Name, note.OptOut = redact.LiveName(t.live), effect.OptOutOf(t.live, t.live)
	note.Place = blamed.verdict.Merge.Place(blamed.Manifest, "")
	return []after.Finding{{Note: note, Verdict: blamed.verdict}}, nil
}

// blame returns the change that a finding points at: the workload's own, or else the likeliest constraint's.
func (s *site) blame(t *trial) change {
	if t.edited() {
		return t.change
	}
	candidates := s.tighteningIn(t.id.Namespace)
	by := cmp.Or(t.refusal, &admission.Refusal{}).By
	for _, fits := range []func(change) bool{
		func(c change) bool { return c.ID == by },
		func(c change) bool { return c.Group == by.Group },
	} {
		if i := slices.IndexFunc(candidates, fits); i >= 0 {
			return candidates[i]
		}
	}
	return candidates[0]
}

// consequence returns the word for what a refusal does to a rollout, as fact.PodRefused lists them.
func (t *trial) consequence() fact.Case {
	switch r := t.rollout; {
	case t.racing:
		return fact.Racing
	case t.ofClaim:
		return fact.Claims
	case r.Transient:
		return fact.ForJob
	case r.Running == 0:
		return fact.ToStart
	case r.Outdated == 0:
		return fact.ToScale
	case r.Unavailable >= r.Wanted && r.Outdated == r.Wanted && t.refusal.Cause != admission.Quota:
		return fact.Outage
	default:
		return fact.Usual
	}
}

// naming holds the fields of a Pod's spec that name each kind of object it needs.
var naming = map[schema.GroupKind][]string{
	flux.AccountKind:       {"serviceAccountName", "serviceAccount"},
	flux.PriorityClassKind: {"priorityClassName"},
	flux.RuntimeClassKind:  {"runtimeClassName"},
}

// refuser names the object that refuses, or is missing.
func (n *namespace) refuser(ctx context.Context, t *trial, base *build.Manifest) redact.Text {
	id := t.refusal.By
	if id.Name == "" {
		return redact.Text{}
	}
	if object, _ := n.Live.Get(ctx, id); object != nil { // Only its labels would be of use.
		return redact.LiveObject(object)
	}
	if t.refusal.Cause != admission.Missing || n.Changed(id) != nil {
		return redact.Object(id)
	}
	// Its name is only a value of the workload.
	name := redact.Const(mask.Hidden)
	template, _ := workload.TemplatePath(t.id.GroupKind)
	for _, field := range naming[id.GroupKind] {
		if path := slices.Concat(template, diff.Keys("spec", field)); t.edited() {
			if value, _ := path.Get(t.Manifest.Real.Object); value == id.Name {
				name = t.Lens(base).Value(path, id.Name)
			}
		}
	}
	return redact.Sprintf("%s/%s", redact.Kind(id.GroupKind), name)
}

// reason returns as much of a refusal as cannot quote a secret.
func (s *site) reason(ctx context.Context, n *namespace, t *trial, base *build.Manifest) redact.Text {
	const withheld = " (the rest is left out, since it may quote a secret)"
	r := t.refusal
	switch {
	case r.Cause == admission.Missing:
		return redact.Text{}
	case r.Cause != admission.PodSecurity && n.Secretive(r.By):
	case t.edited() && isPlain(t.Manifest) && isPlain(base) && isPlain(t.Former) && !s.hidesSizes(n, r):
		return s.cluster.Env.QuoteOn(ctx, n.Live, t.Manifest.Real, t.Lens(base).Refusal(errors.New(r.Message), true, t.live))
	case r.Rule != "":
		return redact.Foreign(r.Rule)
	case t.edited() && !t.ofClaim && n.refusesStandIn(ctx, t):
		return s.cluster.Env.QuoteOn(ctx, n.Live, t.Manifest.Real, redact.Foreign(r.Message))
	}
	if r.Cause == admission.Webhook {
		return redact.Const("an admission webhook denies it" + withheld)
	}
	return redact.Const("it is not admitted" + withheld)
}

// isPlain reports whether a manifest, which may be nil, holds no secret and no value that each render makes anew.
func isPlain(m *build.Manifest) bool { return m == nil || !m.Tainted() && m.Again == nil }

// hidesSizes reports whether a refusal may quote a sum or a default that a secret has gone into.
func (s *site) hidesSizes(n *namespace, r *admission.Refusal) bool {
	if r.Cause != admission.Quota && r.Cause != admission.LimitRange {
		return false
	}
	isSize := func(step diff.Step) bool {
		return step.Key == "resources" || step.Key == "replicas" || step.Key == "limits"
	}
	for _, e := range s.cluster.Declared() {
		if e.Namespace == n.name && slices.ContainsFunc(e.Manifest.Parts(), func(part mask.Part) bool { return slices.ContainsFunc(part.Path, isSize) }) {
			return true
		}
	}
	return false
}

// refusesStandIn reports whether the server has the same words for the Pod of the stand-in render, which holds no secret.
func (n *namespace) refusesStandIn(ctx context.Context, t *trial) bool {
	pod := workload.NewPod(t.Manifest.StandIn)
	if pod == nil || t.Manifest.Again != nil {
		return false
	}
	a, _ := n.ask(ctx, workload.Pod, pod) // Without an answer, the words are left out.
	return a.refusal != nil && admission.Read(a.refusal, n.name).Message == t.refusal.Message
}
