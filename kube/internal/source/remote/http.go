package remote

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/guard"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// asStored, as Accept-Encoding, keeps an archive as it is. Some servers label a .tgz as
// gzip-encoded, and Go would unzip it where source-controller does not.
const asStored = "identity"

// File returns the content of a kustomize resource at an HTTP or HTTPS address. The caller must not change it.
func (s *Session) File(ctx context.Context, address string) ([]byte, error) {
	type fileKey string
	u, err := parseHTTP(address)
	if err != nil {
		return nil, err
	}
	return fetch(ctx, s, request{subject: display(u), key: fileKey(address)}, func(ctx context.Context) ([]byte, error) {
		data, err := s.download(ctx, u, download{limit: tree.MaxFile})
		if err == nil {
			err = s.Hold(int64(len(data)))
		}
		if err != nil {
			return nil, err
		}
		return data, nil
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

// A download says how to get a URL.
type download struct {
	limit int64
	// encoding is the Accept-Encoding, or "" for Go's own choice.
	encoding string
	// The credential goes only to the origins that it is meant for.
	credential guard.Credential
	meantFor   []*url.URL
}

func (s *Session) download(ctx context.Context, u *url.URL, how download) ([]byte, error) {
	req, err := http.NewRequestWithContext(withBodyLimit(ctx, how.limit), http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	if how.encoding != "" {
		req.Header.Set("Accept-Encoding", how.encoding)
	}
	resp, err := s.send(req, how.credential, how.meantFor...)
	if err != nil {
		return nil, err
	}
	return readAll(resp.Body)
}

// send returns a response only if it is a success.
func (s *Session) send(req *http.Request, c guard.Credential, meantFor ...*url.URL) (*http.Response, error) {
	transport, err := s.transport(c, meantFor...)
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

// readAll closes the body, which must be bounded.
func readAll(body io.ReadCloser) ([]byte, error) {
	defer func() { _ = body.Close() }()
	return io.ReadAll(body)
}

func tooLarge(limit int64) error {
	return fault.Failf("the download is past the limit of %d bytes", limit).Fix("Check the address, or publish something smaller.")
}
