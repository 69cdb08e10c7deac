package login

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/preflux/preflux/kube/internal/cloud"
)

// An Entry is the operator's login for one registry: a cloud's provider, or a user and a file with its password.
type Entry struct{ Provider, Username, PasswordFile string }

// Own holds preflux's own logins, for the registries that Flux gets into in a way that preflux cannot.
type Own struct {
	// Entries are by host.
	Entries map[string]Entry
	Cloud   *cloud.Identity
	// Docker adds the logins that Docker has for the user who runs preflux.
	Docker bool
}

// For returns the login for a registry's host, or nil. Where that of an entry cannot be had, Docker's will do.
func (o Own) For(ctx context.Context, host string) (login *authn.AuthConfig, err error) {
	for listed, entry := range o.Entries {
		if hostOf(strings.ToLower(listed)) == hostOf(strings.ToLower(host)) {
			login, err = o.from(ctx, listed, entry)
		}
	}
	if login == nil && o.Docker {
		if found := fromDocker(ctx, host); found != nil {
			return found, nil
		}
	}
	return login, err
}

func (o Own) from(ctx context.Context, host string, entry Entry) (*authn.AuthConfig, error) {
	if entry.Provider != "" {
		return o.Cloud.Registry(ctx, entry.Provider, host)
	}
	password, err := os.ReadFile(entry.PasswordFile) // It is read each time, since it may be rotated.
	if err != nil {
		return nil, fmt.Errorf("reading its password: %w", err)
	}
	return &authn.AuthConfig{Username: entry.Username, Password: strings.TrimRight(string(password), "\r\n")}, nil
}

// fromDocker returns nil if Docker has no login for the host, or fails to give it.
func fromDocker(ctx context.Context, host string) *authn.AuthConfig {
	registry, err := name.NewRegistry(host)
	if err != nil {
		return nil
	}
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, registry)
	if err != nil || authenticator == authn.Anonymous {
		return nil
	}
	login, _ := authn.Authorization(ctx, authenticator)
	return login
}
