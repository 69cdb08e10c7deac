// Package setup creates the App through GitHub's manifest flow, with a page on the operator's own
// machine, and writes the files that install preflux.
//
// It works in steps, and a second run does only what the first left undone. It trades the code of a
// confirmed App for its credentials, saves those beside config.yaml, and makes the install's files from them.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

// Run does what is missing in the folder. If that includes the App, it passes the address of a page
// to visit, and waits for someone to confirm.
func Run(ctx context.Context, o Options, visit func(url string)) error {
	p, err := o.parse()
	if err != nil {
		return err
	}
	var next *nextSteps
	switch s := p.dir.loadSession(); {
	case s.confirmed():
		next, err = p.finish(ctx, s)
	case p.dir.has(configFile):
		next, err = p.resume(ctx)
	case p.AppID != 0:
		next, err = p.adopt(ctx)
	default:
		next, err = p.createApp(ctx, s, visit)
	}
	if _, retry := errors.AsType[retryError](err); retry {
		return fmt.Errorf("%w. Run the same command again to finish it, within an hour of confirming", err)
	} else if err != nil {
		return err
	}
	return next.print(p.Output)
}

// resume writes the files that are missing for the App that the folder holds.
func (p *params) resume(ctx context.Context) (*nextSteps, error) {
	app, err := p.dir.loadApp()
	if err == nil {
		err = p.signIn(ctx, app)
	}
	if err != nil {
		return nil, err
	}
	next, err := p.install(app)
	if err == nil {
		next.Resumed = true
	}
	return next, err
}

// adopt writes the files for an App that was made before, and whose credentials the folder holds.
func (p *params) adopt(ctx context.Context) (*nextSteps, error) {
	config := p.config(p.GitHubURL, p.AppID, p.webhook != nil)
	app, err := p.dir.readApp(config)
	if err == nil {
		err = p.signIn(ctx, app)
	}
	if err == nil {
		err = p.dir.create(configFile, config)
	}
	if err != nil {
		return nil, err
	}
	return p.resume(ctx)
}

// signIn proves the App's key, and fills in what only GitHub knows.
func (p *params) signIn(ctx context.Context, a *app) error {
	client, err := ghapp.New(ghapp.Options{
		URL: cmp.Or(a.GitHub.URL, publicGitHub), ID: a.GitHub.AppID, PrivateKey: []byte(a.credentials[keyFile]),
	})
	if err != nil {
		return fmt.Errorf("%s: %w", p.dir.path(keyFile), err)
	}
	described, err := client.Describe(ctx)
	switch status := ghapp.Status(err); {
	case status == http.StatusUnauthorized, status == http.StatusNotFound:
		return fmt.Errorf("GitHub does not accept %s as the key of the App %d: check the id, the key and this machine's clock", p.dir.path(keyFile), a.GitHub.AppID)
	case err != nil:
		return fmt.Errorf("cannot sign in to GitHub as the App %d: %s. Check the network, and run setup again", a.GitHub.AppID, cause(err))
	}
	a.url, a.owner = described.URL, described.Owner.Login
	return nil
}

// install writes the install's missing files, and says what comes next.
func (p *params) install(a *app) (*nextSteps, error) {
	differences := p.differences(a)
	if !a.hasWebhook() {
		p.webhook = nil
	}
	if err := errors.Join(p.dir.ignoreCredentials(), p.writeInstall(a)); err != nil {
		return nil, err
	}
	next := p.nextSteps(a)
	next.Differences = differences
	return next, nil
}

func (p *params) say(text string) { _, _ = fmt.Fprintln(p.Progress, text) }
