package ghapp

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/google/go-github/v66/github"
)

const (
	tries      = 6
	firstPause = 50 * time.Millisecond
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
	return status != 0 && status < http.StatusInternalServerError && status != http.StatusUnauthorized
}

// retry calls try until it succeeds, is refused or limited, or has failed a few times.
func retry(ctx context.Context, try func() error) error {
	for n := 1; ; n++ {
		err := try()
		if spent, ok := errors.AsType[*github.RateLimitError](err); ok {
			return &LimitError{Until: spent.Rate.Reset.Time} // go-github saw the last request go.
		}
		_, limited := errors.AsType[*LimitError](err)
		// One 401 is a token that has expired. Two are a wrong key or clock.
		if err == nil || limited || Refused(err) || n == tries || n > 2 && Status(err) == http.StatusUnauthorized {
			return err
		}
		pause := firstPause << (n - 1)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause + rand.N(pause/2)):
		}
	}
}

// get retries a call that does no harm when repeated.
func get[T any](ctx context.Context, call func() (T, *github.Response, error)) (value T, resp *github.Response, err error) {
	err = retry(ctx, func() (err error) {
		value, resp, err = call()
		return err
	})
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
