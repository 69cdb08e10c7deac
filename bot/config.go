package bot

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/preflux/preflux/bot/internal/pattern"
	"github.com/preflux/preflux/bot/internal/review"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
)

// Config is what the operator chooses. A zero field means its default.
type Config struct {
	GitHub GitHub
	// CheckName names the check run and marks the comment: "preflux".
	CheckName string
	// Database is a SQLite file or a postgres:// URL: queue.db in DataDir.
	Database string
	// DataDir holds the repository mirrors: the folder of a SQLite Database,
	// or else /var/lib/preflux.
	DataDir string
	// Listen serves the webhook, the reports' pages and the probes: ":8080".
	Listen string
	// PublicURL is the address at which people reach Listen. With one, each report is served as a page.
	PublicURL string
	// MetricsListen serves the metrics: ":9090".
	MetricsListen string
	// Overriders are the logins that may override a check, besides a repository's admins.
	Overriders []string
	// Repositories are the only ones served.
	Repositories []Repository

	// Concurrency bounds the checks under way for one repository on one replica: 4.
	Concurrency int
	// ReplanDelay is the pause between a push to a base branch and the new
	// plans for its pull requests: 30 seconds.
	ReplanDelay time.Duration
	// RefreshInterval is the longest time for which an open pull request is not planned again: 10 minutes.
	RefreshInterval time.Duration
	// SweepInterval is the time between two polls of GitHub: 30 seconds, or 5
	// minutes if there is a webhook.
	SweepInterval time.Duration

	// Version and Commit name the program in the log and the metrics: "unknown".
	Version, Commit string
}

// GitHub identifies the App.
type GitHub struct {
	// URL is the web address of a GitHub Enterprise host: "https://github.com".
	// The API's address follows from it.
	URL   string
	AppID int64
	// PrivateKey is the App's key, in PEM.
	PrivateKey []byte
	// WebhookSecret verifies deliveries. Without one, the service refuses them all, and only polls.
	WebhookSecret []byte
}

// A Repository says how the pull requests of one repository are checked.
type Repository struct {
	// Name has the form owner/name, in any case. With * in its second part, it stands for all that match and have the App installed.
	Name     string
	Clusters []kube.Cluster
	Policy   checks.Policy
	// ShowLiveValues shows strings that only the cluster holds.
	ShowLiveValues bool
	// CheckImages asks registries for the container images that a change brings in.
	CheckImages bool
	// Comments says which pull requests get a comment.
	Comments Comments
}

// RepositoryFor returns the entry that applies to the repository owner/name.
func RepositoryFor(entries []Repository, name string) (Repository, bool) {
	return pattern.Best(entries, func(r Repository) string { return r.Name }, name)
}

// Comments is "always", "ready" for all but drafts, or "never". Empty means always.
type Comments = review.Comments

func (c Config) withDefaults() Config {
	if c.DataDir == "" && c.Database != "" && !strings.Contains(c.Database, "://") {
		c.DataDir = filepath.Dir(c.Database)
	}
	c.DataDir = cmp.Or(c.DataDir, "/var/lib/preflux")
	c.Database = cmp.Or(c.Database, filepath.Join(c.DataDir, "queue.db"))
	c.GitHub.URL = cmp.Or(c.GitHub.URL, "https://github.com")
	c.PublicURL = strings.TrimRight(c.PublicURL, "/")
	c.Version, c.Commit = cmp.Or(c.Version, "unknown"), cmp.Or(c.Commit, "unknown")
	c.CheckName = cmp.Or(c.CheckName, "preflux")
	c.Listen = cmp.Or(c.Listen, ":8080")
	c.MetricsListen = cmp.Or(c.MetricsListen, ":9090")
	c.Concurrency = cmp.Or(c.Concurrency, 4)
	c.ReplanDelay = cmp.Or(c.ReplanDelay, 30*time.Second)
	c.RefreshInterval = cmp.Or(c.RefreshInterval, 10*time.Minute)
	if c.hasWebhook() {
		c.SweepInterval = cmp.Or(c.SweepInterval, 5*time.Minute)
	}
	c.SweepInterval = cmp.Or(c.SweepInterval, 30*time.Second)
	return c
}

func (c Config) hasWebhook() bool { return len(c.GitHub.WebhookSecret) > 0 }

// validate reports what a service needs beyond what a plan does.
func (c Config) validate() error {
	var errs []error
	if c.GitHub.AppID <= 0 {
		errs = append(errs, errors.New("no App id: set github.appID, or run `preflux setup`"))
	}
	if len(c.GitHub.PrivateKey) == 0 {
		errs = append(errs, errors.New("no private key: set github.privateKeyFile"))
	}
	if len(c.Repositories) == 0 {
		errs = append(errs, errors.New("no repository to serve: list one under repositories"))
	}
	for _, r := range c.Repositories {
		if len(r.Clusters) == 0 {
			errs = append(errs, fmt.Errorf("repository %s has no cluster: list one under its clusters", r.Name))
		}
	}
	return errors.Join(errs...)
}
