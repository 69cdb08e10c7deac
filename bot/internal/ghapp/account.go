package ghapp

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-github/v66/github"
)

// IsOrganization tells an organization from a person. It asks once, and without credentials,
// which a GitHub Enterprise host may refuse.
func IsOrganization(ctx context.Context, webURL, login string) (bool, error) {
	apiURL, err := apiURL(webURL)
	if err != nil {
		return false, err
	}
	account, _, err := newClient(apiURL, http.DefaultTransport).Users.Get(ctx, url.PathEscape(login))
	return account.GetType() == "Organization", err
}

// An Account is the App's installation on an organization or a person. It is safe for concurrent use.
type Account struct{ polled *github.Client }

// Account returns access to an account, with tokens that can only list its repositories.
func (a *App) Account(login string) *Account {
	all := &Repo{app: a, owner: login, limiter: a.limiter(strings.ToLower(login))}
	return &Account{newClient(a.apiURL, newConditional(&token{repo: all, permissions: &github.InstallationPermissions{Metadata: new("read")}}))}
}

// Repositories returns those that the App is installed on, as owner/name, but for archived ones.
func (a *Account) Repositories(ctx context.Context) (names []string, err error) {
	repos, err := list(ctx, func(page github.ListOptions) ([]*github.Repository, *github.Response, error) {
		listed, resp, err := a.polled.Apps.ListRepos(ctx, &page)
		if err != nil {
			return nil, resp, err
		}
		return listed.Repositories, resp, nil
	})
	for _, repo := range repos {
		if !repo.GetArchived() {
			names = append(names, repo.GetFullName())
		}
	}
	return names, err
}

// installationOn finds the App's installation on an organization or, failing that, on a person.
func (a *App) installationOn(ctx context.Context, login string) (*github.Installation, error) {
	installation, _, err := a.api.Apps.FindOrganizationInstallation(ctx, login)
	if Status(err) == http.StatusNotFound {
		installation, _, err = a.api.Apps.FindUserInstallation(ctx, login)
	}
	return installation, err
}
