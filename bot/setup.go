package bot

import (
	"context"

	"github.com/preflux/preflux/bot/internal/setup"
)

// SetupOptions describe the App that [Setup] creates.
type SetupOptions struct {
	// WebhookURL is where GitHub reaches [Serve]. Without a path, it gets /webhook.
	WebhookURL string
	// Repositories, each owner/name, go into the starting configuration.
	Repositories []string
	// Organization owns the App. If it is empty, the user who confirms does.
	Organization string
	// GitHubURL is the web address of a GitHub Enterprise host: "https://github.com".
	GitHubURL string
	// Name is the App's: "preflux-" and the first repository's owner.
	Name string
	// Dir receives key.pem, secret and config.yaml, none of which may exist: ".".
	Dir string
	// Listen is the address of the page: a free port on loopback.
	Listen string
}

// Setup creates the App, with the least permissions. It serves a page, whose
// address it passes to visit, and waits for someone to confirm on GitHub. It
// returns the address at which the App can then be installed.
func Setup(ctx context.Context, options SetupOptions, visit func(url string)) (installURL string, err error) {
	return setup.Run(ctx, setup.Options(options), visit)
}
