package bot

import (
	"context"
	"io"

	"github.com/preflux/preflux/bot/internal/setup"
)

// SetupOptions describe the App that [Setup] creates.
type SetupOptions struct {
	// WebhookURL is where GitHub reaches [Serve]. Without a path, it gets /webhook.
	// If it is empty, the App has no webhook, and the service polls.
	WebhookURL string
	// Repositories, each owner/name, go into the starting configuration.
	Repositories []string
	// Organization owns the App. If it is empty, the user who confirms does.
	Organization string
	// GitHubURL is the web address of a GitHub Enterprise host: "https://github.com".
	GitHubURL string
	// Name is the App's: "preflux-" and the first repository's owner.
	Name string
	// Dir receives the credentials, config.yaml, the Helm chart's values, and
	// the same install for Flux: ".". No file is ever overwritten.
	Dir string
	// Listen is the address of the page: a free port on loopback.
	Listen string
	// Image is preflux's container image, as REGISTRY/NAME:TAG: the chart's default.
	Image string
	// Chart is the Helm chart's path, or oci://REGISTRY/NAME:VERSION: "deploy/chart".
	Chart string
	// Output, if set, is told which files were written, and what to do next.
	Output io.Writer
}

// Setup creates the App, with the least permissions. It serves a page, whose
// address it passes to visit, and waits for someone to confirm on GitHub. It
// returns the address at which the App can then be installed.
//
// If the folder holds an App already, Setup writes the files that are missing,
// and does not call visit. It fails if none is.
func Setup(ctx context.Context, options SetupOptions, visit func(url string)) (installURL string, err error) {
	return setup.Run(ctx, setup.Options(options), visit)
}
