package evaluate

import (
	"context"
	"sync"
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

func (b *baseBuild) build(ctx context.Context) (*build.Build, error) {
	v := b.of
	if v.Side == view.Base || !v.Env.OnBaseToo(v.Overlay, v.Reader) {
		return nil, nil
	}
	return b.once.Do(ctx, struct{}{}, func() (*build.Build, error) { return v.Env.Build(ctx, v.OnBase(), v.Reader) })
}

// begin starts the build. Its error counts only if [baseBuild.get] asks for it.
func (b *baseBuild) begin(ctx context.Context) (wait func()) {
	var building sync.WaitGroup
	building.Go(func() {
		_ = fault.RecoverPanic(func() error {
			_, err := b.build(ctx)
			return err
		})
	})
	return building.Wait
}

// get fails only on a temporary error. Without a base, every change is the pull request's.
func (b *baseBuild) get(ctx context.Context) (*build.Build, error) {
	built, err := b.build(ctx)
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
