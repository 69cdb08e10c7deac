// Package signatures finds the changes that make Flux verify a signature, which preflux does not do.
package signatures

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
)

// choosing lists the fields of a spec that choose what is verified, or how.
var choosing = []string{"url", "ref", "chart", "version", "sourceRef", "verify"}

// Check is an [after.Check].
func Check(_ context.Context, c *after.Cluster) (findings []after.Finding, _ error) {
	if c.Env.Mode.Audit {
		return nil, nil
	}
	for v, e := range c.Effects(verifiesAnew) {
		limit := fault.Unverifiedf("Flux verifies the signature of what it fetches, and the signature was not checked").
			Fix("Check that the new version is signed as spec.verify asks, since Flux does not use it otherwise.")
		findings = append(findings, after.Unverified(limit, v, e))
	}
	return findings, nil
}

func verifiesAnew(e *effect.Effect) bool {
	spec := []string{"spec"}
	switch {
	case e.After.Real == nil:
		return false
	case e.GroupKind == flux.HelmReleaseKind:
		spec = []string{"spec", "chart", "spec"}
	case e.Group != flux.SourceGroup:
		return false
	}
	verify, _, _ := unstructured.NestedFieldNoCopy(e.After.Real.Object, append(spec, "verify")...)
	return verify != nil && e.Alters(func(path diff.Path) bool {
		if len(path) <= len(spec) {
			return path.Under(spec[:len(path)]...)
		}
		return path.Under(spec...) && slices.Contains(choosing, path[len(spec)].Key)
	})
}
