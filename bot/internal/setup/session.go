package setup

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

// A session is the state of an App that is being created. It is kept in the folder, so that a run can
// finish the App that was confirmed during the run before it, or between the two.
type session struct {
	// Address is where GitHub sends the browser back to.
	Address string `json:"address"`
	// State is known only to the operator's browser and to GitHub.
	State string `json:"state"`
	// GitHub is the host on which the App was offered, and Webhook the last address that was offered for it.
	GitHub  string `json:"github,omitempty"`
	Webhook string `json:"webhook,omitempty"`
	// Codes has what GitHub sent back for each confirmed App, the oldest first. A code works once, and for an hour.
	Codes []string    `json:"codes,omitempty"`
	App   *createdApp `json:"app,omitempty"`
}

type createdApp struct {
	ID            int64  `json:"id"`
	URL           string `json:"url"`
	Owner         string `json:"owner"`
	Key           string `json:"key"`
	WebhookSecret string `json:"webhookSecret"`
}

// confirmed reports whether GitHub has made the App, so that no other may be offered.
func (s *session) confirmed() bool { return len(s.Codes) > 0 || s.App != nil }

func (f folder) loadSession() *session {
	s := &session{}
	if saved, err := os.ReadFile(f.path(sessionFile)); err == nil {
		_ = json.Unmarshal(saved, s) // A damaged one is replaced.
	}
	return s
}

func (f folder) saveSession(s *session) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return f.replace(sessionFile, text)
}

// A retryError leaves the App to be finished by another try.
type retryError struct{ error }

// finish trades the session's code for the App, unless an earlier try has, and writes the files.
// The end of ctx does not stop it.
func (p *params) finish(ctx context.Context, s *session) (*nextSteps, error) {
	if s.App == nil {
		_ = p.dir.saveSession(s) // Even if the folder fails now, the exchange may not.
		if err := p.exchange(ctx, s); err != nil {
			return nil, err
		}
	}
	kept := p.dir.saveSession(s) == nil
	if err := p.saveApp(s); err != nil && kept {
		return nil, retryError{fmt.Errorf("%w. The App's key is safe in %s", err, p.dir.path(sessionFile))}
	} else if err != nil {
		return nil, retryError{fmt.Errorf("%w. The App's key is only in memory, so stopping setup loses it", err)}
	}
	// From here on nothing can be lost, and another run can do the rest.
	_ = os.Remove(p.dir.path(sessionFile))
	app, err := p.dir.loadApp()
	if err != nil {
		return nil, err
	}
	app.url, app.owner = s.App.URL, s.App.Owner
	if p.webhook == nil && app.hasWebhook() {
		p.webhook, _ = webAddress(s.Webhook) // An earlier run has checked it.
	}
	return p.install(app)
}

func (p *params) exchange(ctx context.Context, s *session) error {
	p.say("GitHub has made the App. Asking for its key, which GitHub hands over only once: stopping now can lose it.")
	defer context.AfterFunc(ctx, func() {
		p.say("Still waiting for the App's key, for at most 30 seconds. Pressing Ctrl-C again stops setup, and loses the key.")
	})()
	for ; len(s.Codes) > 0; s.Codes = s.Codes[1:] {
		created, err := ghapp.Convert(context.WithoutCancel(ctx), s.GitHub, s.Codes[0])
		if status := ghapp.Status(err); status == http.StatusNotFound || status == http.StatusUnprocessableEntity {
			continue
		} else if err != nil {
			return retryError{fmt.Errorf("GitHub has not handed over the App's key: %s. The App exists, so do not create another", cause(err))}
		}
		if len(s.Codes) > 1 {
			p.say(fmt.Sprintf("More than one App was confirmed. Setup goes on with %s, so delete the newer ones under %s", created.GetName(), p.appsPage()))
		}
		s.Codes, s.App = nil, &createdApp{
			ID: created.GetID(), URL: created.GetHTMLURL(), Owner: created.GetOwner().GetLogin(), Key: created.GetPEM(), WebhookSecret: created.GetWebhookSecret(),
		}
		return nil
	}
	_ = os.Remove(p.dir.path(sessionFile))
	return fmt.Errorf("GitHub did not hand over the App's key, since its code is used or older than an hour. The App exists, under %s. "+
		"Generate a private key there, save it as %s, and run setup again with --app-id and the App's id. Or delete the App, and start again",
		p.appsPage(), p.dir.path(keyFile))
}
