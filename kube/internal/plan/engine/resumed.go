package engine

import (
	"context"

	"github.com/preflux/preflux/kube/internal/plan/view"
)

// predictSuspendedToo makes one cluster's plan and, if a suspension holds a part of the change
// back, makes it again as if nothing were suspended.
func (e *Engine) predictSuspendedToo(ctx context.Context, env *view.Env, progress *progress) (prediction, error) {
	now, err := e.predict(ctx, env, progress)
	if err != nil || len(now.Unchecked) > 0 || !now.suspended {
		return now, err
	}
	resumed := *env
	resumed.Mode.Resumed = true
	later, err := e.predict(ctx, &resumed, progress)
	now.OnceResumed, now.Unchecked, now.unread = later.Notes, later.Unchecked, later.unread
	return now, err
}
