package bot_test

import (
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/kube/kubetest"
)

func attribute(t *testing.T, page, name string) string {
	t.Helper()
	match := regexp.MustCompile(name + `="([^"]*)"`).FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("no attribute %s in:\n%s", name, page)
	}
	return html.UnescapeString(match[1])
}

func TestSetupCreatesTheApp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	options := bot.SetupOptions{
		WebhookURL: "https://preflux.example.com", Repositories: []string{"acme/fleet"},
		Organization: "acme", GitHubURL: w.hub.URL, Dir: filepath.Join(t.TempDir(), "app"),
	}
	installURL, err := bot.Setup(w.ctx, options, func(address string) {
		bare, _, _ := strings.Cut(address, "?")
		for _, guess := range []string{bare, bare + "created?code=forged&state=guess"} {
			if status, _ := get(guess); status != http.StatusForbidden {
				t.Errorf("%s is answered %d", guess, status)
			}
		}
		_, offer := get(address)
		action, manifest := attribute(t, offer, "action"), attribute(t, offer, "value")
		contains(t, action, w.hub.URL+"/organizations/acme/settings/apps/new?state=")

		var sent, shipped map[string]any
		check(json.Unmarshal([]byte(manifest), &sent))
		check(json.Unmarshal(must(os.ReadFile(filepath.Join(kubetest.Root(), "deploy", "app-manifest.json"))), &shipped))
		delete(sent, "redirect_url")
		if diff := cmp.Diff(sent, shipped); diff != "" {
			t.Errorf("deploy/app-manifest.json is not what setup sends (-sent +shipped):\n%s", diff)
		}

		resp := must(http.PostForm(action, url.Values{"manifest": {manifest}}))
		confirmation := must(io.ReadAll(resp.Body))
		check(resp.Body.Close())
		_, created := get(attribute(t, string(confirmation), "href"))
		contains(t, created, "The App is created", "/installations/new")
	})
	if err != nil {
		t.Fatal(err)
	}
	contains(t, installURL, w.hub.URL, "/installations/new")
	for name, want := range map[string]string{"key.pem": string(w.hub.PrivateKey), "secret": string(w.hub.WebhookSecret), "config.yaml": "appID: 1234"} {
		path := filepath.Join(options.Dir, name)
		contains(t, string(must(os.ReadFile(path))), want)
		if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", name, mode)
		}
	}

	// The stand-in now has only the manifest's permissions, and they are enough.
	w.hub.SetWebhook(webhookURL(w.config))
	w.serve()
	pull := w.open("bump", "pass")
	w.expect(pull.Head(), 0, "success")
	w.comment(pull)

	if _, err := bot.Setup(w.ctx, options, nil); err == nil || !strings.Contains(err.Error(), "key.pem exists") {
		t.Errorf("a second setup: %v", err)
	}
}

func TestSetupSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for want, spoil := range map[string]func(*bot.SetupOptions){
		"is no web address":       func(o *bot.SetupOptions) { o.WebhookURL = "preflux.example.com" },
		"is no repository's name": func(o *bot.SetupOptions) { o.Repositories = []string{"fleet"} },
		"name a repository":       func(o *bot.SetupOptions) { o.Repositories = nil },
		"did not hand over":       func(*bot.SetupOptions) {},
	} {
		options := bot.SetupOptions{WebhookURL: "https://preflux.example.com", Repositories: []string{"acme/fleet"}, GitHubURL: w.hub.URL, Dir: t.TempDir()}
		spoil(&options)
		_, err := bot.Setup(w.ctx, options, func(address string) {
			_, page := get(strings.Replace(address, "?", "created?code=spent&", 1))
			contains(t, page, "Setup did not finish")
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one with %q", err, want)
		}
	}
}
