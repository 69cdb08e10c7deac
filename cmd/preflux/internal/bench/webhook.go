package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preflux/preflux/bot/githubtest"
)

// pushesPerPull is how often each pull request is pushed to. A push makes two deliveries.
const pushesPerPull = 5

func (b *bench) webhooks(ctx context.Context, l *lab) ([]line, error) {
	s, err := l.serve(ctx, serving{})
	if err != nil {
		return nil, err
	}
	defer s.stop()

	var deliveries []githubtest.Delivery
	pulls := map[*githubtest.Pull]edit{}
	for len(deliveries) < b.hookRate*int(b.hookTime/time.Second) {
		pull, e, err := l.busyPull(len(pulls))
		if err != nil {
			return nil, err
		}
		pulls[pull], s.open = e, append(s.open, pull)
		deliveries = append(deliveries, l.hub.Take()...)
	}

	began, spent := time.Now(), l.hub.RateLimitUsed()
	waits, refused := sendSteadily(ctx, l.hub, deliveries, time.Second/time.Duration(b.hookRate))
	unchecked := 0
	ctx, cancel := context.WithTimeout(ctx, 8*b.hookTime)
	defer cancel()
	for pull, e := range pulls {
		if err := s.awaitCheck(ctx, pull, e); err != nil {
			warn(err)
			unchecked++
		}
	}

	slow := percentile(waits, 99)
	return []line{{
		work:     fmt.Sprintf("Webhook answered, %d a second for %s", b.hookRate, b.hookTime),
		measured: fmt.Sprintf("99%% within %s; %d of %d refused; %d of %d heads unchecked", round(slow), refused, len(waits), unchecked, len(pulls)),
		beside:   fmt.Sprintf("the last check after %s, with %d requests of GitHub's limit", round(time.Since(began)), l.hub.RateLimitUsed()-spent),
		target:   "99% within 100 ms, none lost",
		met:      slow <= 100*time.Millisecond && refused+unchecked == 0,
	}}, nil
}

// busyPull opens a pull request and pushes to it again and again. It returns the last edit.
func (l *lab) busyPull(app int) (pull *githubtest.Pull, e edit, err error) {
	branch := fmt.Sprint("busy-", app)
	for range pushesPerPull {
		e = l.fleet.bumpImage(app, l.newVersion())
		if _, err = l.remote.Push(branch, l.filled(e.files)); err == nil && pull == nil {
			pull, err = l.remote.Open(branch, "dev")
		}
		if err != nil {
			break
		}
	}
	return pull, e, err
}

// sendSteadily sends on schedule, whether or not earlier deliveries are answered. Each wait counts
// from when the delivery was due, so that a stall shows in all that it holds up.
func sendSteadily(ctx context.Context, hub *githubtest.Server, deliveries []githubtest.Delivery, interval time.Duration) (waits []time.Duration, refused int) {
	var (
		senders sync.WaitGroup
		failed  atomic.Int64
	)
	waits = make([]time.Duration, len(deliveries))
	start := time.Now()
	for i, delivery := range deliveries {
		due := start.Add(time.Duration(i) * interval)
		time.Sleep(time.Until(due))
		senders.Go(func() {
			if hub.Send(ctx, delivery) != nil {
				failed.Add(1)
			}
			waits[i] = time.Since(due)
		})
	}
	senders.Wait()
	return waits, int(failed.Load())
}
