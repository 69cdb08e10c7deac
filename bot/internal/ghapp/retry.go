package ghapp

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/google/go-github/v66/github"
)

const (
	tries        = 6
	firstPause   = 50 * time.Millisecond
	longestPause = 2 * time.Second
	// retryTime ends the tries sooner if each of them hangs. It outlasts a token's youth.
	retryTime = youngUntilAccepted + 15*time.Second
)

// Status returns the HTTP status with which GitHub refused a call, or 0.
func Status(err error) int {
	if refusal, ok := errors.AsType[*github.ErrorResponse](err); ok {
		return refusal.Response.StatusCode
	}
	return 0
}

// Refused reports whether asking again would get the same refusal.
func Refused(err error) bool {
	status := Status(err)
	return status != 0 && status < http.StatusInternalServerError && status != http.StatusUnauthorized || errors.Is(err, ErrGitRefused)
}

// retry calls try until it succeeds, is refused or limited, or has failed a few times.
func retry(ctx context.Context, try func() error) error {
	pauses := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(firstPause), backoff.WithMultiplier(2), backoff.WithMaxInterval(longestPause), backoff.WithMaxElapsedTime(retryTime))
	failures := 0
	return backoff.Retry(func() error {
		err := try()
		if err == nil || errors.Is(err, errYoungToken) {
			return err // A token's age ends the wait for it.
		}
		if spent, ok := errors.AsType[*github.RateLimitError](err); ok {
			err = &LimitError{Until: spent.Rate.Reset.Time} // go-github saw the last request go.
		}
		_, limited := errors.AsType[*LimitError](err)
		// A 401 that lasts means a wrong key or clock.
		if failures++; limited || Refused(err) || failures == tries || failures > 2 && Status(err) == http.StatusUnauthorized {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(pauses, ctx))
}

// get retries a call that does no harm when repeated.
func get[T any](ctx context.Context, call func() (T, *github.Response, error)) (value T, resp *github.Response, err error) {
	err = retry(ctx, func() (err error) {
		value, resp, err = call()
		return err
	})
	return value, resp, err
}

// read gets a path, for which go-github has no fitting type.
func read(ctx context.Context, api *github.Client, path string, into any) error {
	return retry(ctx, func() error {
		req, err := api.NewRequest(http.MethodGet, path, nil)
		if err == nil {
			_, err = api.Do(ctx, req, into)
		}
		return err
	})
}

// fetch makes one try at what [read] does, for a caller that needs the response too.
func fetch[T any](ctx context.Context, api *github.Client, path string) (value T, resp *github.Response, err error) {
	req, err := api.NewRequest(http.MethodGet, path, nil)
	if err == nil {
		resp, err = api.Do(ctx, req, &value)
	}
	return value, resp, err
}

// list gets every page.
func list[T any](ctx context.Context, call func(github.ListOptions) ([]T, *github.Response, error)) ([]T, error) {
	var all []T
	options := github.ListOptions{PerPage: perPage}
	for {
		page, resp, err := get(ctx, func() ([]T, *github.Response, error) { return call(options) })
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
		if options.Page = resp.NextPage; options.Page == 0 {
			return all, nil
		}
	}
}
