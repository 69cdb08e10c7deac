package summary

import (
	"context"
	"slices"
	"sync"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/secrecy/redact"
)

// ExplainNames finds the origin of the names in a summary that no build of the plan has
// declared. The owner that applied such an object may have made its name of a secret.
func ExplainNames(ctx context.Context, env *view.Env, sum result.Cluster) {
	appliedBy := sync.OnceValue(func() map[flux.ID]flux.ID {
		producers := map[flux.ID]flux.ID{}
		for _, id := range env.Live.OwnerIDs() {
			for _, entry := range env.Flux.Owners[id].Inventory() {
				producers[entry.ID] = id
			}
		}
		return producers
	})
	producerOf := func(mention redact.Mention) flux.ID {
		if named := env.Flux.Owners[mention.ID]; named != nil {
			return named.Parent
		}
		if mention.Producer != (flux.ID{}) {
			return mention.Producer
		}
		return appliedBy()[mention.ID]
	}
	// Most namespaces are explained along with an object in them.
	for _, namespaces := range []bool{false, true} {
		for _, mention := range env.Ledger.Unexplained(sum) {
			if (mention.GroupKind == flux.NamespaceKind) == namespaces {
				explain(ctx, env, mention.ID, producerOf(mention))
			}
		}
	}
}

func explain(ctx context.Context, env *view.Env, id, producer flux.ID) {
	switch {
	case env.Flux.Owners[producer] == nil: // It was made by hand, or by a controller.
	case !env.MayNameSecrets(producer):
		env.Ledger.Trust(id)
	default:
		built, err := view.OfLive(env).BuildLive(ctx, producer, "")
		if err != nil {
			env.Ledger.Distrust(id)
		} else if built.Find(id) == nil {
			_ = slices.ContainsFunc(built.All(), func(m *build.Manifest) bool { return env.Ledger.MaskLike(id, m.Object) })
		}
	}
}
