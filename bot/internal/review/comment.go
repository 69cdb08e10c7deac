package review

import (
	"context"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

// Comments says which pull requests get a comment. Any other value than these means all.
type Comments string

const (
	whenReady Comments = "ready"
	never     Comments = "never"
)

// wantsComment reports whether a pull request that has no comment should get one.
func (r *repo) wantsComment(p ghapp.Pull) bool {
	return r.Comments != never && (r.Comments != whenReady || !p.Draft)
}

// comment sets the pull request's comment. With editOnly, one that has none gets none.
func (s *subject) comment(ctx context.Context, text string, editOnly bool) error {
	if s.isGroup() {
		return nil
	}
	if err := s.comments.Put(ctx, s.key, text); err != nil {
		return err
	}
	s.Unwritten = !editOnly
	return s.writeComment(ctx, text)
}

// writeComment leaves a comment that must wait for later. Neither that nor a refusal, as in a locked conversation, holds up the check.
func (s *subject) writeComment(ctx context.Context, text string) error {
	id, err := s.github.SetComment(ctx, ghapp.Comment{Pull: s.Number, ID: s.Comment, Text: text, EditOnly: !s.Unwritten || !s.wantsComment(s.Pull)})
	if ghapp.Refused(err) {
		s.log.WarnContext(ctx, "GitHub refused the comment", "error", err)
		s.Unwritten = false
		return nil
	}
	s.Comment, s.Unwritten = id, s.Unwritten && id == 0
	return err
}

// owesComment reports whether a comment has waited for GitHub's limit, or for a draft to be ready.
func (r *repo) owesComment(s state) bool {
	return s.Open && s.Unwritten && s.Run.Done && r.wantsComment(s.Pull)
}

func (s *subject) writeOwedComment(ctx context.Context) error {
	if !s.owesComment(s.state) {
		return nil
	}
	text, err := s.comments.Get(ctx, s.key)
	if err == nil {
		err = s.writeComment(ctx, text)
	}
	if err != nil {
		return err
	}
	return s.save(ctx)
}
