package review

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// maxCrashes is how often the process may die during a check before that fails.
const maxCrashes = 5

// A verdict is how one try at a check ended.
type verdict struct {
	// base is the commit that was merged into, if the try got so far.
	base string
	// plan is nil if err kept it from being made, or if overrides pass all of a merge group.
	plan *kube.Plan
	err  error
	// outage is set if a temporary error kept the check from being finished.
	outage outage
}

// plan does the work behind a run, and publishes it if the run still counts.
func (j *job) plan(ctx context.Context) error {
	stored, err := j.states.Get(ctx, j.task.Subject)
	if err != nil || !stored.Run.awaits(j.task.Run) {
		return err
	}
	if err := j.awaitTurn(ctx, stored.Run.Wait); err != nil {
		return err
	}
	j.service.Metrics.Stage("queue", j.attempt.Waited)
	v := j.evaluate(ctx, stored.revision)
	if _, limited := errors.AsType[*ghapp.LimitError](v.err); limited || ghapp.Unservable(v.err) != nil {
		return v.err
	}
	if err := ctx.Err(); err != nil {
		return err
	}

	defer j.service.Metrics.Time("publish")()
	return j.with(ctx, j.task.Subject, func(s *subject, ctx context.Context) error {
		switch {
		case !s.Run.awaits(j.task.Run):
			return nil
		case v.outage.For != "":
			return s.wait(ctx, v)
		}
		if err := s.endWait(ctx); err != nil {
			return err
		}
		return s.publish(ctx, v)
	})
}

func (j *job) evaluate(ctx context.Context, r revision) (v verdict) {
	start := time.Now()
	if j.attempt.Crashes >= maxCrashes {
		return verdict{err: fmt.Errorf("preflux died %d times during this check: look at its log and its memory limit", j.attempt.Crashes)}
	}
	spans, err := j.fetch(ctx, r)
	switch {
	case errors.Is(err, mirror.ErrMissing):
		return verdict{err: err, outage: newOutage(lateCommit, err.Error())}
	case ghapp.Refused(err):
		return verdict{err: fmt.Errorf("cannot fetch the repository, so run `preflux doctor`: %w", err)}
	case err != nil:
		return verdict{err: fmt.Errorf("cannot fetch the repository: %w", err), outage: newOutage(gitServer, err.Error())}
	}

	defer j.service.Metrics.Time("plan")()
	for i, change := range spans {
		v = verdict{base: change.base}
		if v.plan, v.err = j.planSafely(ctx, kube.Request{
			Dir: j.mirror.Dir, Base: change.base, Head: change.head, Branch: r.Branch, URL: j.github.URL(),
			Clusters: j.Clusters, ShowLiveValues: j.ShowLiveValues, CheckImages: j.CheckImages,
		}); v.err != nil {
			break
		}
		v.plan.Took = time.Since(start)
		if i < len(spans)-1 && checks.Evaluate(v.plan, j.Policy).Conclusion() == checks.Failure {
			break
		}
	}
	v.outage = outageOf(v.plan)
	return v
}

// fetch returns what to plan. It merges into the branch's tip, since a pull request's base.sha can trail it.
func (j *job) fetch(ctx context.Context, r revision) ([]span, error) {
	defer j.service.Metrics.Time("fetch")()
	pull := r.Number
	if r.isGroup() {
		pull = 0
	}
	commits, err := j.mirror.Fetch(ctx, pull, mirror.BranchRef(r.Branch), r.Head)
	if err != nil {
		return nil, err
	}
	if r.isGroup() {
		return j.groupSpans(ctx, r, commits[0])
	}
	return []span{{commits[0], r.Head}}, nil
}

// planSafely keeps a panic from ending the service.
func (j *job) planSafely(ctx context.Context, request kube.Request) (plan *kube.Plan, err error) {
	defer func() {
		if recover() != nil {
			// The value may quote a secret. The stack cannot.
			j.log.ErrorContext(ctx, "planning panicked", "stack", string(debug.Stack()))
			plan, err = nil, errors.New("preflux has a bug that this change brings out: report the stack trace in its log")
		}
	}()
	return j.service.Plan(ctx, request)
}

// partial reports whether something was left unchecked, so that any file may matter.
func (v verdict) partial() bool {
	return v.plan == nil || slices.ContainsFunc(v.plan.Clusters, func(c kube.ClusterPlan) bool { return c.Err != "" })
}
