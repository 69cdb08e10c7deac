package pods

import (
	"context"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/cluster/quota"
	"github.com/preflux/preflux/kube/internal/cluster/takeover"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

var nodeKind = schema.GroupKind{Kind: "Node"}

// A trial is a workload's attempt to get its Pods, on one side.
type trial struct {
	*member
	// from is the live workload if its Pods carry on, and next is nil if it is gone.
	from, next *unstructured.Unstructured
	// unknown is set if preflux cannot tell what becomes of the workload.
	unknown bool
	rollout workload.Rollout

	// pod is set if it is admitted, given room, and claims are those that come with it.
	pod    *quota.Usage
	claims []quota.Holding
	// refusal is about a claim if ofClaim is set. If racing is, it comes only when other rollouts are faster.
	refusal         *admission.Refusal
	ofClaim, racing bool
	// limit is what keeps preflux from judging, for good.
	limit error
}

func (n *namespace) newTrial(m *member) *trial {
	t := &trial{member: m, from: m.live, next: m.live}
	if m.Effect != nil && (!n.isBase || m.Drift) {
		if t.next, t.unknown = m.After.Real, m.Status != effect.Accepted || m.Manifest != nil && m.Manifest.Withheld; m.Action == result.Recreate {
			t.from = nil
		}
	}
	return t
}

// runsBefore reports whether the workload is a hook that Helm waits for before it creates an effect's object.
func (t *trial) runsBefore(e *effect.Effect) bool {
	if e == nil || !t.edited() || !t.Incidental || e.Incidental || e.Owner != t.Owner || e.Action != result.Create {
		return false
	}
	events := strings.Split(t.Manifest.Real.GetAnnotations()["helm.sh/hook"], ",")
	return !slices.ContainsFunc(events, func(event string) bool { return !strings.HasPrefix(strings.TrimSpace(event), "pre-") })
}

// rollsOutTwice reports whether Flux changes the Pods' template in two applies. The one that takes
// the annotation ssa: Merge away still keeps the fields that kubectl set, and the next removes them.
func (t *trial) rollsOutTwice() bool {
	if t.rollout.Outdated == 0 || t.from == nil || !flux.Merge.On(t.from) || flux.Merge.On(t.next) {
		return false
	}
	return slices.ContainsFunc(takeover.Edits(t.from), func(pointer string) bool {
		_, stays := diff.Resolve(t.next.Object, pointer)
		return strings.HasPrefix(pointer, "/spec/template/") && !stays
	})
}

// settle keeps a lasting limit, and returns any other error.
func (t *trial) settle(err error) error {
	if fault.Is(err, fault.Unverified) {
		t.limit, err = err, nil
	}
	return err
}

// try works out a workload's rollout, and has its Pod and claims admitted.
func (n *namespace) try(ctx context.Context, t *trial) error {
	if t.next == nil || t.unknown || workload.Template(t.next) == nil {
		return nil
	}
	nodes, err := n.nodesFor(ctx, t)
	if err != nil {
		return err
	}
	t.rollout = workload.RolloutOf(t.from, t.next, nodes)
	newTemplate := t.from == nil || !workload.SameTemplate(t.from, t.rollout.Source)
	returning, err := n.Live.Returning(ctx, t.from, t.rollout.Source)
	if err != nil {
		return err
	}
	t.rollout.Outdated = max(t.rollout.Outdated-returning, 0)
	if t.rollout.Wanted == 0 || !n.all && !newTemplate && !t.rollout.NeedsPods() {
		return nil
	}
	var early sync.WaitGroup
	defer early.Wait()
	early.Go(func() { _, _ = n.quotas(ctx) }) // The answer is kept, for when the dry runs are done.
	if err := n.tryClaims(ctx, t); err != nil || t.refusal != nil {
		return err
	}
	t.pod, t.refusal, err = n.admitPod(ctx, t)
	return err
}

// nodesFor returns how many Pods a workload wants if it is a DaemonSet.
func (n *namespace) nodesFor(ctx context.Context, t *trial) (int64, error) {
	if t.id.GroupKind != workload.DaemonSet {
		return 0, nil
	}
	if count, known := workload.KnownNodes(t.from, t.next); known {
		return count, nil
	}
	nodes, err := n.List(ctx, nodeKind, "")
	return workload.CountNodes(workload.NewPod(t.next), cluster.Typed[corev1.Node](nodes...)), err
}

// tryClaims has the claims admitted that a StatefulSet makes for its new Pods.
func (n *namespace) tryClaims(ctx context.Context, t *trial) error {
	templates := workload.ClaimTemplates(t.next)
	if len(templates) == 0 || t.rollout.Wanted <= t.rollout.Running {
		return nil
	}
	existing, err := n.List(ctx, flux.ClaimKind, n.name)
	if err != nil {
		return err
	}
	names := make([]string, len(existing))
	for i, claim := range existing {
		names[i] = claim.GetName()
	}
	for _, template := range templates {
		missing, claim := workload.MissingClaims(t.next, template, t.rollout.Running, names)
		if missing == 0 {
			continue
		}
		if claim, t.refusal, err = n.admitClaim(ctx, t, claim); err != nil || t.refusal != nil {
			t.ofClaim = true
			return err
		}
		t.claims = append(t.claims, quota.Holding{Usage: quota.OfClaim(claim), Count: missing})
	}
	return nil
}
