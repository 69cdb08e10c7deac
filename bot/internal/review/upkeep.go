package review

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
)

// groupLife is how long a merge group is remembered if its end is never announced.
const groupLife = 24 * time.Hour

// Upkeep makes up for lost webhooks and tidies the mirrors: at once, and then at intervals until ctx ends.
func (s *Service) Upkeep(ctx context.Context) {
	for {
		err := s.sweepAll(ctx)
		if s.Webhook {
			err = errors.Join(err, s.redeliver(ctx))
		}
		for _, r := range s.repos {
			err = errors.Join(err, r.tidy(ctx))
		}
		if err != nil && ctx.Err() == nil {
			s.Log.WarnContext(ctx, "upkeep failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(s.SweepInterval):
		}
	}
}

func (s *Service) redeliver(ctx context.Context) error {
	asked, err := s.App.Redeliver(ctx)
	if asked > 0 {
		s.Log.InfoContext(ctx, "asked GitHub for deliveries that had failed", "deliveries", asked)
	}
	return err
}

func (s *Service) sweepAll(ctx context.Context) error {
	for id := range s.repos {
		if _, err := s.add(ctx, task.Task{Kind: task.Sweep, Repo: id}, queue.Job{Lane: eventLane, Priority: forUpkeep}); err != nil {
			return err
		}
	}
	return nil
}

// sweep compares the open pull requests with what is stored. Those with a finished check cost no request.
func (j *job) sweep(ctx context.Context) error {
	states, err := j.states.All(ctx)
	if err != nil {
		return err
	}
	pulls, err := j.github.OpenPulls(ctx)
	if err != nil {
		return err
	}
	ask := func(key string, t task.Task) {
		t.Repo = j.id
		_, addErr := j.service.add(ctx, t, queue.Job{Lane: eventLane, Priority: forUpkeep, Key: key})
		err = errors.Join(err, addErr)
	}
	for _, pull := range pulls {
		key := pullKey(pull.Number)
		if s := states[key]; !s.is(pull) || !s.Run.Done || len(s.Abandoned) > 0 {
			ask(key, task.Task{Kind: task.Discover, Pull: pull.Number, Head: pull.Head, Branch: pull.Branch})
		}
		delete(states, key)
	}
	for key, s := range states {
		switch {
		case !s.isGroup():
			ask(key, task.Task{Kind: task.Follow, Pull: s.Number})
		case time.Since(s.Run.Begun) > groupLife:
			ask(key, task.Task{Kind: task.Dequeue, Head: s.Head})
		case !s.Run.Done:
			err = errors.Join(err, j.with(ctx, key, (*subject).settle))
		}
	}
	_, addErr := j.service.add(ctx, task.Task{Kind: task.Rebase, Repo: j.id}, queue.Job{Lane: planLane(j.id), Priority: forUpkeep})
	return errors.Join(err, addErr)
}

// tidy is each replica's own work, since each has its own mirror.
func (r *repo) tidy(ctx context.Context) error {
	states, err := r.states.All(ctx)
	if err != nil {
		return err
	}
	var open []int
	for _, s := range states {
		open = append(open, s.Number)
	}
	return r.mirror.Tidy(ctx, open)
}

func (s *Service) removeOtherMirrors() error {
	served := map[string]bool{}
	for _, r := range s.repos {
		served[r.mirror.Dir] = true
	}
	dirs, err := filepath.Glob(filepath.Join(s.Mirrors, "*", "*.git"))
	for _, dir := range dirs {
		if !served[dir] {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}
