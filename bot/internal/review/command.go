package review

import (
	"context"
	"slices"
	"strings"

	"github.com/preflux/preflux/bot/internal/task"
)

// command obeys /recheck or /preflux override, if its author may give it.
func (j *job) command(ctx context.Context) error {
	author := j.task.Comment.Author
	permission, err := j.github.Permission(ctx, author)
	if err != nil {
		return err
	}
	allowed := permission == "admin"
	if j.task.Kind == task.Recheck {
		allowed = allowed || permission == "write"
	} else {
		allowed = allowed || slices.ContainsFunc(j.service.Overriders, func(login string) bool { return strings.EqualFold(login, author) })
	}
	if !allowed {
		j.log.InfoContext(ctx, "ignored a command from someone who may not give it", "author", author, "permission", permission)
		return nil
	}
	return j.with(ctx, pullKey(j.task.Pull), (*subject).obey)
}

func (s *subject) obey(ctx context.Context) error {
	comment := s.task.Comment
	moved, err := s.refresh(ctx, s.task.Pull)
	if err != nil {
		return err
	}
	if !s.Open {
		return s.close(ctx)
	}
	taken := comment.ID > s.LastCommand && s.take(ctx, comment)
	switch {
	case taken:
		err = s.begin(ctx, forPeople)
	case moved:
		err = s.begin(ctx, s.priority())
	default:
		err = s.settle(ctx)
	}
	if err != nil || comment.ID < s.LastCommand {
		return err
	}
	reaction := "confused"
	if comment.ID == s.LastCommand {
		reaction = "eyes"
	}
	if err := s.github.React(ctx, comment.ID, reaction); err != nil {
		s.log.WarnContext(ctx, "cannot react to a command", "error", err)
	}
	return nil
}

// take applies a command to the revision, if it can have been meant for it. A
// comment names no commit, so it vouches only for a head whose check its author could see.
func (s *subject) take(ctx context.Context, comment task.Comment) bool {
	seen := !s.Shown.IsZero() && s.Shown.Before(comment.Written)
	switch {
	case comment.Edited:
		s.log.InfoContext(ctx, "refused a command in a comment that was edited", "author", comment.Author)
		return false
	case s.task.Kind == task.Recheck && (seen || !s.Fork):
		s.Approved, s.Override = true, task.Comment{}
	case s.task.Kind == task.Override && seen && comment.Reason != "":
		s.Override = comment
		s.log.WarnContext(ctx, "a check was overridden", "head", s.Head, "author", comment.Author, "reason", comment.Reason)
	default:
		s.log.InfoContext(ctx, "refused a command that is older than the head's check, or gives no reason", "head", s.Head, "author", comment.Author)
		return false
	}
	s.LastCommand = comment.ID
	return true
}
