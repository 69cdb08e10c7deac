package apply

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/cluster/dryrun"
	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/effect"
)

// objectsAtOnce bounds one owner's goroutines. The client bounds the requests.
const objectsAtOnce = 32

// A Method is one of Flux's ways to apply objects.
type Method struct {
	// Apply dry-runs a manifest over its object in the cluster, which may be nil.
	Apply func(ctx context.Context, t dryrun.Target, m *build.Manifest, current *unstructured.Unstructured) (dryrun.Result, error)
	// Skips, if set, returns the marker that keeps an object from being applied, or "".
	Skips func(desired, current *unstructured.Unstructured) string
	// ResolvesKindFirst, if set, reports whether a manifest's kind is looked up before the owner's own CRDs are applied.
	ResolvesKindFirst func(*build.Manifest) bool
	// Incidental and NotRestored are copied to the effects.
	Incidental, NotRestored bool
	// Stored is set if the manifests are those that were applied last, so that every change is drift.
	Stored bool
}

// By returns the method of a controller that applies server-side, and skips nothing.
func By(controller dryrun.ServerSide) Method {
	return Method{Apply: func(ctx context.Context, t dryrun.Target, m *build.Manifest, current *unstructured.Unstructured) (dryrun.Result, error) {
		return controller.Apply(ctx, t, m.Real, current)
	}}
}

// Stage judges the objects of one stage, and returns an effect for each, which
// the caller commits. It fails only on a temporary error.
func (a *Applier) Stage(ctx context.Context, stage int, manifests []*build.Manifest, method Method) ([]*effect.Effect, error) {
	a.step.Stage = stage
	objects := make([]*object, len(manifests))
	for i, m := range manifests {
		e := &effect.Effect{
			Key: effect.Key{Host: a.Cluster().Host, ID: flux.IDOf(m.Real)}, Owner: a.Owner(), Manifest: m, At: a.step,
			Incidental: method.Incidental, NotRestored: method.NotRestored,
		}
		e.Resource.GroupVersionKind = m.Real.GroupVersionKind()
		objects[i] = &object{applier: a, Effect: e, method: method}
	}
	effects, err := inParallel(ctx, objects, func(ctx context.Context, o *object) (*effect.Effect, error) { return o.Effect, o.apply(ctx) })
	if err != nil {
		return nil, err
	}
	fails := slices.ContainsFunc(effects, func(e *effect.Effect) bool { return e.Status == effect.Refused })
	for _, o := range objects {
		o.noteForce(ctx, fails)
	}
	return effects, nil
}

// Apply judges the objects of one stage, and commits their effects.
func (a *Applier) Apply(ctx context.Context, stage int, manifests []*build.Manifest, method Method) error {
	effects, err := a.Stage(ctx, stage, manifests, method)
	a.Commit(effects...)
	return err
}

// inParallel returns the effects that are not nil, in the order of the items.
func inParallel[T any](ctx context.Context, items []T, judge func(context.Context, T) (*effect.Effect, error)) ([]*effect.Effect, error) {
	effects := make([]*effect.Effect, len(items))
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.SetLimit(objectsAtOnce)
	for i, item := range items {
		tasks.Go(func() error {
			return fault.RecoverPanic(func() (err error) {
				effects[i], err = judge(ctx, item)
				return err
			})
		})
	}
	if err := tasks.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(effects, func(e *effect.Effect) bool { return e == nil }), nil
}
