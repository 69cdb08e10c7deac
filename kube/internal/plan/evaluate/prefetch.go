package evaluate

import (
	"context"
	"sync"

	"github.com/preflux/preflux/kube/internal/cluster/admission"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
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
	if owner := o.Owner(id); o.Exists(id) && !owner.Remote && !owner.Suspended {
		if id.GroupKind != flux.HelmReleaseKind {
			ev.Env.Flux.Local.PrefetchLists(ctx, "", admission.RuleKinds...) // They tell which objects need no dry run.
		}
		ev.Shared.Lists.Prefetch(ctx, id)
	}
}

// learnTypes has Kubernetes' libraries work out the commonest types while a process waits for its first build. That takes them 15 ms.
var learnTypes = sync.OnceFunc(func() {
	flux.Normalize(flux.Parse([]byte(`{"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"selector": {},
		"template": {"spec": {"containers": [{"ports": [{}], "env": [{}], "readinessProbe": {"httpGet": {}}}]}}}}`)))
})
