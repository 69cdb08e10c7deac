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
	url        string // hard to guess
	server     *http.Server
	session    *Session
	origin     *url.URL
	credential guard.Credential

	mu       sync.Mutex // held for a whole request; git makes one at a time
	upstream *url.URL   // origin, or where that redirects to
	budget   int64
	failure  error // of the last request
}

func (s *Session) startRelay(ctx context.Context, origin *url.URL, credential guard.Credential) (*relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	prefix := "/" + rand.Text()
	r := &relay{
		url:        "http://" + listener.Addr().String() + prefix,
		session:    s,
		origin:     origin,
		credential: credential,
		upstream:   origin,
		budget:     s.client.options.Limits.Bytes,
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+prefix+"/info/refs", r)
	mux.Handle("POST "+prefix+"/"+uploadPack, r)
	r.server = &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = r.server.Serve(listener) }()
	return r, nil
}

func (r *relay) close() { _ = r.server.Close() }

func (r *relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure = r.forward(w, req); r.failure != nil {
		panic(http.ErrAbortHandler) // The answer may have begun, so only hanging up tells git.
	}
}

func (r *relay) forward(w http.ResponseWriter, from *http.Request) error {
	target := r.upstream.JoinPath(uploadPack)
	if from.Method == http.MethodGet {
		target = r.upstream.JoinPath("info/refs")
		target.RawQuery = "service=" + uploadPack
	}
	body, err := readAll(from.Body, maxWants)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(from.Context(), from.Method, target.String(), bytes.NewReader(body))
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
	n, err := io.Copy(w, io.LimitReader(resp.Body, r.budget+1))
	if r.budget -= n; r.budget < 0 {
		return tooLarge(r.session.client.options.Limits.Bytes)
	}
	return err
}

// explain returns the reason behind an error of git's.
func (r *relay) explain(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case !fault.Is(err, fault.Passing), errors.Is(err, context.DeadlineExceeded):
		return err
	case r.failure != nil:
		return r.failure
	}
	// git's own message may repeat what the server said.
	return safeError("git cannot read or store what the server sends")
}
