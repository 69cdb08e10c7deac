package evaluate

import (
	"context"
	"sync"

	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// prefetch starts the reads that an owner's evaluation would make one after the other:
// what it is built from, the same for the owners that explain its spec, and its objects.
func (ev *Evaluator) prefetch(ctx context.Context, o *overlay.Overlay, id flux.ID) {
	go learnTypes()
	go func() { _, _ = ev.Env.Flux.Local.List(ctx, admission.BindingKind, "") }() // The check of policies needs them, and meets any error.
	for _, built := range append([]flux.ID{id}, o.Ancestors(id)...) {
		owner := o.Owner(built)
		if owner == nil {
			return
		}
		ev.Env.Flux.Prefetch(ctx, append([]flux.ID{built, owner.Source}, owner.Inputs...)...)
	}
	if ancestors := ev.Env.Live.Ancestors(id); len(ancestors) > 0 {
		ev.buildAhead(ctx, ancestors[len(ancestors)-1])
	}
	if owner := o.Owner(id); o.Exists(id) && !owner.Remote && !owner.Suspended {
		if id.GroupKind != flux.HelmReleaseKind {
			ev.Env.Flux.Local.PrefetchLists(ctx, "", admission.RuleKinds...) // They tell which objects need no dry run.
		}
		ev.Shared.Lists.Prefetch(ctx, id)
	}
}

// An earlyBuilder is a kind that can begin a build before it has read the owner's inputs.
type earlyBuilder interface {
	BuildAhead(ctx context.Context, env *view.Env, id flux.ID)
}

// buildAhead begins the build of a root that may have put secrets into the owners below it, since they all wait for that.
func (ev *Evaluator) buildAhead(ctx context.Context, root flux.ID) {
	kind, can := ev.Kinds.Of(root).(earlyBuilder)
	if _, begun := ev.begun.LoadOrStore(root, true); begun || !can || !ev.Env.MayPassSecrets(root) {
		return
	}
	go func() {
		_ = fault.RecoverPanic(func() error { // The build itself reports that.
			kind.BuildAhead(ctx, ev.Env, root)
			return nil
		})
	}()
}

// learnTypes has Kubernetes' libraries work out the commonest types while a process waits for its first build. That takes them 15 ms.
var learnTypes = sync.OnceFunc(func() {
	flux.Normalize(flux.Parse([]byte(`{"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"selector": {},
		"template": {"spec": {"containers": [{"ports": [{}], "env": [{}], "readinessProbe": {"httpGet": {}}}]}}}}`)))
})
