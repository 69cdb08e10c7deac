package remote

import (
	"context"
	"crypto/sha256"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/preflux/preflux/kube/internal/source/guard"
)

const (
	userAgent = "preflux"
	// maxAnswer bounds a body unless the request says otherwise. Such answers are JSON, which is parsed.
	maxAnswer = 4 << 20
	// maxWait is the longest Retry-After that a plan waits out, and maxPause the longest that later plans heed.
	maxWait  = 30 * time.Second
	maxPause = 5 * time.Minute
)

// A transport makes guarded requests, bounds their answers, and heeds rate limits.
type transport struct {
	*guard.Transport
	pauses *pauses
	asker  [sha256.Size]byte
}

func (s *Session) transport(c guard.Credential, meantFor ...*url.URL) (*transport, error) {
	guarded, err := s.guard.Transport(c, meantFor...)
	return &transport{guarded, &s.client.pauses, fingerprint("", c)}, err
}

type bodyLimitKey struct{}

// withBodyLimit lets the requests under ctx get answers of up to so many bytes.
func withBodyLimit(ctx context.Context, limit int64) context.Context {
	return context.WithValue(ctx, bodyLimitKey{}, limit)
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	// Registries limit each account apart, and do not count HEAD.
	key := pauseKey{req.URL.Host, req.Method, t.asker}
	if err := t.pauses.wait(req.Context(), key); err != nil {
		return nil, err
	}
	resp, err := t.Transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if pause, limited := rateLimit(resp); limited {
		_ = resp.Body.Close()
		t.pauses.add(key, pause)
		return nil, errRateLimited
	}
	limit, ok := req.Context().Value(bodyLimitKey{}).(int64)
	if !ok {
		limit = maxAnswer
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, limit)
	return resp, nil
}

// rateLimit reports whether an answer says to come back later, and how much later if it says that too.
func rateLimit(resp *http.Response) (pause time.Duration, limited bool) {
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 31); err == nil {
		pause = time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(after); err == nil {
		pause = time.Until(at)
	}
	switch resp.StatusCode {
	case http.StatusTooManyRequests:
		return pause, true
	case http.StatusForbidden, http.StatusServiceUnavailable:
		return pause, after != "" || resp.Header.Get("X-RateLimit-Remaining") == "0"
	}
	return 0, false
}

// pauses hold the times before which servers do not want to be asked again. The zero value is ready.
type pauses struct {
	mu    sync.Mutex
	until map[pauseKey]time.Time
}

type pauseKey struct {
	host, method string
	asker        [sha256.Size]byte
}

func (p *pauses) add(key pauseKey, pause time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.until == nil {
		p.until = map[pauseKey]time.Time{}
	}
	now := time.Now()
	maps.DeleteFunc(p.until, func(_ pauseKey, end time.Time) bool { return end.Before(now) })
	p.until[key] = now.Add(min(pause, maxPause))
}

// wait waits a short pause out, and returns an error during a long one.
func (p *pauses) wait(ctx context.Context, key pauseKey) error {
	p.mu.Lock()
	left := time.Until(p.until[key])
	p.mu.Unlock()
	switch {
	case left <= 0:
		return nil
	case left > maxWait:
		return errRateLimited
	}
	select {
	case <-time.After(left):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
