// Package replicas finds the workloads that lose Pods which nobody asked to remove, and the disruption budgets that let no Pod go.
package replicas

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

var (
	autoscalerKind = schema.GroupKind{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}
	scalable       = []schema.GroupKind{workload.Deployment, workload.StatefulSet}
	replicasPath   = diff.Keys("spec", "replicas")
)

// Reset is an [after.Check]. An edit of the number itself is meant, and is no finding.
var Reset = after.Each(reset, scalable...)

func reset(ctx context.Context, c after.Change) ([]after.Finding, error) {
	if c.Live == nil || c.Object == nil || c.Base == nil || c.Secretive("spec", "replicas") {
		return nil, nil
	}
	from, to := workload.Replicas(c.Live), workload.Replicas(c.Object)
	was, _ := replicasPath.Get(c.Base.Real.Object)
	is, declared := replicasPath.Get(c.Manifest.Real.Object)
	// Only Helm leaves the number alone between upgrades. Any other owner resets it at each interval anyway.
	if from == to || to == 0 || declared && (was != nil && was != is || was == is && c.Owner.GroupKind != flux.HelmReleaseKind && !c.Audit) {
		return nil, nil
	}
	autoscaler, err := autoscalerOf(ctx, c.With, c.Object)
	if err != nil || to > from && (autoscaler == nil || !declared) || declared && was == nil && autoscaler == nil {
		return nil, err
	}
	note := result.Note{Kind: fact.ReplicasReset, Items: []redact.Text{c.Value(replicasPath, from), c.Value(replicasPath, to)}, Listing: result.InOrder}
	if !declared {
		note.Kind = fact.ReplicasDropped
	}
	if autoscaler != nil {
		note.Other = redact.LiveObject(autoscaler)
	}
	return []after.Finding{c.Finding(note, replicasPath)}, nil
}

// autoscalerOf returns the autoscaler of a workload, or nil. KEDA makes one too.
func autoscalerOf(ctx context.Context, on after.Reader, scaled *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	autoscalers, err := on.List(ctx, autoscalerKind, scaled.GetNamespace())
	for _, autoscaler := range autoscalers {
		if flux.StringAt(autoscaler, "spec", "scaleTargetRef", "kind") == scaled.GetKind() && flux.StringAt(autoscaler, "spec", "scaleTargetRef", "name") == scaled.GetName() {
			return autoscaler, nil
		}
	}
	return nil, err
}
