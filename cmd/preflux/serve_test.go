package main

import (
	"bufio"
	"context"
	"html"
	"io"
	"net/http"
	"net/url"
	"os"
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
	fatalOn := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	hub, err := githubtest.Start()
	fatalOn(err)
	defer hub.Close()
	repo, err := hub.CreateRepo("acme/fleet")
	fatalOn(err)
	_, err = repo.Push("main", map[string]string{"a": "a"})
	fatalOn(err)
	head, err := repo.Push("bump", map[string]string{"a": "b"})
	fatalOn(err)
	_, err = repo.Open("bump", "dev")
	fatalOn(err)
	dir := t.TempDir()
	config := filepath.Join(dir, "config.yaml")

	messages, stderr := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		exit <- run(ctx, []string{"setup", "--github-url", hub.URL, "--repo", repo.Name, "--webhook-url", "https://preflux.example.com", "--dir", dir}, io.Discard, stderr)
		_ = stderr.Close()
	}()
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		if address := strings.TrimSpace(lines.Text()); strings.HasPrefix(address, "http://") {
			offer := visitPage(t, address, nil)
			confirmation := visitPage(t, offer("action"), url.Values{"manifest": {offer("value")}})
			visitPage(t, confirmation("href"), nil)
		}
	}
	if code := <-exit; code != 0 {
		t.Fatalf("setup exits with %d", code)
	}
	text, err := os.ReadFile(config)
	fatalOn(err)
	local := strings.Replace(string(text), "production: {}", "production: {kubeconfig: missing.yaml}", 1) +
		"database: queue.db\nlisten: 127.0.0.1:0\nmetricsListen: 127.0.0.1:0\n"
	fatalOn(os.WriteFile(config, []byte(local), 0o600))

	var report strings.Builder
	code := run(ctx, []string{"doctor", "--config", config}, &report, &report)
	want := regexp.MustCompile(`(?s)ok    credentials.*acme/fleet.*ok    git.*Cluster production\n  FAIL  access: .*missing.yaml.*\n        Check`)
	if code != int(exitFailed) || !want.MatchString(report.String()) {
		t.Errorf("doctor exits with %d:\n%s", code, &report)
	}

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
