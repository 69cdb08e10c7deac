package ghapp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v66/github"
)

// GitHub can refuse a token for some seconds after issuing it, and a replacement
// would fare no better. These are the ages up to which a token is tried again.
const (
	youngUntilAccepted = 30 * time.Second
	youngOnceAccepted  = 5 * time.Second
)

var (
	// ErrGitRefused says that GitHub's Git server refused the token or the repository's name.
	ErrGitRefused = errors.New("GitHub refuses access to the repository")

	errYoungToken   = errors.New("GitHub does not accept a new token yet")
	errRevokedToken = errors.New("GitHub no longer accepts a token")
)

// A token is an installation token, which ghinstallation issues and renews.
// It is for one repository or, if that has no name, for all of its owner's.
type token struct {
	repo        *Repo
	permissions *github.InstallationPermissions // nil for all that the App has

	mu       sync.Mutex
	source   *ghinstallation.Transport // nil if the next token needs a new one
	value    string
	issued   time.Time
	accepted bool
}

func (t *token) get(ctx context.Context) (value string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.source == nil {
		if t.source, err = t.newSource(ctx); err != nil {
			return "", err
		}
	}
	if value, err = t.source.Token(ctx); err != nil {
		t.source = nil // Installing the App again changes the installation's id.
		if failed, ok := errors.AsType[*ghinstallation.HTTPError](err); ok && failed.Response != nil {
			defer failed.Response.Body.Close() //nolint:errcheck // It was only read.
			err = github.CheckResponse(failed.Response)
		}
		return "", fmt.Errorf("getting a token for %s/%s: %w", t.repo.owner, t.repo.name, err)
	}
	if value != t.value {
		t.value, t.issued, t.accepted = value, time.Now(), false
	}
	return value, nil
}

func (t *token) newSource(ctx context.Context) (*ghinstallation.Transport, error) {
	r := t.repo
	options := &github.InstallationTokenOptions{Permissions: t.permissions}
	var installation *github.Installation
	var err error
	if r.name == "" {
		installation, err = r.app.installationOn(ctx, r.owner)
	} else {
		options.Repositories = []string{r.name}
		installation, _, err = r.app.api.Apps.FindRepositoryInstallation(ctx, r.owner, r.name)
	}
	if err != nil {
		return nil, fmt.Errorf("finding the App's installation on %s/%s: %w", r.owner, r.name, err)
	}
	signer := *r.app.signer // A Transport writes to its signer, so each has its own.
	source := ghinstallation.NewFromAppsTransport(&signer, installation.GetID())
	source.BaseURL = r.app.apiURL.String()
	source.InstallationTokenOptions = options
	return source, nil
}

func (t *token) accept(value string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.accepted = t.accepted || t.value == value
}

// untried reports whether a value is young and has never been accepted, so that any refusal may be for its age.
func (t *token) untried(value string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.value == value && !t.accepted && time.Since(t.issued) < youngUntilAccepted
}

// reject notes that GitHub did not take a value, and replaces it unless it is
// young. It returns why another try may succeed, or nil if nothing suggests that.
func (t *token) reject(value string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch age := time.Since(t.issued); {
	case t.value != value:
		return errRevokedToken
	case age < youngOnceAccepted, age < youngUntilAccepted && !t.accepted:
		return errYoungToken
	}
	if t.source = nil; t.accepted {
		return errRevokedToken
	}
	return nil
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
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode < http.StatusBadRequest:
		t.accept(value)
	case resp.StatusCode == http.StatusUnauthorized:
		err = t.reject(value)
	case resp.StatusCode == http.StatusForbidden && t.untried(value):
		err = errYoungToken
	}
	if err != nil {
		return nil, errors.Join(err, resp.Body.Close())
	}
	return resp, nil
}

// WithGitToken calls use with a token that can only read the repository's contents,
// and again after a temporary error. Use returns [ErrGitRefused] if the token is refused.
func (r *Repo) WithGitToken(ctx context.Context, use func(token string) error) error {
	return retry(ctx, func() error {
		issuing, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		value, err := r.gitToken.get(issuing)
		if err != nil {
			return err
		}
		if err = use(value); err == nil {
			r.gitToken.accept(value)
		} else if errors.Is(err, ErrGitRefused) {
			return cmp.Or(r.gitToken.reject(value), err)
		}
		return err
	})
}
