// Package ghapp makes the App's calls to GitHub's API.
//
// Every call tries a few times after a temporary error, and does so without
// doing its work twice. A rate limit is a [LimitError], for the caller to wait out.
package ghapp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v66/github"
)

const (
	perPage        = 100
	requestTimeout = 30 * time.Second
)

// Permissions are the least that the App needs.
var Permissions = map[string]string{
	"checks":        "write",
	"contents":      "read",
	"issues":        "read",
	"merge_queues":  "read",
	"metadata":      "read",
	"pull_requests": "write",
}

// Events are those that the App subscribes to. GitHub sends check_run and check_suite unasked.
var Events = []string{"issue_comment", "merge_group", "pull_request", "pull_request_review", "push"}

// Options identify an App.
type Options struct {
	// URL is GitHub's web address.
	URL        string
	ID         int64
	PrivateKey []byte
	// CheckName names the App's check runs, and marks its comments.
	CheckName string
	// Remaining, if set, is told what is left of an account's rate limit.
	Remaining func(account string, requests int)
}

// An App is authenticated by its private key. It is safe for concurrent use.
type App struct {
	options Options
	apiURL  *url.URL
	network http.RoundTripper
	signer  *ghinstallation.AppsTransport
	api     *github.Client
	login   atomic.Pointer[string]

	mu       sync.Mutex
	accounts map[string]*limiter
}

// New returns an App, without calling GitHub.
func New(o Options) (*App, error) {
	apiURL, err := apiURL(o.URL)
	if err != nil {
		return nil, err
	}
	network := http.DefaultTransport.(*http.Transport).Clone()
	network.MaxIdleConnsPerHost = 32
	signer, err := ghinstallation.NewAppsTransport(&limiter{next: network}, o.ID, o.PrivateKey)
	if err != nil {
		return nil, errors.New("the App's private key is not an RSA key in PEM format: generate one in the App's settings")
	}
	return &App{options: o, apiURL: apiURL, network: network, signer: signer, api: newClient(apiURL, signer), accounts: map[string]*limiter{}}, nil
}

// apiURL derives the API's address from the web address.
func apiURL(web string) (*url.URL, error) {
	u, err := url.Parse(web)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("%q is not GitHub's web address, such as https://github.example.com", web)
	}
	if host := strings.ToLower(u.Host); host == "github.com" || strings.HasSuffix(host, ".ghe.com") {
		return &url.URL{Scheme: u.Scheme, Host: "api." + host, Path: "/"}, nil
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/api/v3/"}, nil
}

// newClient follows no redirect, since its transport would send the credential along.
func newClient(apiURL *url.URL, transport http.RoundTripper) *github.Client {
	client := github.NewClient(&http.Client{
		Transport:     transport,
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	client.BaseURL, client.UserAgent = apiURL, "preflux"
	return client
}

// Grants is what an App asks for, or what one of its installations was given.
type Grants struct {
	// Slug is set for an App. URL is the page where the grants are changed.
	Slug        string            `json:"slug"`
	URL         string            `json:"html_url"`
	Permissions map[string]string `json:"permissions"`
	Events      []string          `json:"events"`
	Suspended   *time.Time        `json:"suspended_at"`
	// Owner is the account that an App belongs to.
	Owner struct {
		Login string `json:"login"`
	} `json:"owner"`
}

// Describe returns the App's grants.
func (a *App) Describe(ctx context.Context) (Grants, error) { return a.grants(ctx, "app") }

// grants decodes for itself, since go-github does not know the permission merge_queues.
func (a *App) grants(ctx context.Context, path string) (grants Grants, err error) {
	err = read(ctx, a.api, path, &grants)
	return grants, err
}

// botLogin returns the author of the App's comments.
func (a *App) botLogin(ctx context.Context) (string, error) {
	if login := a.login.Load(); login != nil {
		return *login, nil
	}
	app, err := a.Describe(ctx)
	if err != nil {
		return "", err
	}
	login := app.Slug + "[bot]"
	a.login.Store(&login)
	return login, nil
}

// Convert trades the code of a manifest flow for the new App's credentials. A code works once.
func Convert(ctx context.Context, webURL, code string) (*github.AppConfig, error) {
	apiURL, err := apiURL(webURL)
	if err != nil {
		return nil, err
	}
	app, _, err := newClient(apiURL, http.DefaultTransport).Apps.CompleteAppManifest(ctx, url.PathEscape(code))
	return app, err
}
