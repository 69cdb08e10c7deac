package remote

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/guard"
)

const (
	uploadPack = "git-upload-pack"
	// maxWants bounds git's request, which names commits.
	maxWants = 16 << 20
)

// A relay serves one remote repository to the git program on loopback, for
// reading. So git's requests pass the guard, and git never sees the credential.
type relay struct {
	url   string // hard to guess
	limit int64

	mu      sync.Mutex // held for a whole request; git makes one at a time
	sent    int64
	failure error // of the last request
}

func (s *Session) newRelay(url string) *relay {
	return &relay{url: url, limit: s.client.options.Limits.Bytes}
}

// listen returns a listener on loopback, which closes when ctx ends.
func listen(ctx context.Context) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err == nil {
		context.AfterFunc(ctx, func() { _ = listener.Close() })
	}
	return listener, err
}

// copy passes what the server sends on to git, up to the limit.
func (r *relay) copy(to io.Writer, from io.Reader) error {
	n, err := io.Copy(to, io.LimitReader(from, r.limit-r.sent+1))
	if r.sent += n; r.sent > r.limit {
		return tooLarge(r.limit)
	}
	return err
}

// explain returns the reason behind an error of git's.
func (r *relay) explain(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !fault.Is(err, fault.Temporary), errors.Is(err, context.DeadlineExceeded):
		return err
	case r.failure != nil:
		return r.failure
	}
	// git's own message may repeat what the server said.
	return safeError("git cannot read or store what the server sends")
}

// An httpRelay speaks Git's smart HTTP on both sides.
type httpRelay struct {
	*relay
	session    *Session
	credential guard.Credential
	origin     *url.URL
	upstream   *url.URL // origin, or where that redirects to
}

// relayHTTP starts a relay, which ends with ctx.
func (s *Session) relayHTTP(ctx context.Context, origin *url.URL, access Access) (_ *relay, err error) {
	credential := access.Credential
	if access.App != (GitHubApp{}) {
		credential.Username, credential.Token = "x-access-token", ""
		if credential.Password, err = s.installationToken(ctx, access.App, access.Credential); err != nil {
			return nil, err
		}
	}
	listener, err := listen(ctx)
	if err != nil {
		return nil, err
	}
	prefix := "/" + rand.Text()
	r := &httpRelay{s.newRelay("http://" + listener.Addr().String() + prefix), s, credential, origin, origin}
	mux := http.NewServeMux()
	mux.Handle("GET "+prefix+"/info/refs", r)
	mux.Handle("POST "+prefix+"/"+uploadPack, r)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }()
	return r.relay, nil
}

func (r *httpRelay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure = r.forward(w, req); r.failure != nil {
		panic(http.ErrAbortHandler) // The answer may have begun, so only hanging up tells git.
	}
}

func (r *httpRelay) forward(w http.ResponseWriter, from *http.Request) error {
	target := r.upstream.JoinPath(uploadPack)
	if from.Method == http.MethodGet {
		target = r.upstream.JoinPath("info/refs")
		target.RawQuery = "service=" + uploadPack
	}
	body, err := readAll(http.MaxBytesReader(w, from.Body, maxWants))
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(withBodyLimit(from.Context(), r.limit), from.Method, target.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	for _, name := range []string{"Accept", "Content-Type", "Content-Encoding", "Git-Protocol"} {
		req.Header[name] = from.Header[name]
	}
	resp, err := r.session.send(req, r.credential, r.origin)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	contentType := resp.Header.Get("Content-Type")
	if !strings.HasPrefix(contentType, "application/x-"+uploadPack) {
		return fault.Failf("the address is not that of a Git repository").Fix("Give the URL that `git clone` takes.")
	}
	if moved := *resp.Request.URL; resp.Request.Response != nil && from.Method == http.MethodGet {
		moved.Path, moved.RawPath, moved.RawQuery = strings.TrimSuffix(moved.Path, "/info/refs"), "", ""
		r.upstream = &moved
	}

	w.Header().Set("Content-Type", contentType)
	return r.copy(w, resp.Body)
}
