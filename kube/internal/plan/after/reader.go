package after

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster"
	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
)

// A Reader reads one of the clusters that owners apply to.
type Reader struct {
	// Live is that cluster as it is now.
	Live *live.Cluster
	from *Cluster
}

// On returns the reader of one cluster.
func (c *Cluster) On(on *live.Cluster) Reader { return Reader{on, c} }

// Get is [Cluster.Get].
func (r Reader) Get(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	return r.from.Get(ctx, r.Live, id)
}

// List is [Cluster.List].
func (r Reader) List(ctx context.Context, kind schema.GroupKind, namespace string) ([]*unstructured.Unstructured, error) {
	return r.from.List(ctx, r.Live, kind, namespace)
}

// Changed returns the effect that changes an object, or nil.
func (r Reader) Changed(id flux.ID) *effect.Effect {
	if effects := r.from.Changes(effect.On(effect.Key{Host: r.Live.Host, ID: id})); len(effects) > 0 {
		return effects[0]
	}
	return nil
}

// ChangedOf returns the effects that change objects of a kind.
func (r Reader) ChangedOf(kind schema.GroupKind) []*effect.Effect {
	return r.from.Changes(effect.AllOf(r.Live.Host, kind))
}

// Namespaced reports whether a kind's objects lie in namespaces.
func (r Reader) Namespaced(kind schema.GroupKind) bool {
	if changed := r.ChangedOf(kind); len(changed) > 0 {
		return changed[0].Namespace != "" // The kind may be new.
	}
	return r.Live.Namespaced(kind)
}

// Secretive reports whether a secret goes into an object that an evaluated owner declares or changes.
func (r Reader) Secretive(id flux.ID) bool {
	for _, e := range r.from.Overlay.Declared(effect.Key{Host: r.Live.Host, ID: id}) {
		if e.Lens(e.Base).Tainted() {
			return true
		}
	}
	return false
}

// Autoscaled reports whether Karpenter or Cluster Autoscaler may add nodes. GKE, AKS and OpenShift run the latter.
// A refusal to tell counts as yes.
func (r Reader) Autoscaled(ctx context.Context) (bool, error) {
	if _, served := r.Live.Catalog.Preferred(schema.GroupKind{Group: "karpenter.sh", Kind: "NodePool"}); served {
		return true, nil
	}
	statuses, err := r.Live.Select(ctx, flux.ConfigMapKind, cluster.Selector{Fields: "metadata.name=cluster-autoscaler-status"})
	if cluster.Refusal(err) {
		return true, nil
	}
	return len(statuses) > 0, err
}
