package ghapp

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"k8s.io/utils/lru"
)

// conditional is a transport that asks whether an answer has changed since it was
// last given. GitHub does not count a "no" against the rate limit. An HTTP cache
// would not do, since GitHub lets it serve an answer for a minute without asking.
type conditional struct {
	next http.RoundTripper
	// last holds one answer for each path and page, whatever the rest of the query.
	last *lru.Cache
}

// maxAnswers is enough for the lists of a repository, and for hundreds of pull requests with their reviews.
const maxAnswers = 1024

func newConditional(next http.RoundTripper) *conditional {
	return &conditional{next, lru.New(maxAnswers)}
}

type answer struct {
	url, etag, link string
	body            []byte
}

func (c *conditional) RoundTrip(req *http.Request) (*http.Response, error) {
	key := req.URL.Path + " " + req.URL.Query().Get("page")
	stored, _ := c.last.Get(key)
	last, _ := stored.(answer)
	if last.url == req.URL.String() && last.etag != "" {
		req = req.Clone(req.Context())
		req.Header.Set("If-None-Match", last.etag)
	}
	resp, err := c.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusNotModified {
		return resp, err
	}
	body, err := io.ReadAll(resp.Body)
	if err = errors.Join(err, resp.Body.Close()); err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		c.last.Add(key, answer{req.URL.String(), resp.Header.Get("ETag"), resp.Header.Get("Link"), body})
	} else {
		resp.StatusCode, body = http.StatusOK, last.body
		if resp.Header.Get("Link") == "" {
			resp.Header.Set("Link", last.link)
		}
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}
