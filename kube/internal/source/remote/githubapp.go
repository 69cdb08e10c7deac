package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v4"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/guard"
)

// A GitHubApp is the content of the Secret of a GitRepository whose provider is github.
type GitHubApp struct {
	ID, PrivateKey string
	// One of Installation and Owner finds the installation.
	Installation, Owner string
	// BaseURL is the API's address. Empty means that of github.com.
	BaseURL string
}

// installationToken returns a token that can only read repositories.
func (s *Session) installationToken(ctx context.Context, app GitHubApp, certs guard.TLS) (string, error) {
	api, err := parseHTTP(cmp.Or(app.BaseURL, "https://api.github.com"))
	if err != nil {
		return "", err
	}
	signed, err := app.sign(time.Now())
	if err != nil {
		return "", fault.Failf("the source's githubAppPrivateKey is not an RSA key in PEM form").Fix("Mend the Secret that the source names.")
	}
	var answer struct {
		ID    int64
		Token string
	}
	call := func(method, body string, path ...string) error {
		req, err := http.NewRequestWithContext(ctx, method, api.JoinPath(path...).String(), strings.NewReader(body))
		if err != nil {
			return err
		}
		resp, err := s.send(req, guard.Credential{Token: signed, TLS: certs}, api)
		if err != nil {
			return err
		}
		data, err := readAll(resp.Body, maxFile)
		if err != nil {
			return err
		}
		return json.Unmarshal(data, &answer)
	}

	if app.Installation == "" {
		err := call(http.MethodGet, "", "orgs", url.PathEscape(app.Owner), "installation")
		if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusNotFound {
			err = call(http.MethodGet, "", "users", url.PathEscape(app.Owner), "installation")
		}
		if err != nil {
			return "", err
		}
		app.Installation = strconv.FormatInt(answer.ID, 10)
	}
	err = call(http.MethodPost, `{"permissions":{"contents":"read"}}`, "app/installations", url.PathEscape(app.Installation), "access_tokens")
	return answer.Token, err
}

func (app GitHubApp) sign(now time.Time) (string, error) {
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(app.PrivateKey))
	if err != nil {
		return "", err
	}
	return jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer:    app.ID,
		IssuedAt:  jwt.NewNumericDate(now.Add(-time.Minute)), // Clocks differ.
		ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).SignedString(key)
}
