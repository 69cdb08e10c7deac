// Package after shows the cluster as it is once the change is applied, to the checks that judge it.
package after

import (
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/outcome"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// A Cluster is the live objects under the final effects. It is read only, and safe for concurrent use.
//
// Methods that read take the cluster that a verdict's owner applies to, which may
// be a remote one. A read that preflux's role denies is of class [fault.Unverified].
type Cluster struct {
	Env *view.Env
	// Overlay holds the moves, the cascades and the contents of deleted namespaces too.
	Overlay *overlay.Overlay
	Outcome *outcome.Outcome

	// before is set if only the effects count that happen without the change too.
	before bool
}

// Before returns the cluster as it would be without the change. What a check finds there too is old.
func (c *Cluster) Before() *Cluster {
	return &Cluster{Env: c.Env, Overlay: c.Overlay, Outcome: c.Outcome, before: true}
}

// Changes returns the changing effects under a topic.
func (c *Cluster) Changes(topic effect.Topic) []*effect.Effect {
	return slices.DeleteFunc(slices.Clone(c.Overlay.Changes(topic)), func(e *effect.Effect) bool { return c.before && !e.Drift })
}

// Get returns an object, or nil.
func (c *Cluster) Get(ctx context.Context, on *live.Cluster, id flux.ID) (*unstructured.Unstructured, error) {
	if effects := c.Changes(effect.On(effect.Key{Host: on.Host, ID: id})); len(effects) > 0 {
		return effects[0].After.Real, nil
	}
	preferred, _ := on.Catalog.Preferred(id.GroupKind)
	for _, e := range c.Overlay.Declared(effect.Key{Host: on.Host, ID: id}) {
		if e.Live != nil && e.Resource == preferred { // Its owner's evaluation has read it.
			return e.Live, nil
		}
	}
	return on.Get(ctx, id)
}

// List returns the objects of a kind, in one namespace or in all.
func (c *Cluster) List(ctx context.Context, on *live.Cluster, kind schema.GroupKind, namespace string) ([]*unstructured.Unstructured, error) {
	objects, err := on.List(ctx, kind, namespace)
	effects := slices.DeleteFunc(c.Changes(effect.AllOf(on.Host, kind)), func(e *effect.Effect) bool { return namespace != "" && e.Namespace != namespace })
	return effect.LayOver(objects, effects), err
}

// Declared yields each object that an evaluated owner wants, changed or not.
func (c *Cluster) Declared() iter.Seq2[*effect.Verdict, *effect.Effect] {
	return c.Effects((*effect.Effect).Declares)
}

// Deleted yields each object that goes for good.
func (c *Cluster) Deleted() iter.Seq2[*effect.Verdict, *effect.Effect] {
	return c.Effects(func(e *effect.Effect) bool { return e.Action == result.Delete })
}

// Effects yields the effects that pass a test, each with the verdict that holds it.
func (c *Cluster) Effects(test func(*effect.Effect) bool) iter.Seq2[*effect.Verdict, *effect.Effect] {
	return c.Outcome.Effects(test)
}

// AnyUnrendered reports whether an owner could not be rendered, and so may supply anything.
func (c *Cluster) AnyUnrendered() bool {
	return slices.ContainsFunc(c.Overlay.Suppliers(), func(s overlay.Supplier) bool { return s.Unknown })
}
