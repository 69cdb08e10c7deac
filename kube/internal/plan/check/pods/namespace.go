package pods

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/policy"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// A side is a cluster after the change or, for the base, without it.
type side struct {
	after.Reader
	cluster *after.Cluster
	isBase  bool
	// answers holds the server's, which are the same for both sides.
	answers  *memo.Group[memo.Digest, answer]
	policies memo.Group[struct{}, []policy.Binding]
}

func (s *side) bindings(ctx context.Context) ([]policy.Binding, error) {
	return s.policies.Do(ctx, struct{}{}, func() ([]policy.Binding, error) { return policy.Load(ctx, s.Reader) })
}

// alters reports whether a binding, its policy or an object of its parameters' kind changes.
func (s *side) alters(b policy.Binding) bool {
	return s.Changed(b.ID()) != nil || s.Changed(b.Policy()) != nil || len(s.ChangedOf(b.ParamKind())) > 0
}

// policyEngines ends the API groups from which admission webhooks read their rules.
var policyEngines = []string{"kyverno.io", "gatekeeper.sh", "kubewarden.io"}

// altersWebhooks reports whether an admission webhook may answer otherwise on this side.
func (s *side) altersWebhooks() bool {
	return slices.ContainsFunc(s.cluster.Overlay.Changed(), func(e *effect.Effect) bool {
		return s.Changed(e.ID) != nil && (slices.Contains(admission.WebhookKinds, e.GroupKind) ||
			slices.ContainsFunc(policyEngines, func(group string) bool { return strings.HasSuffix(e.Group, group) }))
	})
}

// A namespace is where Pods are admitted, on one side. Its flags say what the server does not know of it yet.
type namespace struct {
	*side
	name string
	// all is set if the workloads that need no Pod now are judged too.
	all bool

	isNew, relabelled, newLevel, newLimits, newQuotas bool
}

func (s *side) namespace(name string, all bool) *namespace {
	n := &namespace{side: s, name: name, all: all}
	if e := s.Changed(n.id()); e != nil {
		n.isNew, n.relabelled = e.Action == result.Create, relabels(e)
		n.newLevel = n.isNew || n.relabelled && !sameLevel(e.Live, e.After.Real)
	}
	n.newLimits = n.isNew || len(n.changed(admission.LimitRangeKind)) > 0
	n.newQuotas = len(n.changed(admission.QuotaKind)) > 0
	return n
}

func sameLevel(a, b *unstructured.Unstructured) bool {
	first, firstSet := admission.LevelOf(a.GetLabels())
	second, secondSet := admission.LevelOf(b.GetLabels())
	return first == second && firstSet == secondSet
}

func (n *namespace) id() flux.ID { return flux.NewID(flux.NamespaceKind, "", n.name) }

// changed returns the effects on the namespace's objects of a kind.
func (n *namespace) changed(kind schema.GroupKind) []*effect.Effect {
	return slices.DeleteFunc(n.ChangedOf(kind), func(e *effect.Effect) bool { return e.Namespace != n.name })
}

func (n *namespace) limits(ctx context.Context) (admission.Limits, error) {
	listed, err := n.List(ctx, admission.LimitRangeKind, n.name)
	return cluster.Typed[corev1.LimitRange](listed...), err
}

func (n *namespace) quotas(ctx context.Context) ([]*corev1.ResourceQuota, error) {
	listed, err := n.List(ctx, admission.QuotaKind, n.name)
	return cluster.Typed[corev1.ResourceQuota](listed...), err
}

// levelOf returns the Pod Security level that a namespace's labels set, and whether they set one.
func (s *side) levelOf(ctx context.Context, name string) (level admission.Level, set bool, err error) {
	object, err := s.Get(ctx, flux.NewID(flux.NamespaceKind, "", name))
	if object != nil {
		level, set = admission.LevelOf(object.GetLabels())
	}
	return level, set, err
}
