package main

import (
	"context"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/bot/githubtest"
)

// The cluster is one that cannot be reached, which shows the planner wired in at little cost.
func TestSetupThenDoctorThenServe(t *testing.T) {
	ctx, stop := context.WithTimeout(t.Context(), 3*time.Minute)
	defer stop()
	hub, err := githubtest.Start()
	must(t, err)
	defer hub.Close()
	repo, err := hub.CreateRepo("acme/fleet")
	must(t, err)
	_, err = repo.Push("main", map[string]string{"a": "a"})
	must(t, err)
	head, err := repo.Push("bump", map[string]string{"a": "b"})
	must(t, err)
	_, err = repo.Open("bump", "dev")
	must(t, err)
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yaml")

	setup := start(t, exec.CommandContext(ctx, "preflux", "setup",
		"--github-url", hub.URL, "--org", "acme", "--repo", repo.Name, "--webhook-url", "https://preflux.example.com", "--dir", dir))
	confirmApp(setup)
	text, err := os.ReadFile(config)
	must(t, err)
	local := strings.Replace(string(text), "production: {}", "production: {kubeconfig: missing.yaml}", 1) +
		"database: queue.db\nlisten: 127.0.0.1:0\nmetricsListen: 127.0.0.1:0\n"
	must(t, os.WriteFile(config, []byte(local), 0o600))

	var report strings.Builder
	code := run(ctx, []string{"doctor", "--config", config}, &report, &report)
	want := regexp.MustCompile(`(?s)ok    credentials.*acme/fleet.*ok    git.*Cluster production\n  FAIL  access: .*missing.yaml.*\n        Check`)
	if code != int(exitFailed) || !want.MatchString(report.String()) {
		t.Errorf("doctor exits with %d:\n%s", code, &report)
	}

	exit := make(chan int, 1)
	go func() { exit <- run(ctx, []string{"serve", "--config", config}, io.Discard, t.Output()) }()
	check, err := repo.Await(ctx, head, 0)
	if err != nil || check.Conclusion != "failure" || !strings.Contains(check.Summary, "missing.yaml") {
		t.Errorf("the check is %+v, %v", check, err)
	}
	stop()
	if code := <-exit; code != 0 {
		t.Errorf("serve exits with %d", code)
	}
}

// confirmApp goes through setup's pages as a browser would, and waits for setup to end.
func confirmApp(setup *process) {
	t := setup.t
	t.Helper()
	offer := visitPage(t, setup.page(), nil)
	confirmation := visitPage(t, offer("action"), url.Values{"manifest": {offer("value")}})
	visitPage(t, confirmation("href"), nil)
	setup.ends(0, "helm upgrade --install preflux")
}

// visitPage gets a page or posts a form, and returns a function that reads the answer's attributes.
func visitPage(t *testing.T, address string, form url.Values) func(attribute string) string {
	t.Helper()
	visit := http.Get
	if form != nil {
		visit = func(address string) (*http.Response, error) { return http.PostForm(address, form) }
	}
	resp, err := visit(address)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = resp.Body.Close() }()
	page, _ := io.ReadAll(resp.Body)
	return func(attribute string) string {
		_, rest, _ := strings.Cut(string(page), attribute+`="`)
		value, _, _ := strings.Cut(rest, `"`)
		return html.UnescapeString(value)
	}
}
