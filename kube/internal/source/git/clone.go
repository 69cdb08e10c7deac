package git

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
)

// Clone fetches the commit that ref selects into a temporary repository, which
// must be closed. It trusts url, which should be a relay's: git follows no
// redirect from there, and has no credentials.
func Clone(ctx context.Context, url string, ref Ref, limits Limits) (_ *Repo, commit string, err error) {
	dir, err := os.MkdirTemp("", "preflux-clone-")
	if err != nil {
		return nil, "", err
	}
	r := newRepo(dir, append(bareEnv(), "GIT_ALLOW_PROTOCOL=http:git"), limits)
	r.scratch = dir
	if commit, err = r.fetchRef(ctx, url, ref); err == nil && commit == "" {
		err = ref.missing()
	}
	if err != nil {
		r.Close()
		return nil, "", err
	}
	return r, commit, nil
}

func (r *Repo) fetchRef(ctx context.Context, url string, ref Ref) (string, error) {
	if _, err := r.git(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return "", err
	}
	listing, err := r.contact(ctx, url, "ls-remote", "origin")
	if err != nil {
		return "", err
	}
	names, err := ref.match(parseRefs(listing))
	switch {
	case err != nil:
		return "", err
	case len(names) == 0 && ref.mayBeCommit():
		return r.fetchCommit(ctx, url, ref.Value)
	case len(names) == 0:
		return "", nil
	}
	var refspecs, fetched []string
	for i, name := range names {
		fetched = append(fetched, "refs/fetched/"+strconv.Itoa(i))
		refspecs = append(refspecs, fmt.Sprintf("+%s:%s", name, fetched[i]))
	}
	if err := r.fetch(ctx, url, append(refspecs, "--depth=1")...); err != nil {
		return "", err
	}
	return r.latest(ctx, fetched)
}

// fetchCommit falls back on the whole history, since not every server gives out a commit by its id.
func (r *Repo) fetchCommit(ctx context.Context, url, id string) (string, error) {
	if r.fetch(ctx, url, id, "--depth=1") != nil {
		if err := r.fetch(ctx, url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"); err != nil {
			return "", err
		}
	}
	return r.commit(ctx, id)
}

func (r *Repo) fetch(ctx context.Context, url string, args ...string) error {
	_, err := r.contact(ctx, url, append([]string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "origin"}, args...)...)
	return err
}

// contact runs git with url as its origin. The address goes by the environment,
// which other users cannot read, since whoever knows it can use the relay.
func (r *Repo) contact(ctx context.Context, url string, args ...string) (string, error) {
	env := slices.Concat(r.env, []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=remote.origin.url", "GIT_CONFIG_VALUE_0=" + url})
	return run(ctx, r.gitDir, env, append([]string{"-c", "http.followRedirects=false", "-c", "fetch.unpackLimit=1"}, args...)...)
}
