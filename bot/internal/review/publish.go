package review

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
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

// publish writes the comment and then the conclusion, so that a finished check has its comment.
func (s *subject) publish(ctx context.Context, v verdict) error {
	if err := s.stillCurrent(ctx); err != nil {
		return err
	}
	if err := errors.Join(s.cancelAbandoned(ctx), s.show(ctx)); err != nil {
		return err
	}
	if v.plan == nil && v.err == nil {
		return s.finish(ctx, overriddenOutput(s.revision, result{}), "overridden")
	}

	planned := result{Head: s.Head, Base: v.base, Partial: v.partial()}
	var report, untimed *checks.Report
	if v.err != nil {
		report = checks.Unchecked(v.err)
		untimed = report
	} else {
		plan := *v.plan
		plan.Took = 0
		report, untimed, planned.Inputs = checks.Evaluate(v.plan, s.Policy), checks.Evaluate(&plan, s.Policy), plan.Inputs
	}
	if err := s.storePage(ctx, report); err != nil {
		return err
	}
	planned.Report = untimed.WithPage(s.pageURL()).Markdown(maxReport)
	output := reportOutput(s.revision, report.WithPage(s.pageURL()))
	output.Details = s.pageURL()
	if v.outage.For != "" {
		output = retryingOutput(v.outage, output)
		output.Conclusion = "failure" // whatever level the operator gave the rule that reports it
	}

	if unchanged, err := s.unchanged(ctx, planned); err != nil {
		return err
	} else if !unchanged {
		if err := s.comment(ctx, output.Summary, report.Empty()); err != nil {
			return err
		}
	}
	if err := s.results.Put(ctx, s.key, planned); err != nil {
		return err
	}
	if !s.isGroup() {
		if err := s.expectations.Put(ctx, s.key, expectationOf(s.Head, v.plan)); err != nil {
			return err
		}
	}
	if !report.Complete() || v.outage.For != "" {
		return s.finish(ctx, output, "unchecked")
	}
	return s.finish(ctx, output, output.Conclusion)
}

// finish completes the run, and counts it under the outcome.
func (s *subject) finish(ctx context.Context, output ghapp.Output, outcome string) error {
	err := s.github.UpdateRun(ctx, s.Run.Run, output, s.Run.Done || s.attempt.Failures+s.attempt.Crashes > 0)
	if ghapp.Status(err) == http.StatusUnprocessableEntity {
		s.log.ErrorContext(ctx, "GitHub refused the check's text, so it gets the conclusion alone", "error", err)
		err = s.github.UpdateRun(ctx, s.Run.Run, bareOutput(output), true)
	} else if errors.Is(err, ghapp.ErrNoRun) {
		_, err = s.github.CreateRun(ctx, s.Run.Run, output, true)
	}
	if err != nil {
		return err
	}
	if !s.Run.Done {
		s.concluded(ctx, s.Run, outcome)
	}
	s.Run.Done = true
	return s.save(ctx)
}

// stillCurrent returns an error if the pull request has moved on, and its webhook is late or lost.
func (s *subject) stillCurrent(ctx context.Context) error {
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
