package ghapp

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot/githubtest"
)

func TestAPIURL(t *testing.T) {
	for web, want := range map[string]string{
		"https://github.com":           "https://api.github.com/",
		"https://GitHub.com/":          "https://api.github.com/",
		"https://acme.ghe.com":         "https://api.acme.ghe.com/",
		"https://git.example.com:8443": "https://git.example.com:8443/api/v3/",
	} {
		if got, err := apiURL(web); err != nil || got.String() != want {
			t.Errorf("apiURL(%q) = %v, %v, want %s", web, got, err, want)
		}
	}
	if _, err := apiURL("github.com"); err == nil {
		t.Error("an address without a scheme is taken")
	}
}

func TestLimitWithoutAdviceBacksOff(t *testing.T) {
	forbidden := func(message string) *http.Response {
		return &http.Response{StatusCode: http.StatusForbidden, Body: io.NopCloser(strings.NewReader(message))}
	}
	limit, refusal := forbidden("You have exceeded a secondary rate limit."), forbidden("Resource not accessible by integration")
	if !isLimit(limit) || isLimit(refusal) {
		t.Error("a limit and a lack of permission are confused")
	}
	for strikes, want := range map[int]time.Duration{0: time.Minute, 1: 2 * time.Minute, 50: 16 * time.Minute} {
		if got := pauseFor(limit.Header, strikes); got != want {
			t.Errorf("after %d limits the pause is %v, want %v", strikes, got, want)
		}
	}
}

func newRepo(t *testing.T) (*githubtest.Server, *Repo) {
	t.Helper()
	hub, err := githubtest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(hub.Close)
	_, createErr := hub.CreateRepo("acme/fleet")
	app, err := New(Options{URL: hub.URL, ID: githubtest.AppID, PrivateKey: hub.PrivateKey, CheckName: "preflux"})
	if err = errors.Join(createErr, err); err != nil {
		t.Fatal(err)
	}
	return hub, app.Repo("acme/fleet")
}

func TestRedirectIsNotFollowed(t *testing.T) {
	hub, repo := newRepo(t)
	hub.Inject(func(r *http.Request) githubtest.Fault {
		if r.URL.Path == "/elsewhere" {
			t.Error("the token followed a redirect")
		}
		if !strings.HasSuffix(r.URL.Path, "/pulls") {
			return nil
		}
		return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}
	})
	if _, err := repo.OpenPulls(t.Context()); Status(err) != http.StatusFound {
		t.Errorf("the error is %v", err)
	}
}

func TestTokenIsKeptUntilGitHubRejectsIt(t *testing.T) {
	hub, repo := newRepo(t)
	for i, want := range []int{1, 1, 2} {
		if i == 2 {
			hub.ExpireTokens()
		}
		if _, err := repo.OpenPulls(t.Context()); err != nil {
			t.Fatal(err)
		}
		if got := len(hub.Tokens()); got != want {
			t.Errorf("after call %d there are %d tokens, want %d", i, got, want)
		}
	}
}
