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
	unlisted := sync.OnceValue(func() bool {
		return slices.ContainsFunc(env.Live.OwnerIDs(), func(id flux.ID) bool { return env.Flux.Owners[id].LacksInventory && env.MayNameSecrets(id) })
	})
	producerOf := func(mention redact.Mention) flux.ID {
		if named := env.Flux.Owners[mention.ID]; named != nil {
			return named.Parent
		}
		if mention.Producer != (flux.ID{}) {
			return mention.Producer
		}
		if producer, listed := appliedBy()[mention.ID]; listed || !unlisted() {
			return producer
		}
		return labelledOwner(ctx, env, mention.ID)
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

// labelledOwner returns the owner that a live object's labels name. If they cannot be read, the object's name is hidden.
func labelledOwner(ctx context.Context, env *view.Env, id flux.ID) flux.ID {
	object, err := env.Flux.Local.Get(ctx, id)
	if err != nil {
		env.Ledger.Distrust(id)
	}
	if object == nil {
		return flux.ID{}
	}
	return flux.OwnerIn(object.GetLabels())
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
