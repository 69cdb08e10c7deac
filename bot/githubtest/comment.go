package githubtest

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-github/v66/github"
)

const (
	maxCommentBytes   = 65536
	commentsPerMinute = 80
)

// A Comment is one on a pull request.
type Comment struct {
	ID           int64
	Author, Body string
	Reactions    []string

	pull             *Pull
	created, updated time.Time
}

// Comment writes a comment and returns its id. Typing takes the author a second of the server's clock.
func (p *Pull) Comment(author, body string) int64 {
	defer p.lock()()
	p.repo.server.skew += time.Second
	return p.comment(author, body).ID
}

func (p *Pull) comment(author, body string) *Comment {
	r := p.repo
	c := &Comment{ID: r.server.newID(), Author: author, Body: body, pull: p, created: r.server.now()}
	c.updated, p.updated = c.created.Add(time.Second), c.created // GitHub is sometimes that late.
	r.comments = append(r.comments, c)
	issue := github.Issue{Number: &p.Number, State: new(p.state()), PullRequestLinks: &github.PullRequestLinks{URL: &r.URL}}
	r.emit("issue_comment", "created", author, map[string]any{"issue": issue, "comment": c.json()})
	return c
}

// Comments returns those of one author, oldest first.
func (p *Pull) Comments(author string) []Comment {
	defer p.lock()()
	var comments []Comment
	for _, c := range p.repo.comments {
		if c.pull == p && c.Author == author {
			comments = append(comments, *c)
		}
	}
	return comments
}

// EditComment changes a comment's text five seconds later, as anyone with write access can.
func (p *Pull) EditComment(id int64, body string) {
	defer p.lock()()
	p.repo.server.skew += 5 * time.Second
	for _, c := range p.repo.comments {
		if c.ID == id {
			c.Body, c.updated = body, p.repo.server.now()
		}
	}
}

// DeleteComment removes a comment, as anyone with write access can.
func (p *Pull) DeleteComment(id int64) {
	defer p.lock()()
	p.repo.deleteComment(id)
}

func (r *Repo) deleteComment(id int64) {
	r.comments = slices.DeleteFunc(r.comments, func(c *Comment) bool { return c.ID == id })
}

func (c *Comment) json() *github.IssueComment {
	repo := c.pull.repo
	return &github.IssueComment{
		ID: &c.ID, Body: new(c.Body), User: user(c.Author),
		IssueURL:  new(fmt.Sprintf("%s%s/repos/%s/issues/%d", repo.server.URL, apiPrefix, repo.Name, c.pull.Number)),
		CreatedAt: &github.Timestamp{Time: c.created}, UpdatedAt: &github.Timestamp{Time: c.updated},
	}
}

func (c call) comment() *Comment {
	for _, comment := range c.repo.comments {
		if comment.ID == c.number("comment_id") {
			return comment
		}
	}
	return nil
}

func (c call) commentBody() (body string, valid bool) {
	var sent github.IssueComment
	err := c.decode(&sent)
	return sent.GetBody(), err == nil && sent.GetBody() != "" && len(sent.GetBody()) <= maxCommentBytes
}

func (s *Server) listComments(c call) (int, any) {
	p := c.pull("issue_number")
	if p == nil {
		return notFound()
	}
	var comments []*github.IssueComment
	for _, comment := range c.repo.comments {
		if comment.pull == p {
			comments = append(comments, comment.json())
		}
	}
	return http.StatusOK, page(c, "page", comments)
}

func (s *Server) listRepoComments(c call) (int, any) {
	since, _ := time.Parse(time.RFC3339, c.FormValue("since"))
	var comments []*github.IssueComment
	for _, comment := range c.repo.comments {
		if comment.updated.After(since) {
			comments = append(comments, comment.json())
		}
	}
	if c.FormValue("sort") != "" && c.FormValue("direction") == "desc" {
		slices.Reverse(comments)
	}
	return http.StatusOK, page(c, "page", comments)
}

func (s *Server) createComment(c call) (int, any) {
	p := c.pull("issue_number")
	body, valid := c.commentBody()
	switch {
	case p == nil:
		return notFound()
	case !valid:
		return s.invalid(c.Request, "a body of %d bytes", len(body))
	case p.locked:
		return http.StatusForbidden, "Unable to create comment because issue is locked."
	}
	if n := len(s.commented); n >= commentsPerMinute && time.Since(s.commented[n-commentsPerMinute]) < time.Minute {
		s.violate(c.Request, "more than %d new comments in a minute", commentsPerMinute)
		return http.StatusForbidden, "You have exceeded a secondary rate limit."
	}
	s.commented = append(s.commented, time.Now())
	return http.StatusCreated, p.comment(BotLogin, body).json()
}

func (s *Server) editComment(c call) (int, any) {
	comment := c.comment()
	body, valid := c.commentBody()
	switch {
	case comment == nil:
		return notFound()
	case !valid:
		return s.invalid(c.Request, "a body of %d bytes", len(body))
	case comment.Author != BotLogin:
		return s.invalid(c.Request, "an edit to a comment by %s", comment.Author)
	}
	comment.Body, comment.updated = body, s.now()
	return http.StatusOK, comment.json()
}

func (s *Server) deleteComment(c call) (int, any) {
	comment := c.comment()
	switch {
	case comment == nil:
		return notFound()
	case comment.Author != BotLogin:
		return s.invalid(c.Request, "the deletion of a comment by %s", comment.Author)
	}
	c.repo.deleteComment(comment.ID)
	return http.StatusNoContent, nil
}

func (s *Server) react(c call) (int, any) {
	comment := c.comment()
	var reaction github.Reaction
	err := c.decode(&reaction)
	switch content := reaction.GetContent(); {
	case comment == nil:
		return notFound()
	case err != nil || !slices.Contains([]string{"+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"}, content):
		return s.invalid(c.Request, "no reaction %q", content)
	case slices.Contains(comment.Reactions, content):
		return http.StatusOK, reaction
	default:
		comment.Reactions = append(comment.Reactions, content)
		return http.StatusCreated, reaction
	}
}
