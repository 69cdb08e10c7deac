package setup

import (
	"net/url"

	"github.com/preflux/preflux/bot/internal/ghapp"
)

// A manifest describes an App to GitHub.
type manifest struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	URL         string `json:"url"`
	Hook        struct {
		URL string `json:"url"`
	} `json:"hook_attributes"`
	Redirect    string            `json:"redirect_url,omitempty"`
	Public      bool              `json:"public"`
	Permissions map[string]string `json:"default_permissions"`
	Events      []string          `json:"default_events"`
}

func newManifest(name string, webhook *url.URL, redirect string) manifest {
	m := manifest{
		Name:        name,
		Description: "Shows what Flux will do with a pull request, before it merges.",
		URL:         webhook.Scheme + "://" + webhook.Host,
		Redirect:    redirect,
		Permissions: ghapp.Permissions,
		Events:      ghapp.Events,
	}
	m.Hook.URL = webhook.String()
	return m
}

// purposes tell whoever creates the App why it asks for each permission.
var purposes = map[string]string{
	"checks":        "Reports the check.",
	"contents":      "Fetches the repository, and hears of pushes to a base branch.",
	"issues":        "Hears of /recheck. GitHub files every comment under issues.",
	"merge_queues":  "Checks merge groups.",
	"metadata":      "Tells who has write access.",
	"pull_requests": "Reads pull requests, and writes the comment.",
}
