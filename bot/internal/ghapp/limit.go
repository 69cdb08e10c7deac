package ghapp

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// A LimitError says that GitHub wants no request until a time.
type LimitError struct{ Until time.Time }

func (e *LimitError) Error() string {
	return "GitHub's rate limit is used up until " + e.Until.UTC().Format(time.RFC3339)
}

// A limiter is a transport that sends nothing while GitHub has asked for a pause.
type limiter struct {
	next      http.RoundTripper
	remaining func(requests int) // may be nil

	comments pace

	mu      sync.Mutex
	until   time.Time
	strikes int
	// shortUntil is the next reset of the hourly limit, if only the reserve is left of that.
	shortUntil time.Time
}

// reserveShare is the part of the hourly limit, one in so many requests, that is kept for urgent work.
const reserveShare = 20

func (l *limiter) short() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.shortUntil) {
		return &LimitError{Until: l.shortUntil}
	}
	return nil
}

// note reads what is left of the hourly limit.
func (l *limiter) note(header http.Header) {
	left, err := strconv.Atoi(header.Get("X-RateLimit-Remaining"))
	if err != nil {
		return
	}
	if l.remaining != nil {
		l.remaining(left)
	}
	limit, _ := strconv.Atoi(header.Get("X-RateLimit-Limit"))
	reset, _ := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.shortUntil = (time.Time{}); left < limit/reserveShare {
		l.shortUntil = time.Unix(reset, 0)
	}
}

func (l *limiter) paused() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.until) {
		return &LimitError{Until: l.until}
	}
	return nil
}

func (l *limiter) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := l.paused(); err != nil {
		return nil, err
	}
	resp, err := l.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	l.note(resp.Header)
	limited := isLimit(resp)
	l.mu.Lock()
	defer l.mu.Unlock()
	if !limited {
		l.strikes = 0
		return resp, nil
	}
	if until := time.Now().Add(pauseFor(resp.Header, l.strikes)); until.After(l.until) {
		l.until = until
		l.strikes++
	}
	return nil, &LimitError{Until: l.until}
}

// isLimit tells a rate limit from a lack of permission, which is 403 too. It
// leaves such a response's body in memory.
func isLimit(resp *http.Response) bool {
	if resp.StatusCode != http.StatusForbidden && resp.StatusCode != http.StatusTooManyRequests {
		return false
	}
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10))
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp.StatusCode == http.StatusTooManyRequests ||
		resp.Header.Get("Retry-After") != "" || resp.Header.Get("X-RateLimit-Remaining") == "0" ||
		bytes.Contains(bytes.ToLower(body), []byte("rate limit"))
}

// pauseFor follows GitHub's advice, given how many limits came just before.
func pauseFor(header http.Header, strikes int) time.Duration {
	pause := time.Minute << min(strikes, 4)
	if seconds, err := strconv.Atoi(header.Get("Retry-After")); err == nil {
		pause = time.Duration(seconds) * time.Second
	} else if reset, err := strconv.ParseInt(header.Get("X-RateLimit-Reset"), 10, 64); err == nil && header.Get("X-RateLimit-Remaining") == "0" {
		pause = time.Until(time.Unix(reset, 0))
	}
	return min(max(pause, time.Second), time.Hour)
}
