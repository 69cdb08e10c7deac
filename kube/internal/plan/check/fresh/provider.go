package fresh

import (
	"context"
	"slices"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/after"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
)

// providerOf returns the owner in Git that provides an object, or the zero ID.
// It reports true instead if the object needs no owner, or if there is no telling.
func providerOf(ctx context.Context, c *after.Cluster, on *live.Cluster, id flux.ID) (provider flux.ID, provided bool, err error) {
	key := effect.Key{Host: on.Host, ID: id}
	for _, e := range slices.Concat(c.Overlay.Declared(key), c.Changes(effect.On(key))) {
		if e.Action != result.Delete {
			return e.Owner, e.Owner == flux.ID{}, nil
		}
	}
	if len(c.Changes(effect.On(key))) > 0 { // It is deleted.
		return flux.ID{}, false, nil
	}
	for _, v := range c.Outcome.Verdicts {
		if v.Identity.Cluster == on && v.Merge.Find(id) != nil { // A crds folder of a release that is not upgraded.
			return v.Owner.ID, false, nil
		}
	}
	object, err := on.Get(ctx, id)
	if err != nil || object == nil {
		return flux.ID{}, id.GroupKind != flux.ServiceKind, err // A kind without a CRD comes from an extension server.
	}
	if provider = flux.OwnerIn(object.GetLabels()); c.Overlay.Exists(provider) {
		return provider, false, nil
	}
	return flux.ID{}, len(object.GetOwnerReferences()) > 0 || madeByRelease(c.Overlay, id), nil
}

// madeByRelease reports whether id is a namespace that a release creates when it is installed.
func madeByRelease(owners *overlay.Overlay, id flux.ID) bool {
	return id.GroupKind == flux.NamespaceKind && slices.ContainsFunc(owners.OwnerIDs(), func(release flux.ID) bool {
		return owners.Exists(release) && owners.Owner(release).CreatesNamespace == id.Name
	})
}
