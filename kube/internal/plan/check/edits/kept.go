// Package edits finds the edits that Flux applies, and that change nothing.
package edits

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/cluster/workload"
	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// keptByServer holds the fields that the server restores when a manifest no longer has them.
var keptByServer = []diff.Path{
	diff.Keys("spec", "clusterIP"),
	diff.Keys("spec", "template", "spec", "serviceAccountName"),
	diff.Keys("spec", "jobTemplate", "spec", "template", "spec", "serviceAccountName"),
}

// Kept is an [after.Check]. It finds the fields that leave a manifest, and stay in the object.
func Kept(ctx context.Context, c *after.Cluster) (findings []after.Finding, _ error) {
	for v, e := range c.Declared() {
		if e.Live == nil || e.Status != effect.Accepted || e.Verified != result.ByServer || e.Action == result.Recreate || c.Env.Mode.Audit {
			continue
		}
		for _, path := range keptByServer {
			stays, _ := path.Get(cmp.Or(e.After.Real, e.Live).Object)
			if _, declared := path.Get(e.Manifest.Real.Object); declared || stays == nil || stays == workload.DefaultAccount ||
				e.GroupKind == flux.ServiceKind && stays != corev1.ClusterIPNone {
				continue
			}
			base, err := v.BaseOf(ctx, e)
			if err != nil {
				return findings, err
			}
			if base == nil || base.Tainted() && len(base.Derived(path[0].Key, path[1].Key)) > 0 {
				continue
			}
			if was, _ := path.Get(base.Real.Object); was == stays {
				findings = append(findings, after.Finding{Verdict: v, Effect: e, Note: result.Note{Kind: fact.FieldKept, Subject: e.Lens(base).Path(path)}})
			}
		}
	}
	return findings, nil
}
