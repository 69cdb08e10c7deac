package ghapp

import (
	"context"
	"errors"
	"time"

	"github.com/google/go-github/v66/github"
)

const (
	redeliveryWindow = time.Hour
	redeliveryPages  = 20
	maxDeliveries    = 3
)

// irreplaceable are the events that leave no trace in the list of open pull requests.
var irreplaceable = map[string]string{
	"merge_group": "checks_requested", "issue_comment": "created", "check_run": "rerequested", "check_suite": "rerequested",
}

// Redeliver asks GitHub to send again the commands, re-runs and merge groups of
// the last hour that never arrived. It returns how many there were.
func (a *App) Redeliver(ctx context.Context) (int, error) {
	deliveries, err := a.recentDeliveries(ctx)
	if err != nil {
		return 0, err
	}
	failed, tries := map[string]int64{}, map[string]int{}
	for _, d := range deliveries {
		if action, ok := irreplaceable[d.GetEvent()]; ok && action == d.GetAction() {
			failed[d.GetGUID()] = d.GetID()
		}
		tries[d.GetGUID()]++
		if d.GetStatus() == "OK" {
			tries[d.GetGUID()] += maxDeliveries
		}
	}
	var asked int
	for guid, id := range failed {
		if tries[guid] >= maxDeliveries {
			continue
		}
		if err := retry(ctx, func() error {
			_, _, err := a.api.Apps.RedeliverHookDelivery(ctx, id)
			if _, accepted := errors.AsType[*github.AcceptedError](err); accepted {
				return nil
			}
			return err
		}); err != nil {
			return asked, err
		}
		asked++
	}
	return asked, nil
}

func (a *App) recentDeliveries(ctx context.Context) ([]*github.HookDelivery, error) {
	var recent []*github.HookDelivery
	options := &github.ListCursorOptions{PerPage: perPage}
	for range redeliveryPages {
		page, resp, err := get(ctx, func() ([]*github.HookDelivery, *github.Response, error) {
			return a.api.Apps.ListHookDeliveries(ctx, options)
		})
		if err != nil {
			return nil, err
		}
		for _, d := range page {
			if time.Since(d.GetDeliveredAt().Time) > redeliveryWindow {
				return recent, nil
			}
			recent = append(recent, d)
		}
		if options.Cursor = resp.Cursor; options.Cursor == "" {
			break
		}
	}
	return recent, nil
}

// A Delivery is one of GitHub's tries at sending a webhook.
type Delivery struct {
	At    time.Time
	Event string
	// Status is "OK", or GitHub's words for what went wrong. Code is the answer's HTTP status, if one came.
	Status string
	Code   int
}

// LastDeliveries returns up to ten deliveries, the newest first.
func (a *App) LastDeliveries(ctx context.Context) ([]Delivery, error) {
	page, _, err := get(ctx, func() ([]*github.HookDelivery, *github.Response, error) {
		return a.api.Apps.ListHookDeliveries(ctx, &github.ListCursorOptions{PerPage: 10})
	})
	deliveries := make([]Delivery, len(page))
	for i, d := range page {
		deliveries[i] = Delivery{d.GetDeliveredAt().Time, d.GetEvent(), d.GetStatus(), d.GetStatusCode()}
	}
	return deliveries, err
}
