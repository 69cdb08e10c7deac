package ghapp

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"
)

// MaxText is the size in bytes that fits both a comment, with its marker, and a check run's summary.
const MaxText = 64_000

// Cut shortens text to about so many bytes.
func Cut(text string, size int) string {
	if len(text) <= size {
		return text
	}
	return strings.ToValidUTF8(text[:size], "") + "…"
}

// A Comment is the App's one comment on a pull request.
type Comment struct {
	Pull int
	// ID is what SetComment last returned, or 0.
	ID   int64
	Text string
	// EditOnly leaves a pull request without a comment as it is.
	EditOnly bool
}

// SetComment edits or creates the comment, and returns its id. That is 0 if there is none, also because
// GitHub's limit on new comments leaves no room for it now. Calls for one pull request must take turns.
func (r *Repo) SetComment(ctx context.Context, c Comment) (int64, error) {
	body := &github.IssueComment{Body: new(r.marker() + c.Text)}
	err := retry(ctx, func() (err error) {
		if c.ID != 0 {
			if _, _, err = r.api.Issues.EditComment(ctx, r.owner, r.name, c.ID, body); Status(err) != http.StatusNotFound {
				return err
			}
		}
		// Looking first also finds a comment whose creation was never answered.
		if c.ID, err = r.findComment(ctx, c.Pull); err != nil {
			return err
		}
		if c.ID != 0 {
			_, _, err = r.api.Issues.EditComment(ctx, r.owner, r.name, c.ID, body)
		} else if !c.EditOnly && r.limiter.comments.take(time.Now()) {
			var created *github.IssueComment
			created, _, err = r.api.Issues.CreateComment(ctx, r.owner, r.name, c.Pull, body)
			c.ID = created.GetID()
		}
		return err
	})
	return c.ID, err
}

// MayComment reports whether GitHub's limit on new comments has room for one.
func (r *Repo) MayComment() bool { return r.limiter.comments.hasRoom(time.Now()) }

// Reply adds a comment that addresses someone, if GitHub's limit has room. It tries once, since a second try could repeat it.
func (r *Repo) Reply(ctx context.Context, pull int, login, text string) error {
	if !r.limiter.comments.take(time.Now()) {
		return errors.New("GitHub's limit on new comments has no room for it")
	}
	_, _, err := r.api.Issues.CreateComment(ctx, r.owner, r.name, pull, &github.IssueComment{Body: new("@" + login + " " + text)})
	return err
}

func (r *Repo) marker() string {
	return "<!-- preflux:" + url.QueryEscape(r.app.options.CheckName) + " -->\n"
}

// findComment goes by marker and author, since anyone can copy a marker. Of several, it keeps the first.
func (r *Repo) findComment(ctx context.Context, pull int) (id int64, err error) {
	login, err := r.app.botLogin(ctx)
	if err != nil {
		return 0, err
	}
	comments, err := list(ctx, func(page github.ListOptions) ([]*github.IssueComment, *github.Response, error) {
		return r.api.Issues.ListComments(ctx, r.owner, r.name, pull, &github.IssueListCommentsOptions{ListOptions: page})
	})
	for _, c := range comments {
		switch {
		case c.GetUser().GetLogin() != login || !strings.HasPrefix(c.GetBody(), strings.TrimSpace(r.marker())):
		case id == 0:
			id = c.GetID()
		default:
			if _, err := r.api.Issues.DeleteComment(ctx, r.owner, r.name, c.GetID()); err != nil && !Refused(err) {
				return 0, err
			}
		}
	}
	return id, err
}

// React puts a reaction, such as "eyes", on a comment.
func (r *Repo) React(ctx context.Context, comment int64, reaction string) error {
	return retry(ctx, func() error {
		_, _, err := r.api.Reactions.CreateIssueCommentReaction(ctx, r.owner, r.name, comment, reaction)
		return err
	})
}

// A Posted is a comment by anyone, on a pull request or an issue.
type Posted struct {
	ID           int64
	Number       int
	Author, Body string
	// Written is by GitHub's clock.
	Written     time.Time
	Bot, Edited bool
}

// CommentsSince lists the repository's comments that were written at that time or
// later, the oldest first. With Latest, it stops at the newest hundred.
func (r *Repo) CommentsSince(ctx context.Context, since time.Time, latest bool) ([]Posted, error) {
	options := github.IssueListCommentsOptions{Sort: new("created"), Direction: new("desc")}
	if !since.IsZero() {
		options.Since = new(since.UTC().Add(-time.Second)) // GitHub lists those that were updated after it.
	}
	listed, err := list(ctx, func(page github.ListOptions) ([]*github.IssueComment, *github.Response, error) {
		options.ListOptions = page
		comments, resp, err := r.polled.Issues.ListComments(ctx, r.owner, r.name, 0, &options)
		if err == nil && latest {
			resp.NextPage = 0
		}
		return comments, resp, err
	})
	var posted []Posted
	for _, c := range slices.Backward(listed) {
		if written := c.GetCreatedAt().Time; !written.Before(since) {
			number, _ := strconv.Atoi(path.Base(c.GetIssueURL()))
			posted = append(posted, Posted{
				ID: c.GetID(), Number: number, Author: c.GetUser().GetLogin(), Body: c.GetBody(), Written: written,
				// GitHub sometimes dates a new comment's update a second after its creation.
				Bot: c.GetUser().GetType() != "User", Edited: c.GetUpdatedAt().Sub(written) > time.Second,
			})
		}
	}
	return posted, err
}
