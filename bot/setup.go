package bot

import (
	"context"

	"github.com/preflux/preflux/bot/internal/setup"
)

// SetupOptions describe the App that [Setup] creates.
type SetupOptions = setup.Options

// Setup creates the App, with the least permissions, and writes the files that install preflux.
// It serves a page, whose address it passes to visit, and waits for someone to confirm on GitHub.
//
// If the folder holds an App already, Setup writes the files that are missing, and does not call visit.
func Setup(ctx context.Context, options SetupOptions, visit func(url string)) error {
	return setup.Run(ctx, options, visit)
}
