package remote

import (
	"cmp"
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/golang-jwt/jwt/v4"

	"github.com/preflux/preflux/kube/internal/source/guard"
)

// A GitHubApp is the content of the Secret of a GitRepository whose provider is github.
type GitHubApp struct {
	// ID is the App's number or its client ID.
	ID, PrivateKey string
	// One of Installation and Owner finds the installation.
	Installation, Owner string
	// BaseURL is the API's address. Empty means that of github.com.
	BaseURL string
}

// installationToken returns a token that can only read repositories. Of the credential, it uses the certificates and the proxy.
func (s *Session) installationToken(ctx context.Context, app GitHubApp, c guard.Credential) (string, error) {
	api, err := parseHTTP(cmp.Or(app.BaseURL, "https://api.github.com"))
	if err != nil {
		return "", err
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(app.PrivateKey))
	if err != nil {
		return "", &denial{"its githubAppPrivateKey is not an RSA key in PEM form", mendSecret}
	}
	guarded := roundTripFunc(func(req *http.Request) (*http.Response, error) {
		signed := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
		return s.send(req, guard.Credential{Token: signed, TLS: c.TLS, Proxy: c.Proxy}, api)
	})
	asApp, err := ghinstallation.NewAppsTransportWithOptions(guarded, 0, ghinstallation.WithSigner(appSigner{app.ID, key}))
	if err != nil {
		return "", err
	}
	asApp.BaseURL = api.String()

	id, err := strconv.ParseInt(app.Installation, 10, 64)
	if app.Installation == "" {
		id, err = findInstallation(ctx, asApp, api, app.Owner)
	} else if err != nil {
		err = &denial{"its githubAppInstallationID is not a number", mendSecret}
	}
	if err != nil {
		return "", err
	}
	installation := ghinstallation.NewFromAppsTransport(asApp, id)
	if err := json.Unmarshal([]byte(`{"permissions": {"contents": "read"}}`), &installation.InstallationTokenOptions); err != nil {
		return "", err
	}
	return installation.Token(ctx)
}

// findInstallation returns the App's installation on an organization or a user.
func findInstallation(ctx context.Context, asApp http.RoundTripper, api *url.URL, owner string) (int64, error) {
	get := func(kind string) (*http.Response, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, api.JoinPath(kind, url.PathEscape(owner), "installation").String(), nil)
		if err != nil {
			return nil, err
		}
		return asApp.RoundTrip(req)
	}
	resp, err := get("orgs")
	if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusNotFound {
		resp, err = get("users")
	}
	if err != nil {
		return 0, err
	}
	defer func() { _ = resp.Body.Close() }()
	var installation struct{ ID int64 }
	err = json.NewDecoder(resp.Body).Decode(&installation)
	return installation.ID, err
}

// An appSigner names the App by text, since Flux also takes a client ID and the library only a number.
type appSigner struct {
	id  string
	key *rsa.PrivateKey
}

func (s appSigner) Sign(claims jwt.Claims) (string, error) {
	claims.(*jwt.RegisteredClaims).Issuer = s.id
	return ghinstallation.NewRSASigner(jwt.SigningMethodRS256, s.key).Sign(claims)
}

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }
