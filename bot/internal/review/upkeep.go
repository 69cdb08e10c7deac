package review

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
)

// Upkeep polls GitHub, asks for lost webhooks and tidies the mirrors and pages, and has the finished
// checks watched: at once, and then at intervals until ctx ends. It fails only if the database is damaged.
func (s *Service) Upkeep(ctx context.Context) error {
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return s.repeat(ctx, s.SweepInterval, s.poll) })
	loops.Go(func() error {
		return s.repeat(ctx, s.watchPause(), func(ctx context.Context) error { return s.askAll(ctx, task.Watch) })
	})
	return loops.Wait()
}

func (s *Service) repeat(ctx context.Context, pause time.Duration, work func(context.Context) error) error {
	for {
		if err := work(ctx); queue.Damaged(err) {
			return fmt.Errorf("the database is damaged, and the next start will set it aside: %w", err)
		} else if err != nil && ctx.Err() == nil {
			s.Log.WarnContext(ctx, "upkeep failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (s *Service) poll(ctx context.Context) error {
	err := errors.Join(s.discover(ctx), s.sweepAll(ctx))
	if s.Webhook {
		err = errors.Join(err, s.redeliver(ctx))
	}
	for _, r := range s.served() {
		err = errors.Join(err, r.tidy(ctx), r.pages.DeleteExpired(ctx))
	}
	return err
}

func (s *Service) redeliver(ctx context.Context) error {
	asked, err := s.App.Redeliver(ctx)
	if asked > 0 {
		s.Log.InfoContext(ctx, "asked GitHub for deliveries that had failed", "deliveries", asked)
	}
	return err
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

// removeOtherMirrors only warns of one that it cannot remove, such as another user's.
func (s *Service) removeOtherMirrors(ctx context.Context) {
	served := map[string]bool{}
	for _, r := range s.served() {
		served[r.mirror.Dir] = true
	}
	dirs, err := filepath.Glob(filepath.Join(s.Mirrors, "*", "*.git"))
	for _, dir := range dirs {
		if !served[dir] {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	if err != nil {
		s.Log.WarnContext(ctx, "cannot remove a mirror that is no longer used", "error", err)
	}
}
