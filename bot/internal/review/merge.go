package review

import (
	"context"
	"errors"
	"time"

	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
)

// confirmPause is what the pause between two looks at a merge grows to.
const confirmPause = 15 * time.Second

// watchMerge starts the confirmation of a closed pull request, if it needs one.
func (s *subject) watchMerge(ctx context.Context) error {
	if watched, err := s.merges.Begin(ctx, s.key, s.Pull, s.Comment); !watched {
		return err
	}
	return s.askToConfirm(ctx, s.Number)
}

func (j *job) askToConfirm(ctx context.Context, pull int) error {
	t := task.Task{Kind: task.Confirm, Delivery: j.task.Delivery, Repo: j.id, Pull: pull}
	_, err := j.service.add(ctx, t, queue.Job{Lane: mergeLane, Priority: forUpkeep, Key: pullKey(pull)})
	return err
}

// sweepMerges makes sure that each merge has its job.
func (j *job) sweepMerges(ctx context.Context) error {
	pulls, err := j.merges.Watched(ctx)
	for _, pull := range pulls {
		err = errors.Join(err, j.askToConfirm(ctx, pull))
	}
	return err
}

// confirm takes one look at a merge. A merge has one such job, so it takes no lock.
func (j *job) confirm(ctx context.Context) error {
	if err := j.github.Short(); err != nil {
		return err
	}
	if watching, err := j.merges.Look(ctx, pullKey(j.task.Pull), j.log); !watching {
		return err
	}
	return later(queue.Pause(j.attempt.Delays+1, confirmPause))
}
