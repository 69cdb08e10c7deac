package source

import (
	"context"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"

	"github.com/preflux/preflux/kube/internal/cloud"
)

// cloud returns the provider with whose workload identity Flux logs in, or "".
func (s accessSpec) cloud() string {
	if slices.Contains(cloud.Providers, s.Provider) && s.SecretRef.Name == "" {
		return s.Provider
	}
	return ""
}

func (s accessSpec) isRegistry() bool { return strings.HasPrefix(s.URL, sourcev1.OCIRepositoryPrefix) }

// useOwnLogin puts preflux's own login in the place of one that Flux has for the live source, and preflux has not.
// Without one, the source is fetched anonymously, which does for a public chart.
func (b *accessBuilder) useOwnLogin(ctx context.Context, live accessSpec) {
	switch {
	case !live.isRegistry(), b.Authorization() != "", b.IdentityToken != "":
		return
	case live.cloud() != "":
		b.Lacking = fmt.Sprintf("Flux logs in with its %s workload identity", live.cloud())
	case b.resolver.ObjectIdentity && live.ServiceAccountName != "" && b.Lacking == "":
		b.Lacking = "Flux may log in with the token of the source's service account"
	case !b.forbidden:
		return
	}
	host, _, _ := strings.Cut(strings.TrimPrefix(live.URL, sourcev1.OCIRepositoryPrefix), "/")
	if b.Insecure {
		b.Lacking += ", and preflux sends no login of its own to an insecure registry"
		return
	}
	switch login, err := b.resolver.Remote.OwnLogin(ctx, host); {
	case err != nil:
		b.Lacking += ", and preflux cannot get the login that registries in its configuration names; `preflux doctor` says why"
	case login == nil:
		b.Lacking += ", and preflux has no login for the registry; give it one under registries in its configuration, or with `docker login` on the command line"
	default:
		b.Username, b.Password, b.Token, b.IdentityToken = login.Username, login.Password, login.RegistryToken, login.IdentityToken
		b.Lacking, b.OwnLogin = b.Lacking+", and the registry refuses preflux's own login", true
	}
}
