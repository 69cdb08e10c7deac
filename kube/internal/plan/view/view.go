// Package view reads the repository and the cluster on one side of the change.
// It records what is looked up, and traces where each value comes from.
package view

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/effect"
	"github.com/preflux/preflux/kube/internal/plan/order"
	"github.com/preflux/preflux/kube/internal/plan/overlay"
	"github.com/preflux/preflux/kube/internal/plan/secretuse"
)

// A Side is one side of the change.
type Side bool

// The base has the base's files, and only the effects that are drift. The merge has everything.
const (
	Base  Side = true
	Merge Side = false
)

// A View is one reader's look at one side. The reader is evaluated again when
// something that it looked up changes. It is safe for concurrent use.
type View struct {
	Env     *Env
	Overlay *overlay.Overlay
	Side    Side
	// Reader is the owner that is evaluated with it, if there is one.
	Reader flux.ID
	// Only, if set, is the name of the one object that is wanted of a build. The build may then lack others.
	Only string
	// Secrets decides which code may have a secret.
	Secrets *secretuse.Keeper

	// spec, if set, is the reader's own object on the base.
	spec    *effect.Effect
	tracing tracing

	mu    sync.Mutex
	reads effect.Reads
	deps  []*effect.Effect
	// staleInputs were read as they are, although a controller may make them anew.
	staleInputs []flux.ID
}

// New returns a view that has read nothing yet.
func New(env *Env, o *overlay.Overlay, side Side, reader flux.ID) *View {
	secrets := &secretuse.Keeper{Accepted: side == Base || !env.Mode.WithholdNewSecretUses}
	return &View{Env: env, Overlay: o, Side: side, Reader: reader, Secrets: secrets, reads: effect.Reads{}}
}

// OfLive returns a view of the cluster as it is now, with the base's files.
func OfLive(env *Env) *View { return New(env, env.Live, Base, flux.ID{}) }

// OnBase returns a new view of the base for the same reader.
func (v *View) OnBase() *View { return New(v.Env, v.Overlay, Base, v.Reader) }

// OfOwnerOnBase returns a view of the base for an owner, or nil if the base lacks that owner.
// One that is only in Git, and that the change edits, has its manifest of the base.
func OfOwnerOnBase(env *Env, o *overlay.Overlay, id flux.ID) *View {
	v := New(env, o, Base, id)
	if env.OnBaseToo(o, id) {
		return v
	}
	for _, e := range o.Changes(effect.OnLocal(id)) {
		if e.BaseCreates {
			v.spec = new(*e)
			v.spec.Manifest, v.spec.Drift = e.Base, true
			v.spec.Become(e.Base.Object)
			return v
		}
	}
	return nil
}

// Record returns what has been looked up, the effects that the reader rests on,
// and the inputs that a controller may make anew.
func (v *View) Record() (reads effect.Reads, deps []*effect.Effect, staleInputs []flux.ID) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return maps.Clone(v.reads), slices.Clone(v.deps), slices.Clone(v.staleInputs)
}

// Lookup returns the changing effects under a topic.
func (v *View) Lookup(topic effect.Topic) []*effect.Effect {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, known := v.reads[topic]; !known {
		v.reads[topic] = v.Overlay.Fingerprint(topic)
	}
	effects := v.Overlay.Changes(topic)
	if v.spec != nil && topic == effect.OnLocal(v.Reader) {
		return []*effect.Effect{v.spec}
	}
	if v.Side == Base {
		return slices.DeleteFunc(slices.Clone(effects), func(e *effect.Effect) bool { return !e.Drift })
	}
	return effects
}

// Use records that the reader's result rests on an effect.
func (v *View) Use(e *effect.Effect) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !slices.Contains(v.deps, e) {
		v.deps = append(v.deps, e)
	}
}

// Changed returns the effect that changes an object of the cluster that Flux runs in, or nil.
func (v *View) Changed(id flux.ID) *effect.Effect {
	effects := v.Lookup(effect.OnLocal(id))
	if len(effects) == 0 {
		return nil
	}
	v.Use(effects[0])
	return effects[0]
}

// Object returns an object of the cluster that Flux runs in, as it is on this side, or nil.
func (v *View) Object(ctx context.Context, id flux.ID) (*unstructured.Unstructured, error) {
	if e := v.Changed(id); e != nil {
		return e.After.Real, nil
	}
	return v.Env.Flux.Local.Get(ctx, id)
}

// Controller returns the version and flags of the controller for an owner.
func (v *View) Controller(owner flux.ID) flux.Controller {
	name := flux.KindOf(owner.GroupKind).Controller
	return v.Env.ControllerAfter(name, v.Lookup(effect.Controller(name)))
}

// AnySupplier reports whether another owner that may supply more than its effects
// show passes a test. The reader then rests on that one alone, however many more come.
func (v *View) AnySupplier(test func(overlay.Supplier) bool) bool {
	for _, supplier := range v.Overlay.Suppliers() {
		if supplier.Owner != v.Reader && v.Side == Merge && test(supplier) {
			v.Lookup(effect.SuppliedBy(supplier.Owner))
			return true
		}
	}
	v.Lookup(effect.SuppliedBy(flux.ID{}))
	return false
}

// MayComeFrom reports whether a supplier could not be rendered, and so may
// supply anything. One that waits for the reader comes too late, unless the
// cluster merely stands in for the one that the repository runs on.
func (v *View) MayComeFrom(supplier overlay.Supplier) bool {
	standsIn := v.Env.Mode.Bootstraps() && !v.Env.Mode.Fresh
	return supplier.Unknown && (standsIn || !v.Overlay.Order().May(order.StartOf(v.Reader), order.StartOf(supplier.Owner)))
}
