package review

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/bot/internal/queue"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
)

// refresh reads the pull request, and reports whether it is at another revision than was stored.
func (s *subject) refresh(ctx context.Context, number int) (moved bool, err error) {
	pull, err := s.github.Pull(ctx, number)
	if err != nil || s.is(pull) {
		return false, err
	}
	if s.Open {
		// The verdict that it leaves behind may be the one that others show.
		if _, err := s.sharers(ctx, s.Head); err != nil {
			return false, err
		}
	}
	s.revision = revision{Pull: pull}
	return true, nil
}

func (s *subject) priority() int {
	if s.Bot {
		return forBots
	}
	return forPeople
}

func (s *subject) follow(ctx context.Context) error {
	t, known := s.task, s.Open
	if known && s.attempt.Delays > 0 && slices.Contains(s.Replaced, t.Head) && t.Base != s.Head {
		return s.settle(ctx) // The event was late, and a later one has taken over.
	}
	if known && t.Head == s.Head && t.Branch == s.Branch {
		return errors.Join(s.settle(ctx), s.noteReplaced(ctx)) // The event brings no news, so GitHub is not asked.
	}
	if err := s.github.Short(); err != nil && t.Head != "" && t.Head != s.Head {
		return err // A new head has no check, so it cannot be merged meanwhile.
	}
	moved, err := s.refresh(ctx, t.Pull)
	if err != nil {
		return err
	}
	if !s.Open {
		return s.close(ctx)
	}
	if t.Kind == task.Discover && !known {
		if finished, err := s.adopt(ctx); err != nil || finished {
			return err
		}
	}
	if moved || t.Kind == task.Restart && s.Run.Cause != t.Delivery {
		err = s.begin(ctx, s.priority())
	} else {
		err = s.settle(ctx)
	}
	if err = errors.Join(err, s.noteReplaced(ctx)); err != nil {
		return err
	}
	// The event is either late, or ahead of what GitHub's API shows.
	if t.Kind == task.Follow && t.Head != "" && t.Head != s.Head && time.Since(s.attempt.Created) < lateCommitTime {
		return later(queue.Pause(s.attempt.Delays+2, lateCommitTime/4))
	}
	return nil
}

// keptReplaced is more pushes than a pull request gets while its webhooks are late.
const keptReplaced = 16

// noteReplaced records the head that an event has replaced, so that a late event of that head stops asking GitHub for it.
func (s *subject) noteReplaced(ctx context.Context) error {
	t := s.task
	if t.Base == "" || s.attempt.Delays > 0 {
		return nil
	}
	s.Replaced = append(s.Replaced[max(len(s.Replaced)+1-keptReplaced, 0):], t.Base)
	return s.save(ctx)
}

// adopt takes over the head's runs from a lost database, or from before the pull request
// was closed. It reports whether the newest is a verdict. If a plan gave that, it is made again.
func (s *subject) adopt(ctx context.Context) (finished bool, err error) {
	runs, err := s.github.Runs(ctx, s.Head)
	if err != nil {
		return false, err
	}
	for _, found := range runs {
		if rest, ours := strings.CutPrefix(found.Tag, s.key+"/"); ours {
			how, _, _ := strings.Cut(rest, "/")
			s.abandon()
			s.Run = run{Run: found, Mode: mode(how), Done: found.Conclusion != "", Verdict: checks.Conclusion(found.Conclusion)}
			finished = slices.Contains([]string{"success", "failure", "action_required"}, found.Conclusion) && !strings.HasSuffix(found.Title, willRetry)
		}
	}
	if !finished {
		return false, nil
	}
	s.Shown, s.Approved = s.Run.Started, s.Run.Mode == planning
	if err := s.save(ctx); err != nil {
		return false, err
	}
	if s.planned() {
		if err := s.askToReplan(ctx, s.state, ""); err != nil {
			return false, err
		}
	}
	return true, s.settle(ctx)
}

// rerun answers GitHub's re-run buttons. They end an override, and approve no fork.
func (j *job) rerun(ctx context.Context) error {
	states, err := j.states.All(ctx)
	if err != nil {
		return err
	}
	for key, stored := range states {
		if stored.Head == j.task.Head {
			err = errors.Join(err, j.with(ctx, key, (*subject).again))
		}
	}
	return err
}

func (s *subject) again(ctx context.Context) error {
	if !s.Open || s.Head != s.task.Head || s.Run.Cause == s.task.Delivery {
		return s.settle(ctx)
	}
	s.Override = task.Comment{}
	return s.begin(ctx, forPeople)
}
