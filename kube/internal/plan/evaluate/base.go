package evaluate

import (
	"context"
	"sync/atomic"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/plan/build"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// A baseBuild is an owner's build on the base, made when it is first needed.
type baseBuild struct {
	// of is the view that the owner is evaluated with.
	of   *view.View
	once memo.Group[struct{}, *build.Build]
	err  atomic.Pointer[error]
}

// get fails only on a temporary error. Without a base, every change is the pull request's.
func (b *baseBuild) get(ctx context.Context) (*build.Build, error) {
	v := b.of
	if v.Side == view.Base || !v.Env.OnBaseToo(v.Overlay, v.Reader) {
		return nil, nil
	}
	built, err := b.once.Do(ctx, struct{}{}, func() (*build.Build, error) { return v.Env.Build(ctx, v.OnBase(), v.Reader) })
	if !fault.Is(err, fault.Temporary) {
		return built, nil
	}
	b.err.CompareAndSwap(nil, &err)
	return nil, err
}

// failure returns the first error that get has returned.
func (b *baseBuild) failure() error {
	if err := b.err.Load(); err != nil {
		return *err
	}
	return nil
}
