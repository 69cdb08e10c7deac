// Package registry is the Helm repository and OCI registry that the registry-* cases name. The first
// part of a path picks one of the habits of real servers:
//
//	calver    has calendar versions
//	paged     has pre-releases and build metadata
//	redirect  sends chart downloads to another origin
//	encoded   declares its charts as Content-Encoding: gzip
//	json      writes its index as JSON
//	large     has an index of 26 MB
//	legacy    uses Helm's older layer type
//	hub       has spent its anonymous allowance, and needs the login robot:mock-pass
//
// The registry asks for a token, and both tokens and blobs come from a second origin.
package registry

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// The ports that the cases were recorded with.
const (
	recordedPort      = 18731
	recordedOtherPort = 18732
)

// A Registry listens on two ports of 127.0.0.1.
type Registry struct {
	Port, OtherPort int
	server          http.Server
	// ownTokens is set if tokens come from the first origin.
	ownTokens bool
}

// Start returns a registry that runs on free ports, and must be closed.
func Start() (*Registry, error) { return start(0, 0, false) }

// StartForControllers is [Start] on the recorded ports. The registry issues its own tokens,
// since the source-controller of Flux 2.10 takes none from another host on loopback.
func StartForControllers() (*Registry, error) { return start(recordedPort, recordedOtherPort, true) }

func start(port, otherPort int, ownTokens bool) (*Registry, error) {
	first, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, err
	}
	other, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: otherPort})
	if err != nil {
		return nil, errors.Join(err, first.Close())
	}
	r := &Registry{Port: first.Addr().(*net.TCPAddr).Port, OtherPort: other.Addr().(*net.TCPAddr).Port, ownTokens: ownTokens}
	mux := http.NewServeMux()
	mux.HandleFunc("/token", serveToken)
	mux.HandleFunc("/v2/{$}", r.withToken(func(http.ResponseWriter, *http.Request) {}))
	mux.HandleFunc("/v2/{habit}/shop/tags/list", r.withToken(serveTags))
	mux.HandleFunc("/v2/{habit}/shop/{what}/{name}", r.withToken(r.serveContent))
	mux.HandleFunc("/", r.serveRepository)
	r.server.Handler = mux
	for _, listener := range []net.Listener{first, other} {
		go func() { _ = r.server.Serve(listener) }() // It returns when the registry is closed.
	}
	return r, nil
}

// Close stops the registry.
func (r *Registry) Close() { r.server.Close() }

// NamedIn reports whether a text holds an address of the registry as it was recorded.
func NamedIn(text string) bool {
	return strings.Contains(text, fmt.Sprintf(":%d/", recordedPort)) || strings.Contains(text, fmt.Sprintf(":%d/", recordedOtherPort))
}

// Replacer turns recorded addresses into this registry's.
func (r *Registry) Replacer() *strings.Replacer {
	port := func(number int) string { return ":" + strconv.Itoa(number) + "/" }
	return strings.NewReplacer(port(recordedPort), port(r.Port), port(recordedOtherPort), port(r.OtherPort))
}

func (r *Registry) serveRepository(w http.ResponseWriter, request *http.Request) {
	habit, file, _ := strings.Cut(strings.TrimPrefix(request.URL.Path, "/"), "/")
	if name, ok := strings.CutPrefix(file, "releases/"); ok {
		http.Redirect(w, request, fmt.Sprintf("http://127.0.0.1:%d/plain/%s?sig=1", r.OtherPort, name), http.StatusFound)
		return
	}
	body, err := charts.ReadFile("charts/" + file)
	switch {
	case file == "index.yaml":
		body = index(habit, r.Port)
	case err != nil:
		http.Error(w, notFound, http.StatusNotFound)
		return
	case habit == "encoded":
		w.Header().Set("Content-Encoding", "gzip")
	}
	reply(w, "application/octet-stream", body)
}

const notFound = `{"errors":[{"code":"MANIFEST_UNKNOWN"}]}`

func serveToken(w http.ResponseWriter, request *http.Request) {
	token := "anonymous"
	if user, password, _ := request.BasicAuth(); user == "robot" && password == "mock-pass" {
		token = "user"
	}
	reply(w, "application/json", fmt.Appendf(nil, `{"token": %q}`, token))
}

func (r *Registry) withToken(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if r.isFirstOrigin(request) && !strings.HasPrefix(request.Header.Get("Authorization"), "Bearer ") {
			issuer := fmt.Sprintf("localhost:%d", r.OtherPort)
			if r.ownTokens {
				issuer = request.Host
			}
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="mock"`, issuer))
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next(w, request)
	}
}

func (r *Registry) isFirstOrigin(request *http.Request) bool {
	return strings.HasSuffix(request.Host, ":"+strconv.Itoa(r.Port))
}

// serveTags lists two tags on each page.
func serveTags(w http.ResponseWriter, request *http.Request) {
	habit := request.PathValue("habit")
	var tags []string
	for _, version := range versions(habit) {
		tags = append(tags, tag(version))
	}
	tags = tags[slices.Index(tags, request.FormValue("last"))+1:]
	if len(tags) > 2 {
		tags = tags[:2]
		w.Header().Set("Link", fmt.Sprintf(`<%s?last=%s&n=2>; rel="next"`, request.URL.Path, tags[1]))
	}
	reply(w, "application/json", fmt.Appendf(nil, `{"name": "%s/shop", "tags": ["%s"]}`, habit, strings.Join(tags, `", "`)))
}

func (r *Registry) serveContent(w http.ResponseWriter, request *http.Request) {
	habit, what, name := request.PathValue("habit"), request.PathValue("what"), request.PathValue("name")
	for _, version := range versions(habit) {
		manifest, blobs := image(habit, version)
		isManifest := what == "manifests" && (name == tag(version) || name == digest(manifest))
		isBlob := what == "blobs" && blobs[name] != nil
		switch {
		case isManifest && habit == "hub" && request.Method == http.MethodGet && request.Header.Get("Authorization") != "Bearer user":
			w.Header().Set("Retry-After", "3600")
			http.Error(w, `{"errors":[{"code":"TOOMANYREQUESTS"}]}`, http.StatusTooManyRequests)
		case isManifest:
			w.Header().Set("Docker-Content-Digest", digest(manifest))
			reply(w, manifestType, manifest)
		case isBlob && r.isFirstOrigin(request):
			http.Redirect(w, request, fmt.Sprintf("http://127.0.0.1:%d%s", r.OtherPort, request.URL.Path), http.StatusTemporaryRedirect)
		case isBlob:
			reply(w, "application/octet-stream", blobs[name])
		default:
			continue
		}
		return
	}
	http.Error(w, notFound, http.StatusNotFound)
}

func reply(w http.ResponseWriter, mediaType string, body []byte) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // The client notices an answer that is cut short.
}
