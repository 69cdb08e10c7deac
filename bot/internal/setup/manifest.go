package setup

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

// A manifest describes an App to GitHub.
type manifest struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	URL         string `json:"url"`
	// Hook and Events are left out together: GitHub refuses a hook without a URL, and events without a hook.
	Hook        *hook             `json:"hook_attributes,omitempty"`
	Events      []string          `json:"default_events,omitempty"`
	Redirect    string            `json:"redirect_url"`
	Public      bool              `json:"public"`
	Permissions map[string]string `json:"default_permissions"`
}

type hook struct {
	URL string `json:"url"`
}

// manifest asks for the same permissions with and without a webhook, so that adding one later needs no approval.
func (p *params) manifest(redirect string) manifest {
	owner := ownerOf(p.Repositories[0])
	m := manifest{
		Name:        cmp.Or(p.Name, fmt.Sprintf("%.*s", longestName, "preflux-"+owner)), // An App's name is unique on its GitHub.
		Description: "Shows what Flux will do with a pull request, before it merges.",
		URL:         p.GitHubURL + "/" + owner,
		Redirect:    redirect,
		Permissions: maps.Clone(ghapp.Permissions),
	}
	m.Permissions["statuses"] = "write" // Older Apps lack it, so the service never depends on it.
	if p.webhook != nil {
		m.URL = p.webhook.Scheme + "://" + p.webhook.Host
		m.Hook, m.Events = &hook{p.webhook.String()}, ghapp.Events
	}
	return m
}

// purposes tell whoever creates the App why it asks for each permission.
var purposes = map[string]string{
	"checks":        "Reports the check.",
	"contents":      "Fetches the repository, and notices pushes to a base branch.",
	"issues":        "Reads commands such as /recheck. GitHub files every comment under issues.",
	"merge_queues":  "Checks merge groups.",
	"metadata":      "Tells who has write access, and whether the check is required.",
	"pull_requests": "Reads pull requests, and writes the comment.",
	"statuses":      "Lets a ruleset choose this App as the source of the required check.",
}
