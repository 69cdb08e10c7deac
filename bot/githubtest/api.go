package githubtest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const apiPrefix = "/api/v3"

// What an endpoint needs, besides a token's permission in the form "checks:write".
const (
	anyone   = ""
	appJWT   = "jwt"
	anyToken = "token"
)

// A call is an authorized request to the API. Its endpoint runs with the server locked.
type call struct {
	*http.Request
	header http.Header
	repo   *Repo
}

// An endpoint returns a status and a body. A string is an error's message.
type endpoint func(c call) (int, any)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	route := func(method, path, needs string, serve endpoint) {
		mux.HandleFunc(method+" "+apiPrefix+path, func(w http.ResponseWriter, r *http.Request) {
			status, body := s.call(w.Header(), r, path, needs, serve)
			if r.Method == http.MethodGet && status == http.StatusOK && notModified(w.Header(), r, body) {
				status, body = http.StatusNotModified, nil
			}
			s.count(w.Header(), needs, status)
			respond(w, status, body)
		})
	}
	const repo = "/repos/{owner}/{repo}"
	route("GET", "/app", appJWT, s.getApp)
	route("POST", "/app-manifests/{code}/conversions", anyone, s.convertManifest)
	route("GET", "/users/{username}", anyone, s.getAccount)
	route("GET", "/app/hook/deliveries", appJWT, s.listDeliveries)
	route("POST", "/app/hook/deliveries/{delivery_id}/attempts", appJWT, s.redeliver)
	route("POST", "/app/installations/{installation_id}/access_tokens", appJWT, s.mintToken)
	route("GET", "/orgs/{org}/installation", appJWT, s.getAccountInstallation)
	route("GET", "/users/{username}/installation", appJWT, s.getAccountInstallation)
	route("GET", "/installation/repositories", anyToken, s.listInstalled)
	route("GET", repo+"/installation", appJWT, s.getInstallation)
	route("GET", repo, "metadata:read", s.getRepo)
	route("GET", repo+"/rules/branches/{branch}", "metadata:read", s.getRules)
	route("GET", repo+"/branches/{branch}", "contents:read", s.getBranch)
	route("GET", repo+"/issues/comments", "pull_requests:read", s.listRepoComments)
	route("GET", repo+"/collaborators/{username}/permission", "metadata:read", s.getPermission)
	route("GET", repo+"/pulls", "pull_requests:read", s.listPulls)
	route("GET", repo+"/pulls/{pull_number}", "pull_requests:read", s.getPull)
	route("GET", repo+"/pulls/{pull_number}/reviews", "pull_requests:read", s.listReviews)
	route("GET", repo+"/activity", "contents:read", s.listActivity)
	route("GET", repo+"/issues/{issue_number}/comments", "pull_requests:read", s.listComments)
	route("POST", repo+"/issues/{issue_number}/comments", "pull_requests:write", s.createComment)
	route("PATCH", repo+"/issues/comments/{comment_id}", "pull_requests:write", s.editComment)
	route("DELETE", repo+"/issues/comments/{comment_id}", "pull_requests:write", s.deleteComment)
	route("POST", repo+"/issues/comments/{comment_id}/reactions", "pull_requests:write", s.react)
	route("GET", repo+"/commits/{ref}/check-runs", "checks:read", s.listRuns)
	route("POST", repo+"/check-runs", "checks:write", s.createRun)
	route("PATCH", repo+"/check-runs/{check_run_id}", "checks:write", s.updateRun)

	mux.HandleFunc("POST /settings/apps/new", s.confirmManifest)
	mux.HandleFunc("POST /organizations/{org}/settings/apps/new", s.confirmManifest)
	mux.HandleFunc("GET /{owner}/{repo}/info/refs", s.serveGit)
	mux.HandleFunc("POST /{owner}/{repo}/git-upload-pack", s.serveGit)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if strings.HasPrefix(r.URL.Path, apiPrefix) {
			s.violate(r, "no such endpoint")
		}
		respond(w, http.StatusNotFound, "Not Found")
	})
	return s.recording(mux)
}

// recording notes each request, and lets a fault take it over.
func (s *Server) recording(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		s.mu.Lock()
		s.requests = append(s.requests, Request{r.Method, r.URL.String(), r.Header.Clone(), body, time.Now()})
		if strings.Contains(r.URL.String(), tokenPrefix) {
			s.violate(r, "a token in the URL")
		}
		var fault Fault
		if s.fault != nil {
			fault = s.fault(r)
		}
		s.mu.Unlock()
		if fault != nil {
			fault(w, r, next)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) call(header http.Header, r *http.Request, path, needs string, serve endpoint) (int, any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.conforms(r, path); err != nil {
		return s.invalid(r, "%v", err)
	}
	c := call{Request: r, header: header, repo: s.repoOf(r)}
	if status, message := s.authorize(c, needs); status != http.StatusOK {
		return status, message
	}
	if status, message := c.repo.admit(header, r); status != http.StatusOK {
		return status, message
	}
	if r.Method != http.MethodGet {
		defer s.announce()
	}
	return serve(c)
}

// notModified gives an answer its ETag, and reports whether the client has that already.
func notModified(header http.Header, r *http.Request, body any) bool {
	text, _ := json.Marshal(body)
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(text)))
	header.Set("Cache-Control", "private, max-age=60, s-maxage=60")
	return r.Header.Get("If-None-Match") == header.Get("ETag")
}

func (s *Server) repoOf(r *http.Request) *Repo {
	return s.repos[strings.ToLower(r.PathValue("owner")+"/"+strings.TrimSuffix(r.PathValue("repo"), ".git"))]
}

func (s *Server) invalid(r *http.Request, format string, args ...any) (int, any) {
	s.violate(r, format, args...)
	return http.StatusUnprocessableEntity, fmt.Sprintf(format, args...)
}

func notFound() (int, any) { return http.StatusNotFound, "Not Found" }

func respond(w http.ResponseWriter, status int, body any) {
	if message, ok := body.(string); ok {
		body = map[string]string{"message": message}
	}
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(status)
	if body != nil {
		_ = json.NewEncoder(w).Encode(body)
	}
}

func (c call) decode(into any) error { return json.NewDecoder(c.Body).Decode(into) }

// number returns a numeric part of the path, or 0.
func (c call) number(name string) int64 {
	n, _ := strconv.ParseInt(c.PathValue(name), 10, 64)
	return n
}

// page returns the part of all that the query parameter selects, and links to the next.
func page[T any](c call, parameter string, all []T) []T {
	query := c.URL.Query()
	size, _ := strconv.Atoi(query.Get("per_page"))
	if size <= 0 {
		size = 30
	}
	size = min(size, 100)
	number, _ := strconv.Atoi(query.Get(parameter))
	number = max(number, 1)
	if number*size < len(all) {
		query.Set(parameter, strconv.Itoa(number+1))
		c.header.Set("Link", fmt.Sprintf(`<http://%s%s?%s>; rel="next"`, c.Host, c.URL.Path, query.Encode()))
	}
	return append([]T{}, all[min((number-1)*size, len(all)):min(number*size, len(all))]...)
}
