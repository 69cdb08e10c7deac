package review

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// Upkeep polls GitHub, asks for lost webhooks and tidies the mirrors and pages: at once, and then at intervals until ctx ends.
func (s *Service) Upkeep(ctx context.Context) {
	for {
		err := s.sweepAll(ctx)
		if s.Webhook {
			err = errors.Join(err, s.redeliver(ctx))
		}
		for _, r := range s.repos {
			err = errors.Join(err, r.tidy(ctx), r.deleteExpiredPages(ctx))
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
