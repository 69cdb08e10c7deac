package kustomization

import (
	"context"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/apply"
	"github.com/preflux/preflux/kube/internal/plan/effect"
)

// reportOlderController reports what the change alters, and an older controller may treat otherwise than planned.
func reportOlderController(ctx context.Context, a *apply.Applier, s *spec) {
	report := func(limit *fault.Error, e *effect.Effect) {
		built, _ := a.Verdict.Base(ctx) // An error ends the evaluation afterwards.
		if base := built.Find(e.ID); base == nil || !base.SameAs(e.Manifest) {
			a.Report(limit, e)
		}
	}
	if s.controller.SharesSchemas() && a.Verdict.Merge.OwnSchema {
		if base, _ := a.Verdict.Base(ctx); base == nil || !base.OwnSchema {
			a.Report(fault.Unverifiedf("under openapi, this kustomize-controller may lose the built-in schema, and its patches then replace whole lists").
				Fix("Have that schema define the built-in kinds that you patch too, or upgrade Flux first."), nil)
		}
	}
	for _, e := range a.Verdict.Effects {
		if e.Manifest == nil {
			continue
		}
		desired := e.Manifest.Real
		encrypted := flux.StringAt(desired, "sops", "mac") != ""
		switch {
		case s.controller.MayIgnoreNoDecrypt() && flux.NoDecrypt.On(desired) &&
			(s.object.Spec.Decryption != nil && (encrypted || e.GroupKind == flux.SecretKind) || encrypted && e.GroupKind == flux.SecretKind):
			report(fault.Unverifiedf("this kustomize-controller may not know %s, and would then decrypt the object or fail", flux.NoDecrypt).
				Fix("Upgrade to Flux 2.9 first."), e)
		// The controller notes what it skips under the manifest's namespace, and so takes the entry in its inventory for stale.
		case s.controller.PrunesSkipped() && s.object.Spec.Prune && e.Status == effect.Skipped && e.Live != nil &&
			e.Live.GetNamespace() != desired.GetNamespace() && s.controller.Prunes(a.Owner(), e.Live):
			report(fault.Unverifiedf("this kustomize-controller may delete a cluster-wide object that it skips, if its manifest gets a namespace").
				Fix("Annotate it with %s in an earlier pull request, or upgrade Flux first.", flux.NoPrune), e)
		}
	}
}
