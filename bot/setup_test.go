package bot_test

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/bot"
	"github.com/preflux/preflux/bot/githubtest"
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

// confirmApp goes from setup's page through GitHub's, and returns the address that GitHub sends the browser back to.
func confirmApp(t *testing.T, address string) (back string) {
	t.Helper()
	_, offer := get(address)
	resp := must(http.PostForm(attribute(t, offer, "action"), url.Values{"manifest": {attribute(t, offer, "value")}}))
	confirmation := must(io.ReadAll(resp.Body))
	check(resp.Body.Close())
	return attribute(t, string(confirmation), "href")
}

func setupOptions(w *world) bot.SetupOptions {
	return bot.SetupOptions{Repositories: []string{"acme/fleet"}, Organization: "acme", GitHubURL: w.hub.URL, Dir: filepath.Join(w.t.TempDir(), "app")}
}

// setUp runs setup to its end, and returns what it printed.
func setUp(t *testing.T, options bot.SetupOptions) string {
	t.Helper()
	var output strings.Builder
	options.Output = &output
	check(bot.Setup(t.Context(), options, func(address string) { get(confirmApp(t, address)) }))
	return output.String()
}

// filesIn returns the contents of each file in a folder, by its name.
func filesIn(dir string) map[string]string {
	files := map[string]string{}
	for _, entry := range must(os.ReadDir(dir)) {
		if !entry.IsDir() {
			files[entry.Name()] = string(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
		}
	}
	return files
}

func TestSetupCreatesTheApp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	options := setupOptions(w)
	options.WebhookURL = "https://preflux.example.com"
	err := bot.Setup(w.ctx, options, func(address string) {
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

		_, created := get(confirmApp(t, address))
		contains(t, created, "The App is created", "/installations/new", "helm upgrade --install", "preflux-tls")
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"key.pem": string(w.hub.PrivateKey), "secret": string(w.hub.WebhookSecret), "config.yaml": "appID: 1234", "values.yaml": "host: preflux.example.com",
	} {
		contains(t, filesIn(options.Dir)[name], want)
	}

	// The stand-in now has only the manifest's permissions, and they are enough.
	w.hub.SetWebhook(webhookURL(w.config))
	w.serve()
	pull := w.open("bump", "pass")
	w.expect(pull.Head(), 0, "success")
	w.comment(pull)
}

func TestSetupUnderstandsAddresses(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for _, given := range []struct{ org, repo string }{
		{"@acme", "acme/fleet.git"},
		{w.hub.URL + "/acme/", w.hub.URL + "/acme/fleet.git"},
		{w.hub.URL + "/orgs/acme", "git@127.0.0.1:acme/fleet.git"},
		{"127.0.0.1/acme", "ssh://git@127.0.0.1:22/acme/fleet"},
	} {
		options := setupOptions(w)
		options.GitHubURL, options.Organization, options.Repositories = w.hub.URL+"/api/v3/", given.org, []string{given.repo, "ACME/Fleet"}
		if output := setUp(t, options); strings.Contains(output, "no effect") {
			t.Errorf("%v:\n%s", given, output)
		}
		if config := filesIn(options.Dir)["config.yaml"]; !strings.HasSuffix(config, "repositories:\n  acme/fleet: {clusters: [production]}\n") {
			t.Errorf("%v:\n%s", given, config)
		}
	}
}

func TestSetupWarnsIfGitHubHidesTheAccount(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	options := setupOptions(w)
	options.Organization = ""
	w.hub.Inject(func(*http.Request) githubtest.Fault { return githubtest.Unavailable })
	check(bot.Setup(w.ctx, options, func(address string) {
		w.hub.Inject(nil)
		_, offer := get(address)
		contains(t, offer, "start again with --org acme")
		_, page := get(confirmApp(t, address))
		contains(t, page, "private to "+githubtest.Person+", and cannot be installed on acme/fleet")
	}))
}

func TestSetupKeepsCredentialsPrivate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	options := setupOptions(w)
	options.WebhookURL = "https://preflux.example.com"
	check(os.Mkdir(options.Dir, 0o700))
	check(os.WriteFile(filepath.Join(options.Dir, ".gitignore"), []byte("*.bak"), 0o600))
	output, files := setUp(t, options), filesIn(options.Dir)
	contains(t, files[".gitignore"], "*.bak\n")
	holdsCredential := func(text string) bool {
		return strings.Contains(text, strings.Split(string(w.hub.PrivateKey), "\n")[1]) || strings.Contains(text, string(w.hub.WebhookSecret))
	}
	if holdsCredential(output) {
		t.Errorf("setup prints a credential:\n%s", output)
	}
	for name, text := range files {
		secret := holdsCredential(text)
		told := regexp.MustCompile(`(?m)^  ` + regexp.QuoteMeta(name) + ` .*out of Git`).MatchString(output)
		ignored := strings.Contains(files[".gitignore"], "/"+name+"\n")
		mode := must(os.Stat(filepath.Join(options.Dir, name))).Mode()
		if told != secret || ignored != secret || mode != 0o600 {
			t.Errorf("%s: holds a credential: %v, setup says so: %v, Git ignores it: %v, mode: %v", name, secret, told, ignored, mode)
		}
	}
}

func TestSetupNamesTheImageAndTheChart(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("0", 64)
	for _, test := range []struct{ image, chart, values, flux, output string }{
		{"", "", "\nconfig:", "semver:", "No image was named"},
		{"localhost:5000/preflux:1.10", "my chart", "repository: localhost:5000/preflux\n  tag: \"1.10\"", "semver:", "install preflux 'my chart' -n"},
		{"acme/preflux@" + digest, "oci://r.example:5000/preflux", "repository: acme/preflux\n  digest: " + digest, "url: oci://r.example:5000/preflux\n", ":5000/preflux -n"},
		{"r.example/preflux:v1", "oci://r.example/charts/preflux:1.2.3", "tag: v1", `tag: "1.2.3"`, "oci://r.example/charts/preflux --version 1.2.3 -n"},
	} {
		options := setupOptions(newWorld(t))
		options.Image, options.Chart = test.image, test.chart
		contains(t, setUp(t, options), test.output)
		contains(t, filesIn(options.Dir)["values.yaml"], test.values)
		contains(t, filesIn(options.Dir)["flux.yaml"], test.flux)
	}
}

func TestSetupReceivesAnAppThatWasConfirmedWhileItWasGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	options := setupOptions(w)
	ctx, interrupt := context.WithCancel(w.ctx)
	var back string
	err := bot.Setup(ctx, options, func(address string) {
		back = confirmApp(t, address)
		interrupt()
	})
	contains(t, fmt.Sprint(err), "run the same command")

	check(bot.Setup(w.ctx, options, func(string) {
		_, page := get(back)
		contains(t, page, "The App is created")
	}))
	want := []string{".gitignore", "config.yaml", "flux-secret.yaml", "flux.yaml", "key.pem", "values.yaml"}
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(filesIn(options.Dir)))); diff != "" {
		t.Errorf("the files (-want +got):\n%s", diff)
	}
}

func TestSetupTriesAgainOnReload(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	options := setupOptions(w)
	key := filepath.Join(options.Dir, "key.pem")
	check(bot.Setup(w.ctx, options, func(address string) {
		back := confirmApp(t, address)
		w.hub.Inject(func(*http.Request) githubtest.Fault { return githubtest.Unavailable })
		_, page := get(back)
		contains(t, page, "503 Service Unavailable", "Reload this page")
		if code := must(url.Parse(back)).Query().Get("code"); strings.Contains(page, code) {
			t.Errorf("the error quotes the code:\n%s", page)
		}

		w.hub.Inject(nil)
		check(os.WriteFile(key, []byte("another App's key"), 0o600))
		_, page = get(back)
		contains(t, page, "key.pem exists", "Reload this page")
		contains(t, filesIn(options.Dir)["key.pem"], "another App's key")

		check(os.Remove(key))
		_, page = get(back)
		contains(t, page, "The App is created")
	}))
	contains(t, filesIn(options.Dir)["key.pem"], string(w.hub.PrivateKey))
}

func TestSetupKeepsAKeyThatItCannotWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	options := setupOptions(w)
	key := filepath.Join(options.Dir, "key.pem")
	ctx, interrupt := context.WithCancel(w.ctx)
	err := bot.Setup(ctx, options, func(address string) {
		check(os.Mkdir(key, 0o700))
		get(confirmApp(t, address))
		interrupt()
	})
	contains(t, fmt.Sprint(err), "key is safe in", "Run the same command again")
	contains(t, filesIn(options.Dir)[".gitignore"], "/.setup.json\n")

	check(os.Remove(key))
	check(bot.Setup(w.ctx, options, nil))
	contains(t, filesIn(options.Dir)["key.pem"], string(w.hub.PrivateKey))
}

func TestSetupWritesOnlyWhatIsMissing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	options := setupOptions(w)
	options.WebhookURL = "https://preflux.example.com"
	setUp(t, options)
	check(os.WriteFile(filepath.Join(options.Dir, "flux.yaml"), []byte("# edited"), 0o600))
	want := filesIn(options.Dir)
	for _, name := range []string{"values.yaml", "flux-secret.yaml", "key.pem"} {
		check(os.Remove(filepath.Join(options.Dir, name)))
	}

	err := bot.Setup(w.ctx, options, nil)
	contains(t, fmt.Sprint(err), "key.pem is missing: generate a private key in the settings of the App 1234")

	check(os.WriteFile(filepath.Join(options.Dir, "key.pem"), w.hub.PrivateKey, 0o600))
	contains(t, setUp(t, options), w.hub.URL, "/installations/new")
	if diff := cmp.Diff(want, filesIn(options.Dir)); diff != "" {
		t.Errorf("the files (-before +after):\n%s", diff)
	}
}

func TestSetupSaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for want, spoil := range map[string]func(*bot.SetupOptions){
		"not a web address":     func(o *bot.SetupOptions) { o.WebhookURL = "preflux.example.com" },
		"not a repository name": func(o *bot.SetupOptions) { o.Repositories = []string{"fleet"} },
		"name a repository":     func(o *bot.SetupOptions) { o.Repositories = nil },
		"not an image name":     func(o *bot.SetupOptions) { o.Image = "https://registry.example.com/preflux" },
		"not a chart address":   func(o *bot.SetupOptions) { o.Chart = "oci://preflux" },
		"values.yaml exists":    func(o *bot.SetupOptions) { check(os.WriteFile(filepath.Join(o.Dir, "values.yaml"), nil, 0o600)) },
		"names no App":          func(o *bot.SetupOptions) { check(os.WriteFile(filepath.Join(o.Dir, "config.yaml"), nil, 0o600)) },
		"add --org acme":        func(o *bot.SetupOptions) { o.Organization = "" },
		"leave out --org": func(o *bot.SetupOptions) {
			o.Organization, o.Repositories = githubtest.Person, []string{githubtest.Person + "/fleet"}
		},
		"installed on other/web":     func(o *bot.SetupOptions) { o.Repositories = []string{"ACME/fleet", "other/web"} },
		"is on github.com":           func(o *bot.SetupOptions) { o.Repositories = []string{"https://github.com/acme/fleet"} },
		"not an organization's name": func(o *bot.SetupOptions) { o.Organization = "acme/fleet" },
		"34 characters":              func(o *bot.SetupOptions) { o.Name = strings.Repeat("n", 35) },
		"key.pem is missing":         func(o *bot.SetupOptions) { o.AppID = githubtest.AppID },
		"did not hand over":          func(*bot.SetupOptions) {},
	} {
		options := bot.SetupOptions{WebhookURL: "https://preflux.example.com", Repositories: []string{"acme/fleet"}, Organization: "acme", GitHubURL: w.hub.URL, Dir: t.TempDir()}
		spoil(&options)
		err := bot.Setup(w.ctx, options, func(address string) {
			_, page := get(strings.Replace(address, "?", "created?code=spent&", 1))
			contains(t, page, "Setup did not finish")
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want one with %q", err, want)
		}
	}
}
