package review

import (
	"context"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/task"
	"github.com/preflux/preflux/checks"
)

const help = "Write one of these on a line of its own:\n\n" +
	"- `/recheck` plans this commit again. For a fork, it also lets the commit be planned.\n" +
	"- `/preflux accept` passes a waiting check for the findings that it shows. An approving review does the same. Neither passes an error.\n" +
	"- `/preflux override REASON` passes the check whatever it says. It is for admins, and for those whom preflux's configuration names."

// command deals with a command, if its author has write access or may override.
func (j *job) command(ctx context.Context) error {
	who, err := j.person(ctx, j.task.Comment.Author)
	if err != nil {
		return err
	}
	if !who.mayWrite() && (j.task.Kind != task.Override || !j.mayOverride(who)) {
		j.log.InfoContext(ctx, "ignored a command from someone who may not give it", "author", who.login, "permission", who.permission)
		return nil
	}
	return j.with(ctx, pullKey(j.task.Pull), func(s *subject, ctx context.Context) error { return s.obey(ctx, who) })
}

func (j *job) mayOverride(who person) bool {
	return who.isAdmin() || who.isAmong(j.service.Overriders...)
}

// An answer is what becomes of a command.
type answer struct {
	obeyed bool
	// reply, if set, is written to the command's author.
	reply string
}

// obey deals with a command once, however often it is delivered.
func (s *subject) obey(ctx context.Context, who person) error {
	comment := s.task.Comment
	moved, err := s.refresh(ctx, s.task.Pull)
	if err != nil {
		return err
	}
	if !s.Open {
		return s.close(ctx)
	}
	var a answer
	obeyed, known := s.Commands[comment.ID]
	// A /recheck and an override undo each other, so one that arrives after a later one is dropped.
	overtaken := comment.ID <= s.LastCommand && (s.task.Kind == task.Recheck || s.task.Kind == task.Override)
	if !known && !overtaken {
		if a, err = s.take(ctx, who, comment); err != nil {
			return err
		}
		if s.Commands == nil {
			s.Commands = map[int64]bool{}
		}
		s.Commands[comment.ID], obeyed, known = a.obeyed, a.obeyed, true
	}
	switch {
	case a.obeyed && s.task.Kind != task.Help:
		err = s.begin(ctx, forPeople)
	case moved:
		err = s.begin(ctx, s.priority())
	default:
		if err = s.save(ctx); err == nil {
			err = s.settle(ctx)
		}
	}
	if err == nil && known {
		s.respond(ctx, comment, answer{obeyed, a.reply})
	}
	return err
}

// respond does its best: the command has had its effect either way.
func (s *subject) respond(ctx context.Context, comment task.Comment, a answer) {
	reaction := "eyes"
	if !a.obeyed {
		reaction = "confused"
	}
	if a.reply != "" {
		if err := s.github.Reply(ctx, s.Number, comment.Author, a.reply); err != nil {
			s.log.WarnContext(ctx, "cannot reply to a command", "error", err)
		}
	}
	if err := s.github.React(ctx, comment.ID, reaction); err != nil {
		s.log.WarnContext(ctx, "cannot react to a command", "error", err)
	}
}

// take applies a command to the revision, if it can have been meant for it. A
// comment names no commit, so it vouches only for a head whose check its author could see.
func (s *subject) take(ctx context.Context, who person, comment task.Comment) (a answer, err error) {
	seen := !s.Shown.IsZero() && s.Shown.Before(comment.Written)
	switch kind := s.task.Kind; {
	case comment.Edited:
		a.reply = "Your comment was edited, perhaps by someone else, so its command does not count. Write it in a new comment."
	case kind == task.Help && comment.Reason != "":
		a.reply = checks.Code("/preflux "+ghapp.Cut(comment.Reason, 40)) + " is not a command. " + help
	case kind == task.Help:
		a = answer{true, help}
	case kind == task.Accept:
		a.obeyed, a.reply, err = s.accept(ctx, who, comment.Written)
	case kind == task.Override && !s.mayOverride(who):
		a.reply = "Only an admin of this repository, or someone whom preflux's configuration names, can override the check."
	case kind == task.Override && comment.Reason == "":
		a.reply = "An override needs a reason on the same line, as in `/preflux override the shop is down`."
	case !seen && (kind == task.Override || s.Fork):
		a.reply = "Your comment is older than the check of the latest commit, which you may not have seen. Read that commit, and write the command again."
	case kind == task.Override:
		s.Override, s.LastCommand, a.obeyed = comment, comment.ID, true
		s.log.WarnContext(ctx, "a check was overridden", "head", s.Head, "author", comment.Author, "reason", comment.Reason)
	default:
		s.Approved, s.Override, s.LastCommand, a.obeyed = true, task.Comment{}, comment.ID, true
	}
	if !a.obeyed && err == nil {
		s.log.InfoContext(ctx, "refused a command", "head", s.Head, "author", comment.Author, "why", a.reply)
	}
	return a, err
}
