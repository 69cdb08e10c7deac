// Package remote fetches charts, artifacts, files and Git repositories, through the guard.
//
// Its errors quote no credential and no answer of a server. Those about a
// source quote no address either, since a source's URL may be made from a secret.
package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/guard"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

const (
	cachedBytes     = 128 << 20
	cachedListings  = 16 << 20
	cachedManifests = 10_000
	attemptTime     = 2 * time.Minute
	retries         = 2
)

// Options are the operator's choices.
type Options struct {
	// AllowedHosts may be fetched from although their address is internal.
	AllowedHosts []string
	// Offline makes every fetch an error of class Unverified.
	Offline bool
	// Limits bound a clone or an artifact, and all that one session holds in memory.
	Limits git.Limits
	// OwnLogin, if set, returns preflux's own login for a registry's host, or nil.
	OwnLogin func(ctx context.Context, host string) (*authn.AuthConfig, error)
}

// Access is how a source gets into its server. The zero value is anonymous.
type Access struct {
	guard.Credential
	// App, if set, is traded for a Git password.
	App GitHubApp
	// SSH is for a Git repository at an ssh:// address.
	SSH SSHKey
	// PassOn lets the credential go to the chart URLs of an index, on any host.
	PassOn bool
	// Insecure lets a registry speak plain HTTP.
	Insecure bool
	// Lacking says what Flux has that preflux has not. A refusal then proves nothing.
	Lacking string
	// OwnLogin says that the credential is preflux's own. Its refusal proves nothing, but what the registry says is missing, is.
	OwnLogin bool
	// LacksProxy says that Flux has a proxy that preflux has not. A network error then proves nothing either.
	LacksProxy bool
}

// A Client keeps unpacked charts and artifacts between plans. It is safe for concurrent use.
type Client struct {
	options    Options
	firstRetry time.Duration
	pauses     pauses
	archives   *memo.Cache[contentKey, archive]
	manifests  *memo.Cache[contentKey, manifest]
	indexes    *memo.Cache[[sha256.Size]byte, []listing]

	mu       sync.Mutex
	sessions map[*Session]bool
}

// A contentKey holds more than the digest, because any server can claim that of a private chart.
type contentKey struct {
	digest string
	asker  [sha256.Size]byte
}

func fingerprint(place string, c guard.Credential) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %#v", place, c))
}

// New returns a client, which must be closed.
func New(options Options) *Client {
	options.Limits = options.Limits.OrDefault()
	return &Client{
		options:    options,
		firstRetry: 200 * time.Millisecond,
		archives:   memo.NewCache[contentKey, archive](cachedBytes),
		manifests:  memo.NewCache[contentKey, manifest](cachedManifests),
		indexes:    memo.NewCache[[sha256.Size]byte, []listing](cachedListings),
		sessions:   map[*Session]bool{},
	}
}

// Close closes the sessions that are still open.
func (c *Client) Close() {
	c.mu.Lock()
	open := c.sessions
	c.sessions = map[*Session]bool{}
	c.mu.Unlock()
	for s := range open {
		s.Close()
	}
}

// A Session fetches each thing once, so that both sides of a plan see the same.
// It is safe for concurrent use. The trees of its clones can be read until it is closed.
type Session struct {
	client     *Client
	guard      *guard.Guard
	fetched    memo.Group[request, any]
	derived    memo.Group[string, *tree.Tree]
	registries memo.Group[registryKey, *registry]
	logins     memo.Group[string, ownLogin]
	held       atomic.Int64

	mu     sync.Mutex
	clones []*git.Repo
	closed bool
}

// Session starts a session, which must be closed. The hosts of the cluster's live sources are allowed in it.
func (c *Client) Session(liveHosts []guard.Host) *Session {
	s := &Session{client: c, guard: guard.New(c.options.AllowedHosts, liveHosts...)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sessions[s] = true
	return s
}

// Close removes the session's clones and ends its connections.
func (s *Session) Close() {
	s.client.mu.Lock()
	delete(s.client.sessions, s)
	s.client.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, clone := range s.clones {
		clone.Close()
	}
	s.clones, s.closed = nil, true
	s.guard.Close()
}

// Offline returns a session that fetches nothing, and need not be closed.
func Offline() *Session {
	return &Session{client: &Client{options: Options{Offline: true, Limits: git.Limits{}.OrDefault()}}}
}

// Derive keeps a tree that is made from fetched ones for as long as those can be read.
func (s *Session) Derive(ctx context.Context, key string, derive func() (*tree.Tree, error)) (*tree.Tree, error) {
	return s.derived.Do(ctx, key, derive)
}

// An ownLogin keeps its error too, so that a cloud that fails is asked once in a session.
type ownLogin struct {
	config *authn.AuthConfig
	err    error
}

// OwnLogin returns preflux's own login for a registry's host, or nil.
func (s *Session) OwnLogin(ctx context.Context, host string) (*authn.AuthConfig, error) {
	options := s.client.options
	if options.OwnLogin == nil || options.Offline {
		return nil, nil
	}
	found, err := s.logins.Do(ctx, host, func() (found ownLogin, _ error) {
		found.config, found.err = options.OwnLogin(ctx, host)
		return found, context.Cause(ctx)
	})
	return found.config, cmp.Or(err, found.err)
}

// A request names one thing to fetch.
type request struct {
	// subject is how errors speak of it.
	subject string
	// key is comparable, and of a type of its own for each kind of thing.
	key    any
	access Access
}

// fetch returns the result of the session's one try at a request, which is repeated after a temporary error.
func fetch[V any](ctx context.Context, s *Session, req request, attempt func(context.Context) (V, error)) (none V, _ error) {
	if s.client.options.Offline {
		return none, fault.Unverifiedf("preflux is offline, and fetches nothing").
			Fix("Turn offline off in preflux's configuration to have it checked.")
	}
	shared := request{key: req.key, access: req.access}
	shared.access.Lacking = ""
	value, err := s.fetched.Do(ctx, shared, func() (any, error) {
		pace := backoff.NewExponentialBackOff(backoff.WithInitialInterval(s.client.firstRetry), backoff.WithMultiplier(4))
		return backoff.RetryWithData(func() (V, error) {
			limited, cancel := context.WithTimeout(ctx, attemptTime)
			defer cancel()
			value, err := attempt(limited)
			if err != nil && !fault.Is(req.explain(err), fault.Temporary) {
				err = backoff.Permanent(err)
			}
			return value, err
		}, backoff.WithContext(backoff.WithMaxRetries(pace, retries), ctx))
	})
	switch {
	case err == nil:
		return value.(V), nil
	case ctx.Err() != nil:
		return none, context.Cause(ctx)
	}
	return none, req.explain(err)
}
