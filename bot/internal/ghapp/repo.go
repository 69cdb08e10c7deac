package ghapp

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-github/v66/github"
)

// A Repo is the App's access to one repository. It is safe for concurrent use.
type Repo struct {
	app         *App
	owner, name string
	limiter     *limiter
	gitToken    *token
	// polled is api for what is read at every sweep. Its requests are conditional.
	api, polled *github.Client
}

// Repo returns access to owner/name, with tokens that are good for nothing else.
func (a *App) Repo(fullName string) *Repo {
	owner, name, _ := strings.Cut(fullName, "/")
	r := &Repo{app: a, owner: owner, name: name, limiter: a.limiter(strings.ToLower(owner))}
	apiToken := &token{repo: r}
	r.api, r.polled = newClient(a.apiURL, apiToken), newClient(a.apiURL, &conditional{next: apiToken})
	r.gitToken = &token{repo: r, permissions: &github.InstallationPermissions{Contents: new("read")}}
	return r
}

// limiter returns the one that an account's repositories share, as they share its installation.
func (a *App) limiter(account string) *limiter {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.accounts[account] == nil {
		a.accounts[account] = &limiter{next: a.network}
		if tell := a.options.Remaining; tell != nil {
			a.accounts[account].remaining = func(requests int) { tell(account, requests) }
		}
	}
	return a.accounts[account]
}

// URL returns the repository's address, for the web and for Git.
func (r *Repo) URL() string {
	return strings.TrimSuffix(r.app.options.URL, "/") + "/" + r.owner + "/" + r.name
}

// Paused returns a [LimitError] while calls would fail with one.
func (r *Repo) Paused() error { return r.limiter.paused() }

// Installation returns what the App was granted on the repository.
func (r *Repo) Installation(ctx context.Context) (Grants, error) {
	return r.app.grants(ctx, "repos/"+r.owner+"/"+r.name+"/installation")
}

// A Pull is a pull request.
type Pull struct {
	Number int
	Open   bool
	// Head is a commit, and Branch is what it is to be merged into.
	Head, Branch string
	// Fork is set if the head comes from another repository, and Bot if a bot opened the pull request.
	Fork, Bot bool
	// Merge is set once the pull request is merged.
	Merge Merge `json:",omitzero"`
}

// A Merge is the end of a pull request that was merged, squashed or rebased.
type Merge struct {
	// Commit is the last one that it put on the branch.
	Commit string
	At     time.Time
}

func newPull(p *github.PullRequest) Pull {
	head, base := p.GetHead(), p.GetBase()
	pull := Pull{
		Number: p.GetNumber(), Open: p.GetState() == "open", Head: head.GetSHA(), Branch: base.GetRef(),
		Fork: head.GetRepo() == nil || head.GetRepo().GetID() != base.GetRepo().GetID(),
		Bot:  p.GetUser().GetType() == "Bot",
	}
	if p.GetMerged() {
		pull.Merge = Merge{p.GetMergeCommitSHA(), p.GetMergedAt().Time}
	}
	return pull
}

// Pull returns a pull request as it is now.
func (r *Repo) Pull(ctx context.Context, number int) (Pull, error) {
	pull, _, err := get(ctx, func() (*github.PullRequest, *github.Response, error) {
		return r.api.PullRequests.Get(ctx, r.owner, r.name, number)
	})
	return newPull(pull), err
}

// OpenPulls lists the open pull requests.
func (r *Repo) OpenPulls(ctx context.Context) ([]Pull, error) {
	listed, err := list(ctx, func(page github.ListOptions) ([]*github.PullRequest, *github.Response, error) {
		return r.polled.PullRequests.List(ctx, r.owner, r.name, &github.PullRequestListOptions{State: "open", ListOptions: page})
	})
	pulls := make([]Pull, len(listed))
	for i, pull := range listed {
		pulls[i] = newPull(pull)
	}
	return pulls, err
}

// Permission returns a user's: "admin", "write", "read" or "none".
func (r *Repo) Permission(ctx context.Context, login string) (string, error) {
	level, _, err := get(ctx, func() (*github.RepositoryPermissionLevel, *github.Response, error) {
		return r.api.Repositories.GetPermissionLevel(ctx, r.owner, r.name, login)
	})
	if Status(err) == http.StatusNotFound {
		return "none", nil
	}
	return level.GetPermission(), err
}
