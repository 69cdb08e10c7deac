package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"regexp"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	oci "github.com/google/go-containerregistry/pkg/v1/remote"
	ocitransport "github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/guard"
)

// maxTagBytes bounds a repository's list of tags, over all its pages.
const maxTagBytes = 16 << 20

// harborNotFound is Harbor's code for an unknown manifest or repository.
const harborNotFound ocitransport.ErrorCode = "NOT_FOUND"

// A registry is a session's client of one, under one credential. It logs in once for each repository.
type registry struct {
	*oci.Puller
	transport *transport
}

type registryKey struct {
	registry   name.Registry
	credential guard.Credential
}

// fromRegistry is [fetch] with a client of the repository's registry.
func fromRegistry[V any](ctx context.Context, s *Session, req request, repo name.Repository, attempt func(context.Context, *registry) (V, error)) (V, error) {
	return fetch(ctx, s, req, func(ctx context.Context) (value V, _ error) {
		key := registryKey{repo.Registry, req.access.Credential}
		r, err := s.registries.Do(ctx, key, func() (*registry, error) { return s.newRegistry(key) })
		if err != nil {
			return value, err
		}
		value, err = attempt(ctx, r)
		return value, r.classify(err)
	})
}

// newRegistry returns a client that leaves retries to the session.
func (s *Session) newRegistry(key registryKey) (*registry, error) {
	host := key.registry.RegistryStr()
	t, err := s.transport(key.credential, &url.URL{Scheme: "https", Host: host}, &url.URL{Scheme: key.registry.Scheme(), Host: host})
	if err != nil {
		return nil, err
	}
	puller, err := oci.NewPuller(
		oci.WithTransport(registryTransport{t, host}), oci.WithAuth(authenticator(key.credential)), oci.WithUserAgent(userAgent),
		oci.WithRetryPredicate(func(error) bool { return false }), oci.WithRetryStatusCodes())
	return &registry{puller, t}, err
}

func authenticator(c guard.Credential) authn.Authenticator {
	if c.Authorization() == "" && c.IdentityToken == "" {
		return authn.Anonymous
	}
	return authn.FromConfig(authn.AuthConfig{Username: c.Username, Password: c.Password, RegistryToken: c.Token, IdentityToken: c.IdentityToken})
}

// A registryTransport also lets the credential go to the token service that the registry's own host names.
type registryTransport struct {
	*transport
	host string
}

var bearerRealm = regexp.MustCompile(`(?i)\bBearer\s+(?:[^,]*,\s*)*?realm="?([^",\s]+)`)

func (t registryTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Accept-Encoding", asStored)
	resp, err := t.transport.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusUnauthorized || req.URL.Host != t.host {
		return resp, err
	}
	for _, challenge := range resp.Header.Values("WWW-Authenticate") {
		if match := bearerRealm.FindStringSubmatch(challenge); match != nil {
			// A registry that speaks HTTPS cannot have the credential sent in the clear.
			if realm, err := url.Parse(match[1]); err == nil && (realm.Scheme == "https" || req.URL.Scheme == "http") {
				t.Admit(realm)
			}
		}
	}
	return resp, nil
}

// classify turns the library's errors into those that a request explains.
func (r *registry) classify(err error) error {
	// A local registry is tried over both protocols, and the answer to plain HTTP would hide the cause.
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return untrusted
	}
	answer, ok := errors.AsType[*ocitransport.Error](err)
	if !ok {
		return err
	}
	refused := &refusal{status: answer.StatusCode, withheld: r.transport.Withheld()}
	for _, detail := range answer.Errors {
		switch detail.Code {
		case ocitransport.TooManyRequestsErrorCode:
			return errRateLimited
		case ocitransport.ManifestUnknownErrorCode, ocitransport.NameUnknownErrorCode, harborNotFound:
			refused.unknown = answer.StatusCode == http.StatusNotFound
		}
	}
	return refused
}

// resolve returns the digest that a tag stands for. As Flux does, it asks with HEAD, which
// registries do not count as a pull, and then with GET, since not all of them answer HEAD.
func (r *registry) resolve(ctx context.Context, ref name.Reference) (v1.Hash, error) {
	head, err := r.Head(ctx, ref)
	if err == nil {
		return head.Digest, nil
	}
	if !answered(err) {
		return v1.Hash{}, err
	}
	artifact, err := r.Get(ctx, ref)
	if err != nil {
		return v1.Hash{}, err
	}
	return artifact.Digest, nil
}

// answered reports whether an error is about the answer to HEAD itself, rather than the network or the login.
func answered(err error) bool {
	if answer, ok := errors.AsType[*ocitransport.Error](err); ok {
		return answer.Request != nil && answer.Request.Method == http.MethodHead
	}
	_, network := errors.AsType[*url.Error](err)
	return !network
}

func (r *registry) tags(ctx context.Context, repo name.Repository) (tags []string, _ error) {
	pages, err := r.Lister(ctx, repo)
	if err != nil {
		return nil, err
	}
	const overhead = 16
	for size := 0; pages.HasNext(); {
		page, err := pages.Next(ctx)
		if err != nil {
			return nil, err
		}
		for _, tag := range page.Tags {
			size += overhead + len(tag)
		}
		if tags = append(tags, page.Tags...); size > maxTagBytes {
			return nil, fault.Unverifiedf("it is past preflux's limit of %d MiB", maxTagBytes>>20).Fix("Name a version in place of the range.")
		}
	}
	return tags, nil
}
