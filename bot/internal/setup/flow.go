package setup

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	_ "embed" // For the page.
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// patience is the time that GitHub gives the flow.
const patience = time.Hour

//go:embed page.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

// reloadOnReturn keeps the Back button from showing an old offer. Browsers keep a page for it in spite of no-store.
const reloadOnReturn = `addEventListener("pageshow", event => event.persisted && location.reload())`

// A flow is one run through the pages.
type flow struct {
	*params
	warnings []string
	// done is closed once reloading the page can change nothing.
	done chan struct{}

	mu      sync.Mutex
	session *session
	outcome outcome
}

type outcome struct {
	Next *nextSteps
	Err  error
	// Retry says that reloading the page tries again.
	Retry bool
}

// createApp serves the pages until the App is created and all files are written.
func (p *params) createApp(ctx context.Context, s *session, visit func(url string)) (*nextSteps, error) {
	f := &flow{params: p, session: s, done: make(chan struct{}), outcome: outcome{Retry: true}}
	if err := f.prepare(ctx); err != nil {
		return nil, err
	}
	listener, err := f.listen(ctx)
	if err != nil {
		return nil, err
	}
	pages := f.guarded(func(w http.ResponseWriter, r *http.Request) { f.serve(ctx, w, r.FormValue("code")) })
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", pages)
	mux.Handle("GET /created", pages)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 2 * time.Second}
	address := "http://" + s.Address + "/?state=" + s.State
	go func() { _ = server.Serve(listener) }()

	visit(address)
	select {
	case <-f.done:
	case <-ctx.Done():
		err = errors.New("stopped before the App was saved: run the same command to go on, and reload the page if you have confirmed on GitHub")
	case <-time.After(patience):
		err = errors.New("no App was confirmed within an hour: run the same command to start again")
	}
	_ = server.Shutdown(context.WithoutCancel(ctx)) // It waits for an exchange that is under way.
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.outcome.Retry {
		return nil, cmp.Or(f.outcome.Err, err)
	}
	return f.outcome.Next, f.outcome.Err
}

// prepare finds out, before there is an App whose key could be lost, what is in its way.
func (f *flow) prepare(ctx context.Context) error {
	if err := f.dir.checkUnused(); err != nil {
		return err
	}
	warning, err := f.checkAccount(ctx)
	if err != nil {
		return err
	}
	if warning != "" {
		f.warnings = append(f.warnings, warning)
	}
	if f.session.State != "" {
		f.warnings = append(f.warnings, "An earlier run did not finish. If you confirmed its App on GitHub, reload that browser tab, and do not create another.")
	}
	for _, warning := range f.warnings {
		f.say(warning)
	}
	return f.dir.ignoreCredentials()
}

// listen takes up an earlier run's address, or finds one. Saving the session shows that the folder can be written.
func (f *flow) listen(ctx context.Context) (net.Listener, error) {
	s := f.session
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(f.Listen, s.Address, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("%w; if no other setup is running, name another address with --listen", err)
	}
	s.Address, s.State, s.GitHub = listener.Addr().String(), cmp.Or(s.State, rand.Text()), f.GitHubURL
	if f.webhook != nil {
		s.Webhook = f.webhook.String()
	}
	if err := f.dir.saveSession(s); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func (f *flow) guarded(next http.HandlerFunc) http.HandlerFunc {
	state, script := []byte(f.session.State), sha256.Sum256([]byte(reloadOnReturn))
	policy := "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; script-src 'sha256-" + base64.StdEncoding.EncodeToString(script[:]) + "'"
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.FormValue("state")), state) != 1 {
			http.Error(w, "Open the whole address that preflux setup printed.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Cache-Control", "no-store")
		next(w, r)
	}
}

// serve offers an App until one is confirmed. From then on, every page tries to finish that first one.
func (f *flow) serve(ctx context.Context, w http.ResponseWriter, code string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if code != "" && !slices.Contains(f.session.Codes, code) {
		f.session.Codes = append(f.session.Codes, code)
	}
	if f.outcome.Retry && !f.session.confirmed() {
		f.offer(w)
		return
	}
	if f.outcome.Retry {
		f.try(ctx)
	}
	_ = page.ExecuteTemplate(w, "created", f.outcome)
}

func (f *flow) try(ctx context.Context) {
	next, err := f.finish(ctx, f.session)
	_, retry := errors.AsType[retryError](err)
	if f.outcome = (outcome{next, err, retry}); !retry {
		close(f.done)
	} else if ctx.Err() == nil {
		f.say(err.Error() + ". Reload the page to try again.")
	}
}

func (f *flow) offer(w http.ResponseWriter) {
	m := f.manifest("http://" + f.session.Address + "/created")
	encoded, err := json.Marshal(m)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = page.ExecuteTemplate(w, "offer", struct {
		Organization, Dir, Action, JSON string
		Manifest                        manifest
		Purposes                        map[string]string
		Warnings                        []string
		Script                          template.JS
	}{f.Organization, string(f.dir), f.appsPage() + "/new?state=" + f.session.State, string(encoded), m, purposes, f.warnings, reloadOnReturn})
}

// appsPage lists the Apps of the account that owns this one.
func (p *params) appsPage() string {
	if p.Organization == "" {
		return p.GitHubURL + "/settings/apps"
	}
	return p.GitHubURL + "/organizations/" + p.Organization + "/settings/apps"
}
