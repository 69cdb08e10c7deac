package ghapp

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/google/go-github/v66/github"
)

// tokenMargin is the life that a token must have left, which covers a long fetch.
const tokenMargin = 15 * time.Minute

// A token is an installation token for one repository, renewed as needed.
type token struct {
	repo        *Repo
	permissions *github.InstallationPermissions // nil for all that the App has

	mu      sync.Mutex
	value   string
	expires time.Time
}

func (t *token) get(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Until(t.expires) > tokenMargin {
		return t.value, nil
	}
	// The installation is looked up each time, since installing the App again changes its id.
	r := t.repo
	installation, _, err := r.app.api.Apps.FindRepositoryInstallation(ctx, r.owner, r.name)
	if err != nil {
		return "", fmt.Errorf("finding the App's installation on %s/%s: %w", r.owner, r.name, err)
	}
	minted, _, err := r.app.api.Apps.CreateInstallationToken(ctx, installation.GetID(),
		&github.InstallationTokenOptions{Repositories: []string{r.name}, Permissions: t.permissions})
	if err != nil {
		return "", fmt.Errorf("getting a token for %s/%s: %w", r.owner, r.name, err)
	}
	t.value, t.expires = minted.GetToken(), minted.GetExpiresAt().Time
	return t.value, nil
}

// reject forgets a value that GitHub no longer takes.
func (t *token) reject(value string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.value == value {
		t.expires = time.Time{}
	}
}

// RoundTrip sends a request with the token.
func (t *token) RoundTrip(req *http.Request) (*http.Response, error) {
	value, err := t.get(req.Context())
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+value)
	resp, err := t.repo.limiter.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusUnauthorized {
		t.reject(value)
	}
	return resp, err
}
