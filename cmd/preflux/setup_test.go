package main

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/checks/browsertest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A process is a running program, with all that it has printed.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	mu     sync.Mutex
	output strings.Builder
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = p, p
	must(t, cmd.Start())
	return p
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *process) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// await returns the first match of a pattern in the output, once there is one.
func (p *process) await(pattern string) (match string) {
	p.t.Helper()
	if wait.PollUntilContextTimeout(p.t.Context(), 20*time.Millisecond, 3*time.Minute, true, func(context.Context) (bool, error) {
		match = regexp.MustCompile(pattern).FindString(p.String())
		return match != "", nil
	}) != nil {
		p.t.Fatalf("no %q in:\n%s", pattern, p)
	}
	return match
}

// page returns the address that setup prints.
func (p *process) page() string {
	p.t.Helper()
	return strings.TrimSpace(p.await(`http://\S+state=\w+\n`))
}

func (p *process) interrupt() { must(p.t, p.cmd.Process.Signal(os.Interrupt)) }

// ends waits for the program, and checks its exit code and its output.
func (p *process) ends(code int, parts ...string) {
	p.t.Helper()
	_ = p.cmd.Wait()
	missing := slices.DeleteFunc(parts, func(part string) bool { return strings.Contains(p.String(), part) })
	if got := p.cmd.ProcessState.ExitCode(); got != code || len(missing) > 0 {
		p.t.Fatalf("got exit code %d, want %d; the output lacks %q:\n%s", got, code, missing, p)
	}
	p.t.Log(p)
}

// An operator runs setup in a terminal, and has a browser.
type operator struct {
	t   *testing.T
	hub *githubtest.Server
	dir string
	tab context.Context
}

func (o operator) setup(flags ...string) *process {
	o.t.Helper()
	return start(o.t, exec.CommandContext(o.t.Context(), "preflux", append([]string{"setup", "--github-url", o.hub.URL, "--dir", o.dir}, flags...)...))
}

func (o operator) do(steps ...chromedp.Action[chromedp.Void]) {
	o.t.Helper()
	must(o.t, chromedp.Do(o.tab, steps...))
}

// script runs JavaScript that leaves the page, and does not wait for the next.
func (o operator) script(code string) {
	o.t.Helper()
	_, err := chromedp.Run(o.tab, chromedp.Evaluate[int]("setTimeout(() => "+code+")"))
	must(o.t, err)
}

// sees waits for a page with that text.
func (o operator) sees(want string) {
	o.t.Helper()
	var text string
	if wait.PollUntilContextTimeout(o.tab, 50*time.Millisecond, 3*time.Minute, true, func(context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(o.tab, 5*time.Second)
		defer cancel()
		text, _ = chromedp.Run(ctx, chromedp.Evaluate[string]("document.body.innerText")) // It fails between two pages.
		return strings.Contains(text, want), nil
	}) != nil {
		o.t.Fatalf("no %q on the page:\n%s", want, text)
	}
}

// confirm goes from setup's page to GitHub's, and creates the App there.
func (o operator) confirm(p *process) {
	o.t.Helper()
	o.do(chromedp.Navigate(p.page()))
	o.script(`document.querySelector("button").click()`)
	o.sees("Create GitHub App")
	o.script(`document.querySelector("a").click()`)
}

// spoilExchange has a fault answer each request for the App's key. Nil ends that.
func (o operator) spoilExchange(fault githubtest.Fault) {
	o.hub.Inject(func(r *http.Request) githubtest.Fault {
		if !strings.HasSuffix(r.URL.Path, "/conversions") {
			return nil
		}
		return fault
	})
}

// hasOneApp checks that GitHub was asked for one App, and that the folder holds its key.
func (o operator) hasOneApp() {
	o.t.Helper()
	forms := slices.DeleteFunc(o.hub.Requests(), func(r githubtest.Request) bool { return !strings.Contains(r.URL, "/apps/new") })
	if key := o.file("key.pem"); len(forms) != 1 || key != string(o.hub.PrivateKey) {
		o.t.Errorf("%d Apps were asked for, and key.pem has %d bytes", len(forms), len(key))
	}
}

func (o operator) file(name string) string {
	o.t.Helper()
	text, err := os.ReadFile(filepath.Join(o.dir, name))
	must(o.t, err)
	return string(text)
}

func TestSetupInABrowser(t *testing.T) {
	const (
		created  = "The App is created"
		failed   = "Setup did not finish"
		commands = "helm upgrade --install preflux"
	)
	acme := []string{"--org", "acme", "--repo", "acme/fleet"}
	withWebhook := append(slices.Clone(acme), "--webhook-url", "https://preflux.example.com")
	hang := func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }
	browser := browsertest.Start(t)

	for name, steps := range map[string]func(operator){
		"going back after a failed exchange finishes the first App": func(o operator) {
			o.spoilExchange(githubtest.Unavailable)
			p := o.setup(acme...)
			o.confirm(p)
			o.sees(failed)
			p.await(`503 Service Unavailable.*Reload the page`)
			o.spoilExchange(nil)
			o.script("history.go(-2)")
			o.sees(created)
			p.ends(0, created, commands)
			o.hasOneApp()
		},
		"a second run finishes the first App, with its webhook": func(o operator) {
			o.spoilExchange(githubtest.Unavailable)
			p := o.setup(withWebhook...)
			o.confirm(p)
			o.sees(failed)
			p.interrupt()
			p.ends(2, "Run the same command again")
			o.setup(acme...).ends(2, "503 Service Unavailable", "Run the same command again")
			o.spoilExchange(nil)
			o.setup(acme...).ends(0, created, "Ingress for preflux.example.com")
			if o.hasOneApp(); o.file("secret") != string(o.hub.WebhookSecret) {
				o.t.Error("the webhook's secret is lost")
			}
		},
		"one Ctrl-C waits for a slow exchange": func(o operator) {
			release := make(chan struct{})
			o.spoilExchange(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				select {
				case <-release:
					next.ServeHTTP(w, r)
				case <-r.Context().Done():
				}
			})
			p := o.setup(acme...)
			o.confirm(p)
			p.await("stopping now can lose it")
			p.interrupt()
			p.await("Ctrl-C again stops setup, and loses the key")
			close(release)
			p.ends(0, created)
			o.hasOneApp()
		},
		"two stop it, and the code is kept": func(o operator) {
			o.spoilExchange(hang)
			p := o.setup(acme...)
			o.confirm(p)
			p.await("stopping now can lose it")
			p.interrupt()
			p.await("loses the key")
			p.interrupt()
			p.ends(-1)
			o.spoilExchange(nil)
			o.setup(acme...).ends(0, created)
			o.hasOneApp()
		},
		"a GitHub that hangs is named, with the next step": func(o operator) {
			o.spoilExchange(hang)
			p := o.setup(acme...)
			o.confirm(p)
			p.await(`did not answer in time.*Reload the page`)
			o.sees("did not answer in time")
			o.spoilExchange(nil)
			o.script("location.reload()")
			p.ends(0, created)
			o.hasOneApp()
		},
		"an App whose key GitHub refuses gets a new key": func(o operator) {
			o.spoilExchange(githubtest.LostAnswer)
			p := o.setup(acme...)
			o.confirm(p)
			o.sees(failed)
			o.spoilExchange(nil)
			o.script("location.reload()")
			o.sees("Generate a private key")
			p.ends(2, "/organizations/acme/settings/apps", "--app-id")
			must(o.t, os.WriteFile(filepath.Join(o.dir, "key.pem"), o.hub.PrivateKey, 0o600))
			o.setup(acme...).ends(2, "--app-id")
			o.setup(append(acme, "--app-id", "4321")...).ends(2, "does not accept")
			o.setup(append(acme, "--app-id", "1234")...).ends(0, commands)
			o.hasOneApp()
		},
		"an organization's repository needs --org": func(o operator) {
			o.setup("--repo", "acme/fleet").ends(2, "add --org acme")
			if entries, _ := os.ReadDir(o.dir); len(entries) > 0 {
				o.t.Errorf("the folder holds %v", entries)
			}
		},
		"addresses are understood, and a finished setup says what differs": func(o operator) {
			p := o.setup("--org", o.hub.URL+"/acme", "--repo", "acme/fleet.git", "--image", "registry.example.com/preflux:v1")
			o.confirm(p)
			o.sees(commands)
			p.ends(0)
			again := o.setup(acme...)
			if again.ends(0, "/installations/new", commands); strings.Contains(again.String(), "no effect") || strings.Contains(again.String(), "No image") {
				o.t.Error("the same flags make a difference")
			}
			o.setup(append(withWebhook, "--repo", "acme/web", "--image", "registry.example.com/preflux:v2", "--chart", "oci://r.example/preflux", "--name", "other")...).
				ends(0, "--repo: config.yaml does not list acme/web", "--image: ", "--chart: ", "--name: ", "--webhook-url: the App has no webhook", commands)
			o.hasOneApp()
		},
	} {
		t.Run(name, func(t *testing.T) {
			hub, err := githubtest.Start()
			must(t, err)
			t.Cleanup(hub.Close)
			tab, closeTab := chromedp.NewContext(browser)
			t.Cleanup(closeTab)
			steps(operator{t, hub, t.TempDir(), tab})
		})
	}
}
