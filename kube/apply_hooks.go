package kube

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/flux"
)

// hookPolicy reports whether Helm deletes a hook at the given moment.
func hookPolicy(hook *manifest, moment string) bool {
	policies, set := hook.Real.GetAnnotations()["helm.sh/hook-delete-policy"]
	if !set {
		policies = "before-hook-creation"
	}
	return hook.Real.GetKind() != flux.CRDKind.Kind && strings.Contains(policies, moment)
}

func events(hook *manifest) string { return hook.Real.GetAnnotations()["helm.sh/hook"] }

// runsAfterwards reports whether a manifest is a hook that runs only once the release's objects are there.
func runsAfterwards(m *manifest) bool {
	return events(m) != "" && !strings.Contains(events(m), "pre-install") && !strings.Contains(events(m), "pre-upgrade")
}

// listUninstallHooks lists the hooks that uninstalling a stored release runs.
func (e *evaluation) listUninstallHooks(stored *flux.Release) {
	for _, phase := range []string{"pre-delete", "post-delete"} {
		for _, hook := range stored.HooksOf(phase) {
			if e.mayNameSecrets() {
				hook.Name = e.plainWords().Show(hook.Name)
			}
			e.hooks = append(e.hooks, phase+" "+hook.Kind+"/"+hook.Name)
		}
	}
}

// applyHooks judges the hooks of an install or an upgrade, and lists them in the
// order in which they run. Only those that stay afterwards count as changes.
func (e *evaluation) applyHooks(ctx context.Context, r *release) error {
	helm := dryrun.Helm{ServerSide: r.controller.ServerSide(r.Object, r.stored)}
	first := len(e.effects)
	err := e.applyStage(ctx, flux.LastStage, e.merge.hooks, method{
		incidental: true,
		apply: func(ctx context.Context, t dryrun.Target, m *manifest, live *unstructured.Unstructured) (dryrun.Result, error) {
			if live != nil && hookPolicy(m, "before-hook-creation") {
				return helm.Recreate(ctx, t, m.Real, live)
			}
			if !helm.ServerSide {
				live = nil // Helm only ever creates a hook, and fails on a name that is taken.
			}
			return helm.Apply(ctx, t, m.Real, live)
		},
	})
	if err != nil {
		return err
	}
	action := "upgrade"
	if r.stored == nil {
		action = "install"
	}
	for _, phase := range []string{"pre-" + action, "post-" + action, "test"} {
		for _, ef := range e.effects[first:] {
			if strings.Contains(events(ef.manifest), phase) {
				e.hooks = append(e.hooks, phase+" "+e.names.owner(ef.ID))
			}
		}
	}
	lasting := slices.DeleteFunc(e.effects[first:], func(ef *effect) bool {
		ef.drift = e.request.Audit && ef.drift // It is the upgrade that runs a hook, whether or not the hook changes.
		if !hookPolicy(ef.manifest, "hook-succeeded") || ef.refused {
			return false
		}
		if ef.action == Recreate { // One that failed earlier was left.
			*ef = effect{key: ef.key, owner: ef.owner, resource: ef.resource, stage: ef.stage, verified: ef.verified}.deleting(ef.deleted)
		}
		return ef.action != Delete
	})
	e.effects = e.effects[:first+len(lasting)]
	return nil
}
