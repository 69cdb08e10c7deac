// Package setup creates the App through GitHub's manifest flow, with a page on the operator's own machine.
package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	_ "embed" // For the page.
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

const (
	publicGitHub = "https://github.com"
	// patience is the time that GitHub gives the flow.
	patience = time.Hour
)

var repositoryName = regexp.MustCompile(`^\w[\w-]*/[\w.-]+$`)

//go:embed page.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

// Options are those of [github.com/preflux/preflux/bot.SetupOptions].
type Options struct {
	WebhookURL              string
	Repositories            []string
	Organization, GitHubURL string
	Name, Dir, Listen       string
}

// A flow is one run through the pages.
type flow struct {
	Options
	manifest manifest
	// state is known only to the operator's browser and to GitHub.
	state   string
	convert sync.Once
	outcome outcome
	done    chan struct{}
}

type outcome struct {
	InstallURL string
	Err        error
}

// Run serves the page, whose address it passes to visit, until the App is
// created. It returns the address at which the App is installed.
func Run(ctx context.Context, o Options, visit func(url string)) (installURL string, err error) {
	o = o.withDefaults()
	webhook, err := o.validate()
	if err != nil {
		return "", err
	}
	if err := prepare(o.Dir); err != nil {
		return "", err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", o.Listen)
	if err != nil {
		return "", err
	}
	self := "http://" + listener.Addr().String()
	f := &flow{Options: o, manifest: newManifest(o.Name, webhook, self+"/created"), state: rand.Text(), done: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", f.guarded(f.offer))
	mux.HandleFunc("GET /created", f.guarded(f.created))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 2 * time.Second}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Shutdown(context.WithoutCancel(ctx)) }()

	visit(self + "/?state=" + f.state)
	select {
	case <-f.done:
		return f.outcome.InstallURL, f.outcome.Err
	case <-ctx.Done():
		return "", errors.New("stopped before the App was created")
	case <-time.After(patience):
		return "", errors.New("the App was not created within an hour: start again")
	}
}

func (o Options) withDefaults() Options {
	o.GitHubURL = strings.TrimSuffix(cmp.Or(o.GitHubURL, publicGitHub), "/")
	o.Listen = cmp.Or(o.Listen, "127.0.0.1:0")
	o.Dir = cmp.Or(o.Dir, ".")
	if len(o.Repositories) > 0 {
		owner, _, _ := strings.Cut(o.Repositories[0], "/")
		o.Name = cmp.Or(o.Name, "preflux-"+owner) // An App's name is unique on its GitHub.
	}
	return o
}

func (o Options) validate() (webhook *url.URL, err error) {
	for _, address := range []string{o.GitHubURL, o.WebhookURL} {
		if webhook, err = url.Parse(address); err != nil || webhook.Host == "" || webhook.Scheme != "https" && webhook.Scheme != "http" {
			return nil, fmt.Errorf("%q is no web address: give it in full, with https://", address)
		}
	}
	if strings.Trim(webhook.Path, "/") == "" {
		webhook.Path = "/webhook"
	}
	if len(o.Repositories) == 0 {
		return nil, errors.New("name a repository to check, as owner/name")
	}
	for _, name := range o.Repositories {
		if !repositoryName.MatchString(name) {
			return nil, fmt.Errorf("%q is no repository's name: write owner/name", name)
		}
	}
	return webhook, nil
}

func (f *flow) guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.FormValue("state")), []byte(f.state)) != 1 {
			http.Error(w, "Open the whole address that preflux setup printed.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
		w.Header().Set("Cache-Control", "no-store")
		next(w, r)
	}
}

func (f *flow) offer(w http.ResponseWriter, _ *http.Request) {
	encoded, err := json.Marshal(f.manifest)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	account := f.GitHubURL
	if f.Organization != "" {
		account += "/organizations/" + url.PathEscape(f.Organization)
	}
	_ = page.ExecuteTemplate(w, "offer", struct {
		Options
		Action, JSON string
		Manifest     manifest
		Purposes     map[string]string
	}{f.Options, account + "/settings/apps/new?state=" + f.state, string(encoded), f.manifest, purposes})
}

func (f *flow) created(w http.ResponseWriter, r *http.Request) {
	f.convert.Do(func() {
		defer close(f.done)
		// A code works once, so a browser that goes away must not cut the exchange short.
		app, err := ghapp.Convert(context.WithoutCancel(r.Context()), f.GitHubURL, r.FormValue("code"))
		if err != nil {
			f.outcome.Err = fmt.Errorf("GitHub did not hand over the App's credentials: delete the App in its settings, and start again: %w", err)
			return
		}
		f.outcome = outcome{InstallURL: app.GetHTMLURL() + "/installations/new", Err: f.write(app)}
	})
	_ = page.ExecuteTemplate(w, "created", struct {
		Options
		Outcome outcome
	}{f.Options, f.outcome})
}
