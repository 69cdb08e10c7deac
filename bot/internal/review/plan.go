package review

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

const (
	// A fault that lasts through so many tries fails the check.
	fetchTries = 3
	planTries  = 3
	maxCrashes = 5
	// retryWindow keeps a plan that ran into its time limit from being made again.
	retryWindow = 10 * time.Second
)

// A result is what is stored of a subject's last plan.
type result struct {
	Head, Base string
	// Inputs are the plan's. Partial says that it was not finished, so that any file may matter.
	Inputs  []string
	Partial bool
	// Report is the comment, less the time that it took.
	Report string
}

// plan does the work behind a run, and publishes it if the run still counts.
func (j *job) plan(ctx context.Context) error {
	stored, err := j.states.Get(ctx, j.task.Subject)
	if err != nil || !stored.awaits(j.task.Run) {
		return err
	}
	j.service.Metrics.Stage("queue", j.attempt.Waited)
	report, planned, err := j.evaluate(ctx, stored.revision)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	planned.Head = stored.Head

	defer j.service.Metrics.Time("publish")()
	return j.with(ctx, j.task.Subject, func(s *subject, ctx context.Context) error {
		return s.publish(ctx, report, planned)
	})
}

func (s state) awaits(tag string) bool { return s.Run.Tag == tag && !s.Run.Done }

// evaluate returns an error only where a later try may do better.
func (j *job) evaluate(ctx context.Context, r revision) (*checks.Report, result, error) {
	start := time.Now()
	if j.attempt.Crashes >= maxCrashes {
		return unchecked("", fmt.Errorf("preflux died %d times during this check: look at its log and its memory limit", j.attempt.Crashes))
	}
	spans, err := j.fetch(ctx, r)
	if err != nil {
		if _, limited := errors.AsType[*ghapp.LimitError](err); limited || j.attempt.Failures+1 < fetchTries {
			return nil, result{}, err
		}
		return unchecked("", fmt.Errorf("cannot fetch the repository, so run `preflux doctor`: %w", err))
	}

	defer j.service.Metrics.Time("plan")()
	var report *checks.Report
	var planned result
	for _, change := range spans {
		if report, planned, err = j.judge(ctx, r, change, start); err != nil || !report.Passed() {
			break
		}
	}
	return report, planned, err
}

func (j *job) judge(ctx context.Context, r revision, change span, start time.Time) (*checks.Report, result, error) {
	base := change.base
	plan, err := j.planPatiently(ctx, kube.Request{
		Dir: j.mirror.Dir, Base: base, Head: change.head, Branch: r.Branch, URL: j.github.URL(),
		Clusters: j.Clusters, ShowLiveValues: j.ShowLiveValues,
	})
	if err != nil {
		return unchecked(base, err)
	}
	partial := slices.ContainsFunc(plan.Clusters, func(c kube.ClusterPlan) bool { return c.Err != "" })
	plan.Took = 0
	planned := result{Base: base, Inputs: plan.Inputs, Partial: partial, Report: checks.Evaluate(plan, j.Policy).Markdown(maxReport)}
	plan.Took = time.Since(start)
	return checks.Evaluate(plan, j.Policy), planned, nil
}

func unchecked(base string, cause error) (*checks.Report, result, error) {
	report := checks.Unchecked(cause)
	return report, result{Base: base, Partial: true, Report: report.Markdown(maxReport)}, nil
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

// planPatiently gives a required cluster a few seconds to come back.
func (j *job) planPatiently(ctx context.Context, request kube.Request) (plan *kube.Plan, err error) {
	defer func() {
		if recover() != nil {
			// The value may quote a secret. The stack cannot.
			j.log.ErrorContext(ctx, "planning panicked", "stack", string(debug.Stack()))
			plan, err = nil, errors.New("preflux has a bug that this change brings out: report the stack trace in its log")
		}
	}()
	start := time.Now()
	for try := 1; ; try++ {
		if plan, err = j.service.Plan(ctx, request); err != nil {
			return nil, err
		}
		down := slices.IndexFunc(plan.Clusters, func(c kube.ClusterPlan) bool { return c.Err != "" && !c.Optional })
		if down < 0 || try == planTries || time.Since(start) > retryWindow || ctx.Err() != nil {
			return plan, nil
		}
		j.log.WarnContext(ctx, "a cluster could not be checked", "cluster", plan.Clusters[down].Name, "try", try, "error", plan.Clusters[down].Err)
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(time.Duration(try) * time.Second):
		}
	}
}

// publish writes the comment and then the conclusion, so that a finished check has its comment.
func (s *subject) publish(ctx context.Context, report *checks.Report, planned result) error {
	if !s.awaits(s.task.Run) {
		return nil
	}
	if err := s.confirm(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.cancelAbandoned(ctx), s.show(ctx)); err != nil {
		return err
	}
	output := overriddenOutput(s.revision, result{})
	if report != nil {
		output = reportOutput(s.revision, report)
	}
	if unchanged, err := s.unchanged(ctx, planned); err != nil {
		return err
	} else if !unchanged {
		if err := s.comment(ctx, output.Summary, report != nil && report.Empty()); err != nil {
			return err
		}
	}
	if err := s.results.Put(ctx, s.key, planned); err != nil {
		return err
	}

	err := s.github.FinishRun(ctx, s.Run.Run, output, s.attempt.Failures+s.attempt.Crashes > 0)
	if ghapp.Status(err) == http.StatusUnprocessableEntity {
		s.log.ErrorContext(ctx, "GitHub refused the check's text, so it gets the conclusion alone", "error", err)
		err = s.github.FinishRun(ctx, s.Run.Run, bareOutput(output), true)
	} else if errors.Is(err, ghapp.ErrNoRun) {
		_, err = s.github.CreateRun(ctx, s.Run.Run, output, true)
	}
	if err != nil {
		return err
	}
	s.Run.Done = true
	if report == nil || report.Complete() {
		s.concluded(ctx, s.Run, output.Conclusion)
	} else {
		s.concluded(ctx, s.Run, "unchecked")
	}
	return s.save(ctx)
}

// confirm returns an error if the pull request has moved on, and its webhook is late or lost.
func (s *subject) confirm(ctx context.Context) error {
	if s.isGroup() {
		return nil
	}
	pull, err := s.github.Pull(ctx, s.Number)
	if err != nil || s.is(pull) {
		return err
	}
	// Following cancels this job, so another does it.
	follow := task.Task{Kind: task.Follow, Delivery: s.task.Delivery, Repo: s.id, Pull: s.Number}
	if _, err := s.service.add(ctx, follow, queue.Job{Lane: eventLane, Priority: forPeople, Key: s.Run.Tag}); err != nil {
		return err
	}
	return later(2 * time.Second)
}

// unchanged reports whether a plan that nobody asked for says what the comment does.
func (s *subject) unchanged(ctx context.Context, planned result) (bool, error) {
	if s.Run.Priority != forUpkeep {
		return false, nil
	}
	last, err := s.results.Get(ctx, s.key)
	return last.Head == planned.Head && last.Report == planned.Report, err
}
