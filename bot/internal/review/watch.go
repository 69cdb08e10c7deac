package review

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/kube"
)

// longestWatchPause bounds the time for which a review, or a step of Flux's, goes unnoticed.
const longestWatchPause = 15 * time.Second

func (s *Service) watchPause() time.Duration {
	return min(longestWatchPause, s.SweepInterval, s.RefreshInterval/4)
}

// watch finds the work that no webhook tells of. It asks GitHub nothing unless a check waits for a person.
func (j *job) watch(ctx context.Context) error {
	if j.unservable.Load() {
		return nil
	}
	states, err := j.states.All(ctx)
	if err != nil {
		return err
	}
	pulls := slices.SortedFunc(maps.Values(states), func(a, b state) int { return a.Number - b.Number })
	pulls = slices.DeleteFunc(pulls, func(s state) bool { return !s.Open || s.isGroup() })
	// A job that failed would be put off for longer than the next one takes to come.
	if err := errors.Join(j.watchGitHub(ctx, pulls), j.watchPlans(ctx, pulls)); err != nil && ctx.Err() == nil {
		j.log.WarnContext(ctx, "a task failed", "error", err)
		j.service.Metrics.Failed(j.Name, string(task.Watch))
	}
	return nil
}

func (j *job) watchGitHub(ctx context.Context, pulls []state) error {
	if j.github.Short() != nil {
		return nil
	}
	for _, s := range pulls {
		if j.owesComment(s) && j.github.MayComment() {
			if err := j.with(ctx, pullKey(s.Number), (*subject).writeOwedComment); err != nil {
				return err
			}
		}
	}
	return j.watchReviews(ctx, pulls)
}

// watchReviews asks for the reviews of the waiting pull requests on which anything has happened since they began to wait.
// It does so with a webhook too, since not every App subscribes to reviews.
func (j *job) watchReviews(ctx context.Context, pulls []state) error {
	waiting := map[int]time.Time{}
	for _, s := range pulls {
		if since, waits := s.waitingSince(); waits {
			waiting[s.Number] = since
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	open, err := j.github.OpenPulls(ctx)
	for _, pull := range open {
		if since, waits := waiting[pull.Number]; waits && pull.Updated.After(since) {
			err = errors.Join(err, j.ask(ctx, pullKey(pull.Number), task.Task{Kind: task.Review, Pull: pull.Number}))
		}
	}
	return err
}

// watchPlans asks for a new plan where the last is about to be too old, or rests on something that Flux has moved on from.
func (j *job) watchPlans(ctx context.Context, pulls []state) (err error) {
	// The clusters are asked even with no pull request open, so that the planner knows their owners if they go down.
	current := j.currentMarks(ctx)
	for _, s := range slices.DeleteFunc(pulls, func(s state) bool { return !s.planned() }) {
		due := time.Since(s.Run.Basis.Planned) > j.service.RefreshInterval-j.service.watchPause()
		for name, holds := range current {
			due = due || slices.ContainsFunc(s.Run.Basis.Marks[name], func(m kube.Mark) bool { return !holds[m] })
		}
		if due {
			err = errors.Join(err, j.askToReplan(ctx, s, ""))
		}
	}
	return err
}

// currentMarks leaves out the clusters that do not answer. The next refresh tells of those.
func (j *job) currentMarks(ctx context.Context) map[string]map[kube.Mark]bool {
	current := map[string]map[kube.Mark]bool{}
	if j.service.Marks == nil {
		return current
	}
	for _, c := range j.Clusters {
		if holds, err := j.service.Marks(ctx, c); err == nil {
			current[c.Name] = holds
		}
	}
	return current
}
