// Package cloud trades preflux's own workload identity for short-lived logins, with Flux's package auth.
package cloud

import (
	"context"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/auth"
	"github.com/fluxcd/pkg/auth/aws"
	"github.com/fluxcd/pkg/auth/azure"
	"github.com/fluxcd/pkg/auth/gcp"
	"github.com/fluxcd/pkg/cache"
	"github.com/google/go-containerregistry/pkg/authn"
)

const (
	cachedTokens = 1000
	loginTime    = 30 * time.Second
)

// Providers lists the clouds by the names that Flux has for them.
var Providers = []string{aws.ProviderName, azure.ProviderName, gcp.ProviderName}

// An Identity is the one that a cloud gives this process. It renews each token before it expires, and is safe for concurrent use.
type Identity struct {
	// A test replaces the Implementation of these.
	AWS   aws.Provider
	Azure azure.Provider
	GCP   gcp.Provider

	tokens auth.Option
}

// New returns an Identity. It looks for no credential until it is asked for a login.
func New() *Identity {
	tokens, _ := cache.NewTokenCache(cachedTokens) // Only an option can make it fail.
	return &Identity{tokens: auth.WithCache(*tokens, cache.InvolvedObject{})}
}

type provider interface {
	auth.ArtifactRegistryCredentialsProvider
	auth.RESTConfigProvider
}

func (id *Identity) provider(name string) (provider, error) {
	switch name {
	case aws.ProviderName:
		return id.AWS, nil
	case azure.ProviderName:
		return id.Azure, nil
	case gcp.ProviderName:
		return id.GCP, nil
	}
	return nil, fmt.Errorf("the provider %q is none of %v", name, Providers)
}

// CheckRegistry fails unless a host is one of a cloud's registries. No other may get that cloud's token.
func (id *Identity) CheckRegistry(providerName, host string) error {
	p, err := id.provider(providerName)
	if err != nil {
		return err
	}
	if _, err := p.ParseArtifactRepository(host); err != nil {
		return fmt.Errorf("it is no registry of the provider %s; correct the host, or give it a username and a passwordFile", providerName)
	}
	return nil
}

// Registry returns a login for one of a cloud's registries.
func (id *Identity) Registry(ctx context.Context, providerName, host string) (*authn.AuthConfig, error) {
	p, err := id.provider(providerName)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	credentials, err := auth.GetArtifactRegistryCredentials(ctx, p, host, id.tokens)
	if err != nil {
		return nil, err
	}
	return credentials.Authorization()
}

// A Cluster is one of EKS, AKS or GKE. Its zero value is none.
type Cluster struct {
	Provider string
	// Name is the cloud's full name for it, such as an ARN.
	Name string
	// Address, if set, picks one of its endpoints.
	Address string
}

// An Endpoint is how to get into a cluster now.
type Endpoint struct {
	// URL has a scheme, a host and a port.
	URL   string
	CA    []byte
	Token string
}

// Cluster looks a cluster up, and logs in to it.
func (id *Identity) Cluster(ctx context.Context, c Cluster) (Endpoint, error) {
	p, err := id.provider(c.Provider)
	if err != nil {
		return Endpoint{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	config, err := auth.GetRESTConfig(ctx, p, id.tokens, auth.WithClusterResource(c.Name), auth.WithClusterAddress(c.Address))
	if err != nil {
		return Endpoint{}, fmt.Errorf("preflux's %s identity gives no login: %w", c.Provider, err)
	}
	address, err := auth.ParseClusterAddress(config.Host)
	return Endpoint{URL: address, CA: config.CAData, Token: config.BearerToken}, err
}
