package ghapp

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-github/v66/github"
)

// The reasons why a configured repository cannot be served.
var (
	ErrMoved    = errors.New("the repository was renamed or transferred")
	ErrArchived = errors.New("the repository is archived, so it takes no checks or comments")
)

// Unservable returns [ErrMoved] or [ErrArchived] if that is what an error means, and else nil.
func Unservable(err error) error {
	switch status := Status(err); {
	case errors.Is(err, ErrMoved), status == http.StatusMovedPermanently, status == http.StatusTemporaryRedirect:
		return ErrMoved
	case errors.Is(err, ErrArchived), status == http.StatusForbidden && strings.Contains(err.Error(), "was archived"):
		return ErrArchived
	}
	return nil
}

// Remedy says what an operator can do about [ErrMoved] or [ErrArchived].
func Remedy(cause error) string {
	if errors.Is(cause, ErrMoved) {
		return "Give its new name under repositories in the configuration, and install the App on it if it has a new owner."
	}
	return "Unarchive it, or remove it from repositories in the configuration."
}

// NeedsPaidPlan reports whether GitHub refused a feature that its free plan lacks in a private repository.
func NeedsPaidPlan(err error) bool {
	return Status(err) == http.StatusForbidden && strings.Contains(err.Error(), "make this repository public")
}

// DefaultBranch returns the repository's default branch, or an error that [Unservable] knows.
func (r *Repo) DefaultBranch(ctx context.Context) (string, error) {
	repo, _, err := get(ctx, func() (*github.Repository, *github.Response, error) {
		return r.polled.Repositories.Get(ctx, r.owner, r.name)
	})
	if repo.GetArchived() {
		err = ErrArchived
	}
	return repo.GetDefaultBranch(), err
}

// Requires reports whether a ruleset or the branch's protection requires the App's check there.
func (r *Repo) Requires(ctx context.Context, branch string) (bool, error) {
	// go-github refuses a list of rules that has a type which it does not know.
	type check struct {
		Context     string `json:"context"`
		App         int64  `json:"app_id"`
		Integration int64  `json:"integration_id"`
	}
	var rules []struct {
		Parameters struct {
			Checks []check `json:"required_status_checks"`
		} `json:"parameters"`
	}
	var classic struct {
		Protection struct {
			Required struct {
				Checks []check `json:"checks"`
			} `json:"required_status_checks"`
		} `json:"protection"`
	}
	repo, branch := "repos/"+r.owner+"/"+r.name, url.PathEscape(branch)
	err := errors.Join(read(ctx, r.api, repo+"/rules/branches/"+branch+"?per_page=100", &rules), read(ctx, r.api, repo+"/branches/"+branch, &classic))
	required := classic.Protection.Required.Checks
	for _, rule := range rules {
		required = append(required, rule.Parameters.Checks...)
	}
	if slices.ContainsFunc(required, func(c check) bool {
		source := cmp.Or(c.App, c.Integration)
		return c.Context == r.app.options.CheckName && (source <= 0 || source == r.app.options.ID)
	}) {
		return true, nil
	}
	return false, err
}
