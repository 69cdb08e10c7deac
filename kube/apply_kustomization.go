package kube

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
)

// applyKustomization follows kustomize-controller: build, apply in stages, prune.
func (e *evaluation) applyKustomization(ctx context.Context) error {
	k, err := e.kustomization(ctx, e.owner.ID)
	if err != nil {
		return err
	}
	if e.merge, err = e.buildKustomization(ctx, k); err != nil {
		return err
	}
	e.lintBuild()
	spec := k.object.Spec
	if e.access, err = e.view.access(ctx, e.owner.ID, spec.KubeConfig, cmp.Or(spec.ServiceAccountName, k.controller.DefaultAccount)); err != nil {
		return err
	}
	e.site, e.prunes = e.access.site, spec.Prune
	apply := dryrun.Kustomize{Force: spec.Force, OverrideManagers: k.controller.OverrideManagers}
	if apply.Ignore, err = dryrun.Compile(spec.Ignore); err != nil {
		return err
	}
	method := method{skips: flux.Skips, apply: func(ctx context.Context, t dryrun.Target, m *manifest, live *unstructured.Unstructured) (dryrun.Result, error) {
		return apply.Apply(ctx, t, m.Real, live)
	}}
	stages := map[int][]*manifest{}
	for _, m := range e.merge.manifests {
		stage := k.controller.Stage(m.Real)
		stages[stage] = append(stages[stage], m)
	}
	for stage := range flux.LastStage + 1 {
		if err := e.applyStage(ctx, stage, stages[stage], method); err != nil {
			return err
		}
	}
	e.reportKeyFault()

	live := e.owners[e.owner.ID]
	if live == nil || !e.prunes {
		return nil
	}
	if err := e.prune(ctx, live.Inventory(), nil); err != nil {
		return err
	}
	if len(e.merge.manifests) == 0 && len(e.effects) > 0 {
		e.note(Fact{Kind: BuildEmptied, Items: e.names.list(e.effects)}, nil)
	}
	return nil
}

// reportKeyFault reports a key that does not fit. One that preflux merely lacks is reported by object.
func (e *evaluation) reportKeyFault() {
	if !e.merge.wrongKey() {
		return
	}
	var about *effect
	if i := slices.IndexFunc(e.effects, func(e *effect) bool { return e.manifest.blind && e.GroupKind == flux.SecretKind }); i >= 0 {
		about = e.effects[i]
	} else if i := slices.IndexFunc(e.effects, func(e *effect) bool { return e.manifest.blind }); i >= 0 {
		about = e.effects[i]
	}
	e.report(e.merge.keyFault, about)
}
