package remote

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"slices"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git"
	"github.com/preflux/preflux/kube/internal/source/guard"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// forges serve their public repositories over HTTPS, at the same path as over SSH.
var forges = []string{"github.com", "gitlab.com", "bitbucket.org", "codeberg.org"}

// A Checkout is one commit of a repository.
type Checkout struct {
	Files  *tree.Tree
	Commit string
}

// Clone returns the commit that ref selects in the Git repository at an address.
func (s *Session) Clone(ctx context.Context, address string, ref git.Ref, access Access) (Checkout, error) {
	u, access, err := locateRepository(address, access)
	if err != nil {
		return Checkout{}, err
	}
	type cloneKey struct {
		url string
		ref git.Ref
	}
	return fetch(ctx, s, request{"the Git repository", cloneKey{u.String(), ref}, access}, func(ctx context.Context) (Checkout, error) {
		return s.clone(ctx, u, ref, access)
	})
}

// locateRepository returns where and how to fetch a repository. Without a key, one at a public forge is tried over HTTPS.
func locateRepository(address string, access Access) (*url.URL, Access, error) {
	parts := git.ParseAddress(address)
	lacking := cmp.Or(access.Lacking, "preflux has an SSH key only for a live GitRepository")
	switch {
	case parts.Scheme != "ssh":
		u, err := parseHTTP(address)
		return u, access, err
	case access.SSH != SSHKey{}:
		u, err := url.Parse(address)
		if err != nil {
			return nil, access, fault.Failf("the address is not an SSH URL").Fix("Write it as ssh://git@host/path.")
		}
		return u, access, nil
	case slices.Contains(forges, parts.Host):
		anonymous := Access{Credential: guard.Credential{Proxy: access.Proxy}, Lacking: lacking, LacksProxy: access.LacksProxy}
		return &url.URL{Scheme: "https", Host: parts.Host, Path: "/" + parts.Path}, anonymous, nil
	}
	return nil, access, fault.Unverifiedf("cannot fetch the Git repository over SSH: %s", lacking)
}

func (s *Session) clone(ctx context.Context, u *url.URL, ref git.Ref, access Access) (_ Checkout, err error) {
	relaying, stop := context.WithCancel(ctx)
	defer stop()
	start := s.relayHTTP
	if u.Scheme == "ssh" {
		start = s.relaySSH
	}
	relay, err := start(relaying, u, access)
	if err != nil {
		return Checkout{}, err
	}
	repo, commit, err := git.Clone(ctx, relay.url, ref, s.client.options.Limits)
	if err != nil {
		return Checkout{}, relay.explain(err)
	}
	files, err := repo.Tree(ctx, commit)
	if err == nil {
		err = s.keep(repo)
	}
	if err != nil {
		repo.Close()
		return Checkout{}, err
	}
	return Checkout{files, commit}, nil
}

// keep has a clone closed with the session.
func (s *Session) keep(clone *git.Repo) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return os.ErrClosed
	}
	s.clones = append(s.clones, clone)
	return nil
}
