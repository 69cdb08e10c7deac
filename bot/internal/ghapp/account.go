package ghapp

import (
	"context"
	"net/http"
	"net/url"
)

// IsOrganization tells an organization from a person. It asks once, and without credentials,
// which a GitHub Enterprise host may refuse.
func IsOrganization(ctx context.Context, webURL, login string) (bool, error) {
	apiURL, err := apiURL(webURL)
	if err != nil {
		return false, err
	}
	account, _, err := newClient(apiURL, http.DefaultTransport).Users.Get(ctx, url.PathEscape(login))
	return account.GetType() == "Organization", err
}
