package githubtest

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"
)

// Review submits a review of the head, in a state such as APPROVED. Writing it takes a second of the server's clock.
func (p *Pull) Review(author, state string) {
	defer p.lock()()
	s := p.repo.server
	s.skew += time.Second
	review := github.PullRequestReview{ID: new(s.newID()), User: user(author), State: &state, CommitID: new(p.head), SubmittedAt: &github.Timestamp{Time: s.now()}}
	p.reviews, p.updated = append(p.reviews, new(review)), s.now()
	if slices.Contains(s.events, "pull_request_review") {
		review.State = new(strings.ToLower(state)) // as only webhooks have it
		p.repo.emit("pull_request_review", "submitted", author, map[string]any{"review": review, "pull_request": p.json()})
	}
}

func (s *Server) listReviews(c call) (int, any) {
	if p := c.pull("pull_number"); p != nil {
		return http.StatusOK, page(c, "page", p.reviews)
	}
	return notFound()
}

// An activity is a push, as GitHub records it.
type activity struct {
	Ref   string       `json:"ref"`
	After string       `json:"after"`
	Type  string       `json:"activity_type"`
	Actor *github.User `json:"actor"`
}

func (r *Repo) noteActivity(login, branch, commit string) {
	kind := "push"
	if r.branches[branch] == "" {
		kind = "branch_creation"
	}
	r.activity = append(r.activity, activity{"refs/heads/" + branch, commit, kind, user(login)})
}

func (s *Server) listActivity(c call) (int, any) {
	listed := slices.DeleteFunc(slices.Clone(c.repo.activity), func(a activity) bool { return a.Ref != c.FormValue("ref") })
	slices.Reverse(listed)
	return http.StatusOK, page(c, "after", listed)
}
