package review

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// quietTries is how often a plan that nobody asked for is put off for a temporary error, before the check tells of that.
const quietTries = 3

// A basis says what a finished run's plan rests on, besides files.
type basis struct {
	// Planned is when the plan began, by preflux's clock.
	Planned time.Time
	// Marks are the plan's, by cluster.
	Marks map[string][]kube.Mark `json:",omitzero"`
	// Digest is its judgement's.
	Digest string
}

// marksOf takes a plan that may be nil.
func marksOf(plan *kube.Plan) map[string][]kube.Mark {
	if plan == nil {
		return nil
	}
	marks := map[string][]kube.Mark{}
	for _, c := range plan.Clusters {
		marks[c.Name] = c.Marks
	}
	return marks
}

// planned reports whether the subject is an open pull request whose check is a finished plan.
func (s state) planned() bool {
	return s.Open && !s.isGroup() && s.Run.Mode == planning && s.mode() == planning && !s.Run.pending()
}

// askToReplan adds one job for all who ask about the same plan and tip. The tip may be empty.
func (j *job) askToReplan(ctx context.Context, s state, tip string) error {
	key, priority := pullKey(s.Number), forUpkeep
	if s.verdict() != checks.Success {
		priority = forBlocked
	}
	_, err := j.service.add(ctx,
		task.Task{Kind: task.Replan, Delivery: j.task.Delivery, Repo: j.id, Pull: s.Number, Subject: key, Base: tip},
		queue.Job{Lane: j.lane, Priority: priority, Key: fmt.Sprint(key, " ", s.Run.Basis.Planned.UnixNano(), " ", tip)})
	return err
}

// replan plans a finished check again. While the result is the same, GitHub's API hears nothing of that.
func (j *job) replan(ctx context.Context) error {
	before, err := j.states.Get(ctx, j.task.Subject)
	switch {
	case err != nil:
		return err
	case !before.planned():
		return j.with(ctx, j.task.Subject, (*subject).settleIfOpen) // An earlier try may have left a run unfinished.
	case before.Run.Basis.Planned.After(j.attempt.Created):
		return nil // Another plan has begun since this one was asked for.
	}
	v, err := j.evaluate(ctx, before.revision)
	if err != nil {
		return err
	}
	return j.with(ctx, j.task.Subject, func(s *subject, ctx context.Context) error {
		switch {
		case !s.planned() || !s.is(before.Pull) || s.Secrets != before.Secrets || s.Run.Basis.Planned.After(v.began):
			return nil
		case v.outage.For == "":
			return s.revise(ctx, v)
		case j.attempt.Delays < quietTries:
			return later(queue.Pause(j.attempt.Delays+3, probePause))
		}
		if err := s.stillCurrent(ctx); err != nil {
			return err
		}
		return s.begin(ctx, forUpkeep)
	})
}

// revise replaces the finished run with another finished one, if a new verdict says anything else.
func (s *subject) revise(ctx context.Context, v verdict) error {
	j, err := s.judge(ctx, v)
	if err != nil {
		return err
	}
	if j.digest == s.Run.Basis.Digest {
		s.service.Metrics.Replanned(s.Name, "same")
		if err := s.store(ctx, j); err != nil {
			return err
		}
		return s.save(ctx)
	}
	was, now := s.verdict(), checks.Conclusion(j.output.Conclusion)
	// Only a verdict that turns from green is urgent enough for the last of GitHub's limit. A later plan tells of any other.
	if s.github.Short() != nil && (now == checks.Success || compareVerdicts(was, undecided) > 0) {
		s.Run.Basis.Planned, s.Run.Basis.Marks = j.began, marksOf(j.plan)
		return s.save(ctx)
	}
	if err := s.stillCurrent(ctx); err != nil {
		return err
	}
	if was != undecided && was != now {
		cause, err := s.causeOf(ctx, v)
		if err != nil {
			return err
		}
		j.output = revisedOutput(was, cause, j.output)
		s.log.InfoContext(ctx, "a verdict changed without a push", "head", s.Head, "from", was, "to", now, "cause", cause)
	}
	s.service.Metrics.Replanned(s.Name, "changed")
	// If this goes no further, the run is found unfinished, and is planned as any other.
	s.Run = run{Run: s.newCheckRun(planning), Mode: planning, Cause: s.task.Delivery, Priority: forUpkeep, Begun: time.Now()}
	if err := s.save(ctx); err != nil {
		return err
	}
	return s.announce(ctx, j)
}

// causeOf says what has happened between the stored plan and a new one.
func (s *subject) causeOf(ctx context.Context, v verdict) (string, error) {
	last, err := s.results.Get(ctx, s.key)
	switch {
	case s.Run.Basis.Digest == "":
		return "preflux had no record of its earlier plan, and made a new one", err
	case v.base != "" && s.outdated(ctx, last, v.base):
		return fmt.Sprintf("%s has moved from `%.7s` to `%.7s`", checks.Code(s.Branch), last.Base, v.base), err
	case !maps.EqualFunc(s.Run.Basis.Marks, marksOf(v.plan), slices.Equal):
		return "the state of Flux's objects that the plan rests on has changed", err
	}
	return "something in the cluster, or in a source that the plan reads, has changed", err
}
