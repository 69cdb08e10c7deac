package remote

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/guard"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/internal/source/tree/treetest"
)

var appArchive = treetest.Archive(files{"app/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n"})

func wantOnlyAnonymous(t *testing.T, server *remotetest.Server) {
	t.Helper()
	if len(server.Requests()) == 0 {
		t.Error("the other host was never asked")
	}
	for _, r := range server.Requests() {
		if r.Authorization != "" {
			t.Errorf("the other host got %+v", r)
		}
	}
}

// redirecting sends the requests whose path holds the text to another server.
func redirecting(text string, to *remotetest.Server) func(http.ResponseWriter, *http.Request) bool {
	return func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, text) {
			return false
		}
		http.Redirect(w, r, to.URL+r.URL.RequestURI(), http.StatusTemporaryRedirect)
		return true
	}
}

func TestPrivateChartNeedsItsCredentialEveryTime(t *testing.T) {
	options := private
	options.TLS = true
	eachProtocol(t, options, func(t *testing.T, server *remotetest.Server, url string) {
		server.AddChart("app", "1.0.0", nil)
		s := session(t, server)
		trust := guard.TLS{CA: server.CA}
		wantChart(t, s, url, "1.x", Access{Credential: guard.Credential{Username: "flux", Password: "s3cret", TLS: trust}}, "1.0.0")

		for _, c := range []struct {
			access Access
			class  fault.Class
			words  string
		}{
			{Access{Credential: guard.Credential{TLS: trust}}, fault.Failed, "401"},
			{Access{Credential: guard.Credential{TLS: trust}, Lacking: "the reason"}, fault.Unverified, "the reason"},
			{Access{Credential: guard.Credential{Username: "flux", Password: "old-s3cret", TLS: trust}}, fault.Failed, "401"},
			{login, fault.Unverified, "does not trust"},
		} {
			_, err := s.Chart(t.Context(), ChartQuery{Repository: url, Name: "app", Version: "1.0.0"}, c.access)
			treetest.WantError(t, err, c.class, c.words)
			if strings.Contains(fmt.Sprint(fault.Of(err)), "s3cret") {
				t.Errorf("the error holds a password: %v", err)
			}
		}
	})
}

func TestDigestAloneDoesNotOpenTheCache(t *testing.T) {
	owner, stranger := start(t, private), start(t, remotetest.Options{})
	url := owner.AddFile("app.tgz", appArchive)
	owner.List("app", "1.0.0", url, appArchive)
	stranger.List("app", "1.0.0", url, appArchive)
	s := session(t, owner, stranger)
	wantChart(t, s, owner.URL, "1.0.0", login, "1.0.0")
	_, err := s.Chart(t.Context(), ChartQuery{Repository: stranger.URL, Name: "app", Version: "1.0.0"}, Access{})
	treetest.WantError(t, err, fault.Failed, "401")
}

func TestIndexURLOnAnotherHost(t *testing.T) {
	repository, storage := start(t, private), start(t, private)
	repository.List("app", "1.0.0", storage.AddFile("app.tgz", appArchive), appArchive)
	_, err := session(t, repository, storage).Chart(t.Context(), ChartQuery{Repository: repository.URL, Name: "app", Version: "1.0.0"}, login)
	treetest.WantError(t, err, fault.Unverified, "another host")
	wantOnlyAnonymous(t, storage)

	passing := login
	passing.PassOn = true
	wantChart(t, session(t, repository, storage), repository.URL, "1.0.0", passing, "1.0.0")
}

func TestRedirectedDownloadIsAnonymous(t *testing.T) {
	storage := start(t, remotetest.Options{})
	storage.AddChart("app", "1.0.0", nil)
	options := private
	options.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		return redirecting(".tgz", storage)(w, r) || redirecting("/blobs/", storage)(w, r)
	}
	eachProtocol(t, options, func(t *testing.T, server *remotetest.Server, url string) {
		server.AddChart("app", "1.0.0", nil)
		wantChart(t, session(t, server, storage), url, "1.0.0", login, "1.0.0")
		wantOnlyAnonymous(t, storage)
	})
}

// tokenRegistry wants a token from the service at realm, or from its own if that is empty. It keeps its layers in storage.
func tokenRegistry(t *testing.T, realm string, storage *remotetest.Server) *remotetest.Server {
	server := start(t, remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && password == "s3cret":
			_, _ = w.Write([]byte(`{"token": "granted"}`))
		case r.Header.Get("Authorization") == "Bearer granted":
			return redirecting("/blobs/", storage)(w, r)
		default:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/token"`, cmp.Or(realm, "http://"+r.Host)))
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	}})
	server.AddChart("app", "1.0.0", nil)
	return server
}

func TestTokenService(t *testing.T) {
	storage := start(t, remotetest.Options{})
	storage.AddChart("app", "1.0.0", nil)

	t.Run("on the registry's host", func(t *testing.T) {
		registry := tokenRegistry(t, "", storage)
		wantChart(t, session(t, registry, storage), registry.Registry, "1.0.0", login, "1.0.0")
		wantOnlyAnonymous(t, storage)
	})
	t.Run("on another host", func(t *testing.T) {
		realm := tokenRegistry(t, "", storage)
		byName := strings.Replace(realm.Host, "127.0.0.1", "localhost", 1)
		registry := tokenRegistry(t, "http://"+byName, storage)
		_, err := session(t, registry, storage).Chart(t.Context(), app(registry.Registry, "1.0.0"), login)
		treetest.WantError(t, err, fault.Unverified, "loopback")

		wantChart(t, newClient(t, git.Limits{}, registry, storage).Session([]guard.Host{guard.HostOf(byName)}), registry.Registry, "1.0.0", login, "1.0.0")
		wantOnlyAnonymous(t, storage)
	})
	t.Run("that redirects", func(t *testing.T) {
		elsewhere := start(t, private)
		realm := start(t, remotetest.Options{Intercept: func(w http.ResponseWriter, r *http.Request) bool {
			http.Redirect(w, r, strings.Replace(elsewhere.URL, "127.0.0.1", "localhost", 1), http.StatusTemporaryRedirect)
			return true
		}})
		registry := tokenRegistry(t, strings.Replace(realm.URL, "127.0.0.1", "localhost", 1), storage)
		s := newClient(t, git.Limits{}, registry).Session([]guard.Host{guard.HostOf("localhost")})
		if _, err := s.Chart(t.Context(), app(registry.Registry, "1.0.0"), login); err == nil {
			t.Error("the registry let in a client without a token")
		}
		wantOnlyAnonymous(t, elsewhere)
	})
	t.Run("that only the storage names", func(t *testing.T) {
		realm := start(t, private)
		demanding := tokenRegistry(t, strings.Replace(realm.URL, "127.0.0.1", "localhost", 1), storage)
		registry := tokenRegistry(t, "", demanding)
		s := newClient(t, git.Limits{}, registry, demanding).Session([]guard.Host{guard.HostOf("localhost")})
		if _, err := s.Chart(t.Context(), app(registry.Registry, "1.0.0"), login); err == nil {
			t.Error("the storage let in a client without a token")
		}
		wantOnlyAnonymous(t, demanding)
		wantOnlyAnonymous(t, realm)
	})
}
