// Package mirror keeps a bare copy of a repository's branches and tags, and of the heads under review.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/lru"
)

const fetchTime = 10 * time.Minute

// ErrMissing says that a revision was not among what GitHub served.
var ErrMissing = errors.New("the repository has no")

// A Mirror belongs to one process. It is safe for concurrent use.
type Mirror struct {
	// Dir is the bare repository, once it has been fetched into.
	Dir string

	url       string
	withToken func(context.Context, func(token string) error) error
	turn      *semaphore.Weighted
	ready     bool
	fetched   time.Time // when the last good fetch began
	// changed holds the files in which two commits differ.
	changed *lru.Cache
}

// New returns the mirror of url in dir. WithToken lends a token, and repeats what fails.
func New(dir, url string, withToken func(context.Context, func(token string) error) error) *Mirror {
	return &Mirror{Dir: dir, url: url + ".git", withToken: withToken, turn: semaphore.NewWeighted(1), changed: lru.New(keptComparisons)}
}

// BranchRef returns a branch's full name.
func BranchRef(branch string) string { return "refs/heads/" + branch }

func pullRef(pull int) string { return fmt.Sprintf("refs/pull/%d/head", pull) }

// Fetch updates the branches, the tags and, unless it is 0, a pull request's
// head. It returns the commits that the revisions, full refs or ids, then name.
func (m *Mirror) Fetch(ctx context.Context, pull int, revisions ...string) (commits []string, err error) {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	args := []string{
		"fetch", "--quiet", "--prune", "--no-tags", "--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules",
		"--", m.url, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*",
	}
	if pull != 0 {
		// The ref can trail its webhook. As a pattern, it does not fail the fetch if it is missing.
		args = append(args, "+"+pullRef(pull)+"*:"+pullRef(pull)+"*")
	}
	err = m.withToken(ctx, func(token string) error {
		if err := m.turn.Acquire(ctx, 1); err != nil {
			return err
		}
		defer m.turn.Release(1)
		// Those who waited for one fetch share the next.
		if m.fetched.After(asked) {
			if commits, err = m.resolve(ctx, revisions); err == nil {
				return nil
			}
		}
		return m.fetch(ctx, token, args)
	})
	if err != nil || commits != nil {
		return commits, err
	}
	return m.resolve(ctx, revisions)
}

func (m *Mirror) fetch(ctx context.Context, token string, args []string) (err error) {
	if !m.ready {
		err = m.prepare(ctx)
	}
	began := time.Now()
	if err == nil {
		_, err = m.git(ctx, token, "", args...)
	}
	if m.ready = err == nil; m.ready {
		m.fetched = began
	} else if damage.MatchString(err.Error()) {
		err = errors.Join(err, m.discard())
	}
	return err
}

func (m *Mirror) resolve(ctx context.Context, revisions []string) ([]string, error) {
	out, err := m.git(ctx, "", strings.Join(revisions, "^{commit}\n")+"^{commit}\n", "cat-file", "--batch-check=%(objectname)")
	if err != nil {
		return nil, err
	}
	commits := strings.Split(out, "\n")
	if i := slices.IndexFunc(commits, func(line string) bool { return strings.Contains(line, " ") }); i >= 0 {
		return nil, fmt.Errorf("%w %s", ErrMissing, revisions[i])
	}
	return commits, nil
}

// Contains reports whether the mirror has both commits, and the second is the first or one of its ancestors.
func (m *Mirror) Contains(ctx context.Context, commit, ancestor string) bool {
	_, err := m.git(ctx, "", "", "merge-base", "--is-ancestor", "--end-of-options", ancestor, commit)
	return err == nil
}

// Branches returns each branch's tip, as of the last fetch.
func (m *Mirror) Branches(ctx context.Context) (map[string]string, error) {
	listing, err := m.git(ctx, "", "", "for-each-ref", "--format=%(objectname)%09%(refname)", "refs/heads")
	return parseBranches(listing), err
}

// RemoteBranches asks GitHub for each branch's tip, and writes nothing.
func (m *Mirror) RemoteBranches(ctx context.Context) (branches map[string]string, err error) {
	err = m.withToken(ctx, func(token string) error {
		listing, err := m.git(ctx, token, "", "ls-remote", "--heads", "--", m.url)
		branches = parseBranches(listing)
		return err
	})
	return branches, err
}

func parseBranches(listing string) map[string]string {
	branches := map[string]string{}
	for line := range strings.SplitSeq(listing, "\n") {
		if commit, branch, ok := strings.Cut(line, "\t"+BranchRef("")); ok {
			branches[branch] = commit
		}
	}
	return branches
}

// Tidy forgets the heads of all pull requests but the open ones, and has git
// collect the garbage if there is enough of it.
func (m *Mirror) Tidy(ctx context.Context, open []int) error {
	if err := m.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.turn.Release(1)
	if !m.ready {
		return nil
	}
	listing, err := m.git(ctx, "", "", "for-each-ref", "--format=%(refname)", "refs/pull")
	if err != nil {
		return err
	}
	var deletions strings.Builder
	for ref := range strings.FieldsSeq(listing) {
		if !slices.ContainsFunc(open, func(pull int) bool { return pullRef(pull) == ref }) {
			deletions.WriteString("delete " + ref + "\n")
		}
	}
	if _, err := m.git(ctx, "", deletions.String(), "update-ref", "--stdin"); err != nil {
		return err
	}
	_, err = m.git(ctx, "", "", "gc", "--auto", "--quiet")
	return err
}
