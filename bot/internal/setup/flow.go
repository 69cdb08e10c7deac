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
	"os"
	"strings"
	"sync"
	"time"

	"github.com/google/go-github/v66/github"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

// patience is the time that GitHub gives the flow.
const patience = time.Hour

//go:embed page.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

// A session is where GitHub sends the browser back to. It is kept in the folder, so that a run can
// receive the App that was confirmed while the run before it was gone.
type session struct {
	Address string `json:"address"`
	// State is known only to the operator's browser and to GitHub.
	State string `json:"state"`
}

// A flow is one run through the pages.
type flow struct {
	*params
	session
	// done is closed once reloading the page can change nothing.
	done chan struct{}

	mu      sync.Mutex
	created *github.AppConfig
	outcome outcome
}

type outcome struct {
	Next *nextSteps
	Err  error
	// Retry says that reloading the page tries again.
	Retry bool
}

// createApp serves the pages until the App is created and all files are written.
func (p *params) createApp(ctx context.Context, visit func(url string)) (*nextSteps, error) {
	if err := p.dir.checkUnused(); err != nil {
		return nil, err
	}
	if err := p.dir.ignoreCredentials(); err != nil {
		return nil, err
	}
	f := &flow{params: p, done: make(chan struct{}), outcome: outcome{Retry: true}}
	listener, err := f.listen(ctx)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", f.guarded(f.offer))
	mux.HandleFunc("GET /created", f.guarded(f.receive))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 2 * time.Second}
	go func() { _ = server.Serve(listener) }()

	visit("http://" + f.Address + "/?state=" + f.State)
	select {
	case <-f.done:
	case <-ctx.Done():
		err = errors.New("stopped before the App was saved: run the same command to go on, and reload the page if you have confirmed on GitHub")
	case <-time.After(patience):
		err = errors.New("the App was not created within an hour: start again")
	}
	_ = server.Shutdown(context.WithoutCancel(ctx)) // It waits for an exchange that is under way.
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.outcome.Retry {
		return nil, errors.Join(f.outcome.Err, err)
	}
	return f.outcome.Next, f.outcome.Err
}

// listen takes up an earlier run's session, or starts one. Saving it shows that the folder can be written.
func (f *flow) listen(ctx context.Context) (net.Listener, error) {
	if saved, err := os.ReadFile(f.dir.path(sessionFile)); err == nil {
		_ = json.Unmarshal(saved, &f.session) // A damaged one is replaced.
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(f.Listen, f.Address, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("%w; if no other setup is running, name another address with --listen", err)
	}
	f.session = session{Address: listener.Addr().String(), State: cmp.Or(f.State, rand.Text())}
	saved, err := json.Marshal(f.session)
	if err == nil {
		err = f.dir.replace(sessionFile, saved)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func (f *flow) guarded(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.FormValue("state")), []byte(f.State)) != 1 {
			http.Error(w, "Open the whole address that preflux setup printed.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
		w.Header().Set("Cache-Control", "no-store")
		next(w, r)
	}
}

func (f *flow) offer(w http.ResponseWriter, _ *http.Request) {
	m := f.manifest("http://" + f.Address + "/created")
	encoded, err := json.Marshal(m)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	account := f.GitHubURL
	if f.Organization != "" {
		account += "/organizations/" + url.PathEscape(f.Organization)
	}
	_ = page.ExecuteTemplate(w, "offer", struct {
		Organization, Dir, Action, JSON string
		Manifest                        manifest
		Purposes                        map[string]string
		OutOfReach                      []string
	}{f.Organization, string(f.dir), account + "/settings/apps/new?state=" + f.State, string(encoded), m, purposes, f.outOfReach()})
}

func (f *flow) receive(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.outcome.Retry {
		// A code works once, so a browser that goes away must not cut the exchange short.
		if f.outcome = f.finish(context.WithoutCancel(r.Context()), r.FormValue("code")); !f.outcome.Retry {
			_ = os.Remove(f.dir.path(sessionFile))
			close(f.done)
		}
	}
	_ = page.ExecuteTemplate(w, "created", f.outcome)
}

// finish trades the code for the App, unless an earlier try has, and writes the files.
func (f *flow) finish(ctx context.Context, code string) outcome {
	if f.created == nil {
		created, err := ghapp.Convert(ctx, f.GitHubURL, code)
		switch status := ghapp.Status(err); {
		case status == http.StatusNotFound, status == http.StatusUnprocessableEntity:
			return outcome{Err: fmt.Errorf("GitHub did not hand over the App's credentials: delete the App in its settings, and start again: %w", err)}
		case err != nil:
			// The error quotes the request's URL, and the code in it still works.
			cause := strings.ReplaceAll(err.Error(), "/"+code+"/", "/***/")
			return outcome{Err: errors.New("asking GitHub for the App's credentials: " + cause), Retry: true}
		}
		f.created = created
	}
	if err := f.saveApp(f.created); err != nil {
		return outcome{Err: err, Retry: true}
	}
	// From here on nothing can be lost, and another run can do the rest.
	app, err := f.dir.loadApp()
	if err == nil {
		err = f.writeInstall(app)
	}
	if err != nil {
		return outcome{Err: err}
	}
	return outcome{Next: f.nextSteps(app, f.created.GetHTMLURL())}
}
