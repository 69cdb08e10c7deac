// Package remotetest serves a chart repository, an OCI registry, Git repositories and plain files on loopback.
package remotetest

import (
	"crypto/sha256"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi" //nolint:gosec // It serves tests.
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

// Options say what a server asks of its clients. The zero value is plain HTTP, open to all.
type Options struct {
	Username, Password string
	TLS                bool
	// Intercept, if set, sees each request first, and returns true if it has answered.
	Intercept func(http.ResponseWriter, *http.Request) bool
}

// A Request is one that a server got.
type Request struct{ Method, Path, Authorization string }

// A Server is safe for concurrent use.
type Server struct {
	// URL is the chart repository's, and Registry the same as oci://host:port.
	URL, Registry string
	// Host, with its port, has to be allowed by the guard. CA is set with TLS.
	Host, CA string

	options  Options
	server   *httptest.Server
	registry http.Handler
	mux      *http.ServeMux

	mu       sync.Mutex
	files    map[string][]byte
	index    map[string][]listing
	requests []Request
}

type listing struct {
	Name    string   `json:"name"`
	Version string   `json:"version"`
	Digest  string   `json:"digest"`
	URLs    []string `json:"urls"`
}

// Start returns a running server, which must be closed.
func Start(options Options) *Server {
	quiet := log.New(io.Discard, "", 0)
	s := &Server{
		options:  options,
		registry: registry.New(registry.Logger(quiet)),
		mux:      http.NewServeMux(),
		files:    map[string][]byte{},
		index:    map[string][]listing{},
	}
	s.mux.Handle("/v2/", s.registry)
	s.mux.HandleFunc("/", s.serveFile)
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.server.Config.ErrorLog = quiet
	if options.TLS {
		s.server.StartTLS()
		s.CA = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw}))
	} else {
		s.server.Start()
	}
	s.URL, s.Host = s.server.URL, s.server.Listener.Addr().String()
	s.Registry = "oci://" + s.Host
	return s
}

// Close stops the server.
func (s *Server) Close() { s.server.Close() }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, Request{r.Method, r.URL.Path, r.Header.Get("Authorization")})
	s.mu.Unlock()
	if s.options.Intercept != nil && s.options.Intercept(w, r) {
		return
	}
	if username, password, _ := r.BasicAuth(); s.options.Password != "" && (username != s.options.Username || password != s.options.Password) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		// Careless servers repeat what they were sent, and no error may pass that on.
		http.Error(w, "refused "+username+":"+password, http.StatusUnauthorized)
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) serveFile(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	data, ok := s.files[r.URL.Path]
	s.mu.Unlock()
	if !ok {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write(data)
}

// AddFile serves a file at a path, and returns its URL.
func (s *Server) AddFile(path string, data []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files["/"+path] = data
	return s.URL + "/" + path
}

// AddChart publishes a chart in the index, and in the registry as Registry/name.
// Its Chart.yaml is made unless files has one. It returns the digest of the registry's manifest.
func (s *Server) AddChart(name, version string, files map[string]string) string {
	members := map[string]string{name + "/Chart.yaml": fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version)}
	for path, content := range files {
		members[name+"/"+path] = content
	}
	archive, file := treetest.Archive(members), name+"-"+version+".tgz"
	s.AddFile(file, archive)
	s.List(name, version, file, archive)
	return s.Push(name, strings.ReplaceAll(version, "+", "_"), Layer{ChartMediaType, archive})
}

// List adds a line to the index, for an archive at a URL.
func (s *Server) List(name, version, url string, archive []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index[name] = append(s.index[name], listing{name, version, fmt.Sprintf("%x", sha256.Sum256(archive)), []string{url}})
	s.files["/index.yaml"], _ = json.Marshal(map[string]any{"apiVersion": "v1", "entries": s.index})
}

// AddGit serves the Git repository in a folder as owner/name.git, and returns its URL.
func (s *Server) AddGit(name, dir string) string {
	git, _ := exec.LookPath("git") // Without it, requests fail.
	root := "/" + name + ".git"
	s.mux.Handle(root+"/", &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Root: root, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull},
	})
	return s.URL + root
}

// Requests returns all that the server got.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Count returns the number of requests whose path holds the text.
func (s *Server) Count(text string) int {
	return len(slices.DeleteFunc(s.Requests(), func(r Request) bool { return !strings.Contains(r.Path, text) }))
}

// Downloads returns how often a chart or layer was asked for.
func (s *Server) Downloads() int { return s.Count(".tgz") + s.Count("/blobs/") }
