// Package setup creates the App through GitHub's manifest flow, with a page on the operator's own
// machine, and writes the files that install preflux.
//
// It works in two steps, and a second run does only what the first left undone. The first saves the
// App as config.yaml and its credentials. The second makes the install's files from those.
package setup

import (
	"cmp"
	"context"
	"fmt"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

// Run does what is missing in the folder. If that includes the App, it passes the address of a page
// to visit, and waits for someone to confirm. It returns the address at which the App is installed.
func Run(ctx context.Context, o Options, visit func(url string)) (installURL string, err error) {
	p, err := o.parse()
	if err != nil {
		return "", err
	}
	var next *nextSteps
	if p.dir.has(configFile) {
		next, err = p.resume(ctx)
	} else {
		next, err = p.createApp(ctx, visit)
	}
	if err != nil {
		return "", err
	}
	return next.InstallURL, next.print(p.Output)
}

// resume writes the files that are missing for the App that the folder holds.
func (p *params) resume(ctx context.Context) (*nextSteps, error) {
	app, err := p.dir.loadApp()
	if err != nil {
		return nil, err
	}
	if p.dir.has(valuesFile, fluxFile, fluxSecretFile) {
		return nil, fmt.Errorf("%s exists, and so do the other files for the App %d: go on with docs/install.md, or name another folder for another App",
			p.dir.path(keyFile), app.github.AppID)
	}
	if p.webhook != nil && app.github.WebhookSecretFile == "" {
		return nil, fmt.Errorf("the App in %s has no webhook: leave out the webhook's URL, and add one later as docs/install.md describes", p.dir.path(configFile))
	}
	client, err := ghapp.New(ghapp.Options{
		URL: cmp.Or(app.github.URL, publicGitHub), ID: app.github.AppID, PrivateKey: []byte(app.credentials[keyFile]),
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.dir.path(keyFile), err)
	}
	described, err := client.Describe(ctx)
	if err != nil {
		return nil, fmt.Errorf("signing in as the App %d with %s: %w", app.github.AppID, p.dir.path(keyFile), err)
	}
	if err := p.dir.ignoreCredentials(); err != nil {
		return nil, err
	}
	if err := p.writeInstall(app); err != nil {
		return nil, err
	}
	next := p.nextSteps(app, described.URL)
	next.Resumed = true
	return next, nil
}
