// Package ports finds the node ports that are free when a Service is dry-run, and taken by the time it is applied.
package ports

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// Check is an [after.Check].
func Check(ctx context.Context, c *after.Cluster) (findings []after.Finding, _ error) {
	for v, e := range c.Effects(func(e *effect.Effect) bool { return e.GroupKind == flux.ServiceKind && len(taken(e)) > 0 }) {
		services, err := v.Identity.Cluster.List(ctx, flux.ServiceKind, "")
		if fault.Is(err, fault.Temporary) {
			return findings, err
		}
		changes := slices.DeleteFunc(c.Changes(effect.AllOf(e.Host, flux.ServiceKind)), func(other *effect.Effect) bool {
			return c.Outcome.Held(other) && !c.Outcome.Held(e)
		})
		if finding, clashes := clash(c, v, e, services, changes); clashes {
			findings = append(findings, finding)
		}
	}
	return findings, nil
}

// taken returns the ports that an effect gives a Service which does not hold them.
func taken(e *effect.Effect) []int64 {
	if e.After.Real == nil || e.Manifest == nil {
		return nil
	}
	held := cluster.NodePorts(e.Live)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(cluster.NodePorts(e.Manifest.Real))), func(port int64) bool { return held[port] != nil })
}

// clash returns the finding on a Service if another keeps one of its ports, or takes it first.
func clash(c *after.Cluster, v *effect.Verdict, e *effect.Effect, services []*unstructured.Unstructured, changes []*effect.Effect) (after.Finding, bool) {
	graph := c.Overlay.Order()
	for _, port := range taken(e) {
		for _, service := range services {
			id := flux.IDOf(service)
			if cluster.NodePorts(service)[port] != nil && !slices.ContainsFunc(changes, func(other *effect.Effect) bool {
				return other.ID == id && cluster.NodePorts(other.After.Real)[port] == nil
			}) {
				return refusal(v, e, port, redact.LiveObject(service)), true
			}
		}
		for _, other := range changes {
			if other.ID == e.ID || !slices.Contains(taken(other), port) || graph.May(e.At, other.At) {
				continue
			}
			if !graph.May(other.At, e.At) && other.Compare(e.ID) > 0 {
				continue // Of two that nothing orders, the plan has the later name fail.
			}
			finding := refusal(v, e, port, redact.Object(other.ID))
			if other.Owner != e.Owner && !graph.Must(other.At, e.At) {
				finding.Race = &effect.Race{Case: fact.SamePort, Other: other.Owner, Fails: true}
			}
			return finding, true
		}
	}
	return after.Finding{}, false
}

func refusal(v *effect.Verdict, e *effect.Effect, port int64, holder redact.Text) after.Finding {
	shown := e.Lens(e.Base).Value(cluster.NodePorts(e.Manifest.Real)[port], port)
	return after.Finding{Verdict: v, Effect: e, Failure: after.FailsPartway, Note: result.Note{
		Kind: fact.Refused, OnBase: e.Drift,
		Detail: redact.Sprintf("the node port %s is already allocated to %s", shown, holder),
		Hint:   redact.Const("Give one of the two Services another nodePort, or leave it out to get a free one."),
	}}
}
