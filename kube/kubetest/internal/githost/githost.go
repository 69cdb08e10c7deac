// Package githost serves local Git repositories under https://github.com, to programs that use it as
// their proxy. It refuses every other host, so those programs reach nothing beyond loopback.
package githost

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/util/cert"
)

const hostname = "github.com"

// A Host is safe for concurrent use.
type Host struct {
	// Env holds the variables that make a Go program, or git, use the host.
	Env []string

	git           string
	proxy, origin *httptest.Server
	// dirs maps owner/name to a repository's folder.
	dirs sync.Map
}

// Start returns a running host, which must be closed. It writes its certificate into dir.
func Start(dir string) (*Host, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	chain, key, err := cert.GenerateSelfSignedCertKey(hostname, nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, err
	}
	authority := filepath.Join(dir, "githost.crt")
	if err := os.WriteFile(authority, chain, 0o600); err != nil {
		return nil, err
	}
	h := &Host{git: git}
	h.origin = httptest.NewUnstartedServer(http.HandlerFunc(h.serveGit))
	h.origin.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	h.origin.StartTLS()
	h.proxy = httptest.NewServer(http.HandlerFunc(h.tunnel))
	h.Env = []string{
		"https_proxy=" + h.proxy.URL, "http_proxy=" + h.proxy.URL,
		"SSL_CERT_FILE=" + authority, "GIT_SSL_CAINFO=" + authority,
	}
	return h, nil
}

// Close stops the host.
func (h *Host) Close() {
	h.proxy.Close()
	h.origin.Close()
}

// Serve makes the repository in dir, bare or not, answer at a URL such as https://github.com/acme/fleet.
func (h *Host) Serve(url, dir string) {
	h.dirs.Store(strings.TrimSuffix(strings.TrimPrefix(url, "https://"+hostname+"/"), ".git"), dir)
}

func (h *Host) serveGit(w http.ResponseWriter, r *http.Request) {
	owner, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	name, _, _ := strings.Cut(rest, "/")
	dir, ok := h.dirs.Load(owner + "/" + strings.TrimSuffix(name, ".git"))
	if !ok {
		http.NotFound(w, r)
		return
	}
	(&cgi.Handler{
		Path: h.git, Args: []string{"http-backend"}, Root: "/" + owner + "/" + name, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + dir.(string), "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull},
	}).ServeHTTP(w, r)
}

func (h *Host) tunnel(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect || r.Host != hostname+":443" {
		http.Error(w, "the test's proxy serves only https://"+hostname, http.StatusForbidden)
		return
	}
	origin, err := net.Dial("tcp", h.origin.Listener.Addr().String())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer origin.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	// Either side notices a write that fails.
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer origin.Close()
		_, _ = io.Copy(origin, client)
	}()
	_, _ = io.Copy(client, origin)
}
