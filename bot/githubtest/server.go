// Package githubtest is a stateful GitHub Enterprise Server on loopback, with one App installed.
//
// It checks the App's JWT, tokens and permissions, enforces GitHub's size limits, and serves
// real Git over HTTP. What people do is a method call, whose webhooks wait until they are sent:
//
//	hub, _ := githubtest.Start()
//	defer hub.Close()
//	hub.SetWebhook("http://127.0.0.1:8080/webhook")
//	repo, _ := hub.CreateRepo("acme/fleet")
//	repo.Push("main", base)
//	head, _ := repo.Push("bump", change)
//	pull, _ := repo.Open("bump", "dev")
//	hub.Deliver(ctx)
//	run, _ := repo.Await(ctx, head, 0)
package githubtest

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
)

// The App's identity.
const (
	AppID = 1234
	// BotLogin is the author of the App's comments.
	BotLogin = slug + "[bot]"

	slug           = "preflux"
	installationID = 77
)

// A Server is one GitHub. It is safe for concurrent use.
type Server struct {
	// URL is the web address. The API is under /api/v3.
	URL string
	// PrivateKey is the App's key, in PEM.
	PrivateKey, WebhookSecret []byte

	http   *httptest.Server
	client *http.Client
	dir    string
	key    *rsa.PublicKey

	mu          sync.Mutex
	changed     chan struct{} // closed and replaced after each write through the API
	skew        time.Duration
	tokenDelay  time.Duration
	used        int         // of the rate limit
	commented   []time.Time // when the App made each of its comments
	lastID      int64
	repos       map[string]*Repo
	tokens      map[string]grant
	permissions map[string]string
	events      []string
	manifests   map[string]manifest // by the code that converts them
	webhooks    []string
	outbox      []Delivery
	attempts    []attempt
	requests    []Request
	violations  []string
	fault       func(*http.Request) Fault
	openAPI     *openapi3.T
}

// A Request is one that the server received.
type Request struct {
	Method, URL string
	Header      http.Header
	Body        []byte
	At          time.Time
}

// Start starts a server, which must be closed.
func Start() (*Server, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "githubtest-")
	if err != nil {
		return nil, err
	}
	s := &Server{
		PrivateKey:    pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		WebhookSecret: []byte(rand.Text()),
		client:        &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
		dir:           dir,
		key:           &key.PublicKey,
		changed:       make(chan struct{}),
		repos:         map[string]*Repo{},
		tokens:        map[string]grant{},
		manifests:     map[string]manifest{},
		permissions: map[string]string{
			"checks": "write", "pull_requests": "write",
			"contents": "read", "issues": "read", "merge_queues": "read", "metadata": "read",
		},
		events: []string{"issue_comment", "merge_group", "pull_request", "pull_request_review", "push"},
	}
	s.http = httptest.NewUnstartedServer(s.routes())
	s.URL = "http://" + s.http.Listener.Addr().String()
	s.http.Start()
	return s, nil
}

// Close stops the server and removes its repositories.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
	s.client.CloseIdleConnections()
	_ = os.RemoveAll(s.dir)
}

// Requests returns every request so far.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Violations lists the requests that no correct client sends, whatever the server's state.
func (s *Server) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}

// Until waits for done to return true, and asks it again after each write through the API.
func (s *Server) Until(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// The methods below need s.mu.

func (s *Server) announce() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) newID() int64 {
	s.lastID++
	return s.lastID
}

// now has GitHub's precision.
func (s *Server) now() time.Time { return time.Now().Add(s.skew).Truncate(time.Second) }

func (s *Server) violate(r *http.Request, format string, args ...any) {
	s.violations = append(s.violations, r.Method+" "+r.URL.Path+": "+fmt.Sprintf(format, args...))
}
