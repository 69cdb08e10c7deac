package ghapp

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/google/go-github/v66/github"
)

// A Pull is a pull request.
type Pull struct {
	Number int
	Open   bool
	// Head is a commit. Branch is what it is to be merged into, which in a stack is the stack's base.
	Head, Branch string
	// Fork is set if the head comes from another repository, and Bot if a bot opened the pull request.
	Fork, Bot bool
	Draft     bool `json:",omitzero"`
	// Merge is set once the pull request is merged.
	Merge Merge `json:",omitzero"`
	// Updated is when anything last happened to it, by GitHub's clock.
	Updated time.Time `json:"-"`
}

// A Merge is the end of a pull request that was merged, squashed or rebased.
type Merge struct {
	// Commit is the last one that it put on the branch.
	Commit string
	At     time.Time
}

// pullJSON has the field that go-github lacks.
type pullJSON struct {
	github.PullRequest
	Stack struct {
		Base struct {
			Ref string `json:"ref"`
		} `json:"base"`
	} `json:"stack"`
}

func (p *pullJSON) pull() Pull {
	head, base := p.GetHead(), p.GetBase()
	pull := Pull{
		Number: p.GetNumber(), Open: p.GetState() == "open", Head: head.GetSHA(), Branch: cmp.Or(p.Stack.Base.Ref, base.GetRef()),
		Fork: head.GetRepo() == nil || head.GetRepo().GetID() != base.GetRepo().GetID(),
		Bot:  p.GetUser().GetType() == "Bot", Draft: p.GetDraft(), Updated: p.GetUpdatedAt().Time,
	}
	if p.GetMerged() {
		pull.Merge = Merge{p.GetMergeCommitSHA(), p.GetMergedAt().Time}
	}
	return pull
}

func (r *Repo) readPull(ctx context.Context, number int) (*pullJSON, error) {
	var p pullJSON
	return &p, read(ctx, r.polled, fmt.Sprintf("repos/%s/%s/pulls/%d", r.owner, r.name, number), &p)
}

// Pull returns a pull request as it is now.
func (r *Repo) Pull(ctx context.Context, number int) (Pull, error) {
	p, err := r.readPull(ctx, number)
	return p.pull(), err
}

// OpenPulls lists the open pull requests.
func (r *Repo) OpenPulls(ctx context.Context) ([]Pull, error) {
	listed, err := list(ctx, func(page github.ListOptions) ([]*pullJSON, *github.Response, error) {
		path := fmt.Sprintf("repos/%s/%s/pulls?state=open&per_page=%d&page=%d", r.owner, r.name, page.PerPage, max(page.Page, 1))
		return fetch[[]*pullJSON](ctx, r.polled, path)
	})
	pulls := make([]Pull, len(listed))
	for i, p := range listed {
		pulls[i] = p.pull()
	}
	return pulls, err
}

// An Approval is a person's approving review.
type Approval struct {
	ID             int64
	Author, Commit string
	// Submitted is by GitHub's clock.
	Submitted time.Time
}

// Approvals lists the approving reviews that stand, the oldest first. Bots' are left out.
func (r *Repo) Approvals(ctx context.Context, pull int) ([]Approval, error) {
	reviews, err := list(ctx, func(page github.ListOptions) ([]*github.PullRequestReview, *github.Response, error) {
		return r.polled.PullRequests.ListReviews(ctx, r.owner, r.name, pull, &page)
	})
	var approvals []Approval
	for _, review := range reviews {
		switch author := review.GetUser().GetLogin(); {
		case review.GetUser().GetType() != "User":
		case review.GetState() == "APPROVED":
			approvals = append(approvals, Approval{review.GetID(), author, review.GetCommitID(), review.GetSubmittedAt().Time})
		case review.GetState() == "CHANGES_REQUESTED":
			approvals = slices.DeleteFunc(approvals, func(a Approval) bool { return a.Author == author })
		}
	}
	return approvals, err
}

// Authors are the people behind a pull request, by GitHub's own record. A commit's author is whatever its pusher typed.
type Authors struct {
	Opener string
	// Pushers is nil if GitHub does not tell who pushed, as for a private fork. A deleted account's login is empty.
	Pushers []string
}

// maxActivityPages bounds the reading of a branch's history. Who pushed to a longer one counts as unknown.
const maxActivityPages = 10

// Authors returns who opened a pull request, and who pushed to its branch up to a head.
func (r *Repo) Authors(ctx context.Context, number int, head string) (Authors, error) {
	p, err := r.readPull(ctx, number)
	if err != nil {
		return Authors{}, err
	}
	type activity struct {
		After string      `json:"after"`
		Type  string      `json:"activity_type"`
		Actor github.User `json:"actor"`
	}
	authors := Authors{Opener: p.GetUser().GetLogin()}
	path := "repos/" + cmp.Or(p.GetHead().GetRepo().GetFullName(), r.owner+"/"+r.name) + "/activity?"
	query := url.Values{"ref": {"refs/heads/" + p.GetHead().GetRef()}, "per_page": {fmt.Sprint(perPage)}}
	var pushers []string
	var hasHead bool
	for range maxActivityPages {
		page, resp, err := get(ctx, func() ([]activity, *github.Response, error) {
			return fetch[[]activity](ctx, r.api, path+query.Encode())
		})
		if Refused(err) {
			break
		} else if err != nil {
			return Authors{}, err
		}
		// What is older than the branch's creation happened to another branch of that name.
		created := slices.IndexFunc(page, func(a activity) bool { return a.Type == "branch_creation" })
		if created >= 0 {
			page = page[:created+1]
		}
		for _, a := range page {
			pushers, hasHead = append(pushers, a.Actor.GetLogin()), hasHead || a.After == head
		}
		if created < 0 && resp.After+resp.Cursor != "" {
			query.Set(cursorOf(resp))
			continue
		}
		if hasHead {
			authors.Pushers = slices.Compact(slices.Sorted(slices.Values(pushers)))
		}
		break
	}
	return authors, nil
}

// cursorOf returns the query parameter that leads to the next page.
func cursorOf(resp *github.Response) (key, value string) {
	if resp.After != "" {
		return "after", resp.After
	}
	return "cursor", resp.Cursor
}
