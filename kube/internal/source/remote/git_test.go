package remote

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/golang-jwt/jwt/v4"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/git/gittest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

func wantClone(t *testing.T, s *Session, url string, ref git.Ref, access Access, want string) {
	t.Helper()
	got, err := s.Clone(t.Context(), url, ref, access)
	if err != nil {
		t.Errorf("%s: %v", ref, err)
		return
	}
	treetest.Want(t, got.Files, files{"a": want})
}

func TestClone(t *testing.T) {
	r := gittest.New(t, files{"a": "1"})
	r.Git("tag", "-am", "Release", "v1.0.0")
	middle := r.Commit(files{"a": "2"})
	r.Commit(files{"a": "3"})
	server := start(t, private)
	url, s := server.AddGit("acme/lib", r.Dir), session(t, server)
	for ref, want := range map[git.Ref]string{
		{}:                                    "3",
		{Kind: git.Branch, Value: "main"}:     "3",
		{Kind: git.SemVer, Value: "1.x"}:      "1",
		{Kind: git.Commit, Value: middle}:     "2",
		{Kind: git.Commit, Value: middle[:8]}: "2",
	} {
		wantClone(t, s, url, ref, login, want)
	}

	before := len(server.Requests())
	var askers sync.WaitGroup
	for range 10 {
		askers.Go(func() { wantClone(t, s, url, git.Ref{}, login, "3") })
	}
	if askers.Wait(); len(server.Requests()) != before {
		t.Error("a commit was fetched again")
	}

	_, err := s.Clone(t.Context(), url, git.Ref{Kind: git.Tag, Value: "v9"}, login)
	treetest.WantError(t, err, fault.Failed, "has no tag v9")
	_, err = s.Clone(t.Context(), url, git.Ref{Kind: git.Commit, Value: strings.Repeat("1", 40)}, login)
	treetest.WantError(t, err, fault.Failed, "has no commit 111")
	_, err = s.Clone(t.Context(), url, git.Ref{}, Access{})
	treetest.WantError(t, err, fault.Failed, "401")
	server.AddFile("site/info/refs", []byte("<html>"))
	_, err = s.Clone(t.Context(), server.URL+"/site", git.Ref{}, login)
	treetest.WantError(t, err, fault.Failed, "not that of a Git repository")
	_, err = s.Clone(t.Context(), "ssh://git@"+server.Host+"/acme/lib", git.Ref{}, login)
	treetest.WantError(t, err, fault.Unverified, "SSH")
	_, err = newClient(t, git.Limits{Bytes: 100}, server).Session(nil).Clone(t.Context(), url, git.Ref{}, login)
	treetest.WantError(t, err, fault.Failed, "limit of 100 bytes")
}

func TestMovedRepository(t *testing.T) {
	moved := start(t, remotetest.Options{})
	moved.AddGit("acme/lib", gittest.New(t, files{"a": "1"}).Dir)
	front := start(t, remotetest.Options{Intercept: redirecting("/info/refs", moved)})

	_, err := session(t, front).Clone(t.Context(), front.URL+"/acme/lib.git", git.Ref{}, login)
	treetest.WantError(t, err, fault.Unverified, "loopback")
	wantClone(t, session(t, front, moved), front.URL+"/acme/lib.git", git.Ref{}, login, "1")
	wantOnlyAnonymous(t, moved)
}

func TestForgesAreTriedOverHTTPSWithoutCredentials(t *testing.T) {
	u, access, err := locateRepository("git@github.com:acme/lib.git", login)
	if err != nil || u.String() != "https://github.com/acme/lib.git" || access.Authorization() != "" || access.Lacking == "" {
		t.Errorf("got %v with %+v, %v", u, access, err)
	}
}

func TestGitHubApp(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	answers := files{"GET /api/users/acme/installation": `{"id": 9}`, "POST /api/app/installations/9/access_tokens": `{"token": "s3cret"}`}
	server := start(t, remotetest.Options{Username: "x-access-token", Password: "s3cret", Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasPrefix(r.URL.Path, "/api/") {
			return false
		}
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), &claims, func(*jwt.Token) (any, error) { return &key.PublicKey, nil })
		answer, ok := answers[r.Method+" "+r.URL.Path]
		if err != nil || claims.Issuer != "7" || !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(answer))
		return true
	}})
	url := server.AddGit("acme/lib", gittest.New(t, files{"a": "1"}).Dir)
	encoded := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	for _, app := range []GitHubApp{{Installation: "9"}, {Owner: "acme"}} {
		app.ID, app.PrivateKey, app.BaseURL = "7", encoded, server.URL+"/api"
		wantClone(t, session(t, server), url, git.Ref{}, Access{App: app}, "1")
	}
}

func TestBase(t *testing.T) {
	r := gittest.New(t, files{
		"shared/a": "1", "base/file": "-> ../shared/a", "base/folder": "-> ../shared",
		"base/outside": "-> ../../a", "base/absolute": "-> /shared/a", "base/loop": "-> loop",
	})
	r.Git("tag", "v1")
	r.Git("update-index", "--add", "--cacheinfo", "160000,"+strings.Repeat("1", 40)+",vendor")
	r.Git("commit", "-qm", "Add a submodule")
	server := start(t, remotetest.Options{})
	url, s := server.AddGit("acme/lib", r.Dir), session(t, server)
	for _, query := range []string{"?ref=v1", "?submodules=false"} {
		got, dir, err := s.Base(t.Context(), url+"//base"+query)
		if err != nil {
			t.Fatal(err)
		}
		treetest.Want(t, got.Sub(dir), files{"file": "1", "folder/a": "1"})
	}
	_, _, err := s.Base(t.Context(), url+"//base")
	treetest.WantError(t, err, fault.Unverified, "submodules")
}

var baseSpellings = map[string]base{
	"https://example.com/a/b//c/d?ref=v1&timeout=9":   {"https://example.com/a/b", "c/d", "v1", true},
	"https://example.com/a/b/c/d?version=v1":          {"https://example.com/a/b", "c/d", "v1", true},
	"git::https://example.com:8443/a/b/c.git/d":       {"https://example.com:8443/a/b/c.git", "d", "", true},
	"https://dev.azure.com/org/project/_git/repo/c/d": {"https://dev.azure.com/org/project/_git/repo", "c/d", "", true},
	"github.com/a/b?submodules=false":                 {"https://github.com/a/b", ".", "", false},
	"github.com:a/b/c":                                {"https://github.com/a/b", "c", "", true},
	"git@example.com:a/b.git//c":                      {"git@example.com:a/b.git", "c", "", true},
	"git@github.com/a/b/c":                            {"git@github.com:a/b", "c", "", true},
	"ssh://git@example.com:2222/a/b/c":                {"ssh://git@example.com:2222/a/b", "c", "", true},
	"ssh://git@github.com:a/b//c":                     {"ssh://git@github.com/a/b", "c", "", true},
	"https://example.com/a":                           {},
	"https://example.com/a/b//../c":                   {},
	"file:///a/b":                                     {},
	"ext::a/b":                                        {},
	"../a/b":                                          {},
}

func TestParseBase(t *testing.T) {
	for spec, want := range baseSpellings {
		if got, err := parseBase(spec); got != want || (err != nil) != (want == base{}) {
			t.Errorf("parseBase(%q) = %+v, %v, want %+v", spec, got, err, want)
		}
	}
}

func FuzzParseBase(f *testing.F) {
	for spec := range baseSpellings {
		f.Add(spec)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		if b, err := parseBase(spec); err == nil && b.dir != tree.Clean(b.dir) {
			t.Errorf("%q has the folder %q, which is not a clean path within the repository", spec, b.dir)
		}
	})
}
