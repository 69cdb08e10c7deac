package engine

import (
	"context"

	"github.com/preflux/preflux/kube/internal/plan/result"
	"github.com/preflux/preflux/kube/internal/plan/view"
)

// predictSuspendedToo makes one cluster's plan and, if a suspension holds a part of the change
// back, makes it again as if nothing were suspended. It also returns the changed files that nothing reads.
func (e *Engine) predictSuspendedToo(ctx context.Context, env *view.Env, progress *progress) (result.Cluster, []string, error) {
	now, err := e.predict(ctx, env, progress)
	if err != nil || len(now.Unchecked) > 0 || !now.suspended {
		return now.Cluster, now.unread, err
	}
	resumed := *env
	resumed.Mode.Resumed = true
	later, err := e.predict(ctx, &resumed, progress)
	now.OnceResumed, now.Unchecked = later.Notes, later.Unchecked
	return now.Cluster, later.unread, err
}
