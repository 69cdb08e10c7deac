package remote

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/guard"
)

const (
	userAgent = "preflux"
	maxFile   = 100 << 20
)

// File returns the content of a kustomize resource at an HTTP or HTTPS address. The caller must not change it.
func (s *Session) File(ctx context.Context, address string) ([]byte, error) {
	type fileKey string
	u, err := parseHTTP(address)
	if err != nil {
		return nil, err
	}
	return fetch(ctx, s, request{subject: display(u), key: fileKey(address)}, func(ctx context.Context) ([]byte, error) {
		return s.download(ctx, u, maxFile, guard.Credential{})
	})
}

func parseHTTP(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fault.Failf("the address is not an HTTP or HTTPS URL").Fix("Write it as https://host/path.")
	}
	return u, nil
}

// display leaves out the parts of a URL that may hold a credential.
func display(u *url.URL) string { return u.Scheme + "://" + u.Host + strings.TrimSuffix(u.Path, "/") }

// download gets a URL. The credential goes with it only to the origins that it is meant for.
func (s *Session) download(ctx context.Context, u *url.URL, limit int64, c guard.Credential, meantFor ...*url.URL) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := s.send(req, c, meantFor...)
	if err != nil {
		return nil, err
	}
	return readAll(resp.Body, limit)
}

// send returns a response only if it is a success.
func (s *Session) send(req *http.Request, c guard.Credential, meantFor ...*url.URL) (*http.Response, error) {
	transport, err := s.guard.Transport(c, meantFor...)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", userAgent)
	if authorization := c.Authorization(); authorization != "" {
		req.Header.Set("Authorization", authorization)
	}
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode/100 != 2 {
		_ = resp.Body.Close()
		return nil, &refusal{status: resp.StatusCode, withheld: transport.Withheld()}
	}
	return resp, nil
}

// readAll closes the body.
func readAll(body io.ReadCloser, limit int64) ([]byte, error) {
	defer func() { _ = body.Close() }()
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	if int64(len(data)) > limit {
		return nil, tooLarge(limit)
	}
	return data, err
}

func tooLarge(limit int64) error {
	return fault.Failf("the download is past the limit of %d bytes", limit).Fix("Check the address, or publish something smaller.")
}
