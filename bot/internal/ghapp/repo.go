package ghapp

import (
	"context"
	"net/http"
	"strings"

	"github.com/google/go-github/v66/github"
)

// A Repo is the App's access to one repository. It is safe for concurrent use.
type Repo struct {
	app         *App
	owner, name string
	limiter     *limiter
	gitToken    *token
	// polled is api for what is read again and again. Its requests are conditional.
	api, polled *github.Client
}

// Repo returns access to owner/name, with tokens that are good for nothing else.
func (a *App) Repo(fullName string) *Repo {
	owner, name, _ := strings.Cut(fullName, "/")
	r := &Repo{app: a, owner: owner, name: name, limiter: a.limiter(strings.ToLower(owner))}
	apiToken := &token{repo: r}
	r.api, r.polled = newClient(a.apiURL, apiToken), newClient(a.apiURL, newConditional(apiToken))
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

// Short returns a [LimitError] while so little is left of the hourly limit that only urgent work should use it.
func (r *Repo) Short() error { return r.limiter.short() }

// Installation returns what the App was granted on the repository.
func (r *Repo) Installation(ctx context.Context) (Grants, error) {
	return r.app.grants(ctx, "repos/"+r.owner+"/"+r.name+"/installation")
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
