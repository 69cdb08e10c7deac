package remote

import (
	"context"
	"net/url"
	"os"
	"slices"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/source/git"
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
	u, access, err := overHTTP(address, access)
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

// overHTTP returns where and how to fetch a repository, since preflux does not speak SSH.
func overHTTP(address string, access Access) (*url.URL, Access, error) {
	parts := git.ParseAddress(address)
	if parts.Scheme != "ssh" {
		u, err := parseHTTP(address)
		return u, access, err
	}
	if !slices.Contains(forges, parts.Host) {
		return nil, access, fault.Unverifiedf("the Git repository is reached over SSH, which preflux does not speak").
			Fix("Give its HTTPS address to have it checked.")
	}
	return &url.URL{Scheme: "https", Host: parts.Host, Path: "/" + parts.Path},
		Access{Lacking: "it is not public, and preflux does not use SSH keys"}, nil
}

func (s *Session) clone(ctx context.Context, u *url.URL, ref git.Ref, access Access) (_ Checkout, err error) {
	credential := access.Credential
	if access.App != (GitHubApp{}) {
		credential.Username, credential.Token = "x-access-token", ""
		if credential.Password, err = s.installationToken(ctx, access.App, access.TLS); err != nil {
			return Checkout{}, err
		}
	}
	relay, err := s.startRelay(ctx, u, credential)
	if err != nil {
		return Checkout{}, err
	}
	defer relay.close()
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
