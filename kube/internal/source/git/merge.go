package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync"
	"unicode"

	"github.com/preflux/preflux/kube/internal/source/tree"
)

// Revisions say what to merge. An empty field has a default.
type Revisions struct {
	// Base defaults to the remote's default branch, and Head to the working tree.
	Base, Head string
	// Branch defaults to the one that Base names, and URL to that of the remote origin.
	Branch, URL string
}

// Merged is the result of a merge.
type Merged struct {
	// URL holds no credentials. Only At leaves it empty, if none was given and there is no origin.
	Branch, URL string
	// HeadCommit, for a working tree, is the commit that is checked out.
	BaseCommit, HeadCommit string
	Base, Merge, Head      *tree.Tree
}

// Merge merges the head into the base's tip. A conflict is an error that names the files.
func (r *Repo) Merge(ctx context.Context, revs Revisions) (*Merged, error) {
	base, baseCommit, err := r.findBase(ctx, revs.Base)
	if err != nil {
		return nil, err
	}
	m := &Merged{Branch: shortBranch(revs.Branch), BaseCommit: baseCommit}
	// Each of these waits for a process of its own.
	var steps sync.WaitGroup
	var baseErr error
	steps.Go(func() { m.Base, baseErr = r.Tree(ctx, baseCommit) })
	steps.Go(func() { m.URL = r.url(ctx, revs.URL) })
	if m.Branch == "" {
		m.Branch = r.branchOf(ctx, base)
	}
	var merged string
	head, err := r.findHead(ctx, revs.Head, m)
	if err == nil {
		merged, err = r.mergeTree(ctx, m.Branch, baseCommit, head)
	}
	switch steps.Wait(); {
	case m.Branch == "":
		return nil, fmt.Errorf("the base %q is not a branch: name the branch that Flux follows with --branch", base)
	case m.URL == "":
		return nil, errors.New("the repository has no remote named origin: give the address that Flux fetches it from with --repo-url")
	case baseErr != nil || err != nil:
		return nil, cmp.Or(baseErr, err)
	}
	if m.Head, err = r.Tree(ctx, head); err != nil {
		return nil, err
	}
	if m.Merge, err = r.Tree(ctx, merged); err != nil {
		return nil, err
	}
	return m, nil
}

// At returns the head as all three trees. It needs no remote, and the base only
// for its branch; failing that, it takes the branch that is checked out.
func (r *Repo) At(ctx context.Context, revs Revisions) (*Merged, error) {
	m := &Merged{Branch: shortBranch(revs.Branch), URL: r.url(ctx, revs.URL)}
	if m.Branch == "" {
		base, _, err := r.findBase(ctx, revs.Base)
		if err != nil && revs.Base != "" {
			return nil, err
		}
		m.Branch = cmp.Or(r.branchOf(ctx, cmp.Or(base, "HEAD")), "main")
	}
	head, err := r.findHead(ctx, revs.Head, m)
	if err != nil {
		return nil, err
	}
	if m.Head, err = r.Tree(ctx, head); err != nil {
		return nil, err
	}
	m.BaseCommit, m.Base, m.Merge = m.HeadCommit, m.Head, m.Head
	return m, nil
}

// findBase returns the base's name and commit.
func (r *Repo) findBase(ctx context.Context, base string) (name, commit string, err error) {
	names := []string{base, "refs/remotes/origin/" + base}
	if base == "" {
		// Only a clone records the remote's default branch, and a CI checkout is none.
		names = []string{"refs/remotes/origin/HEAD", "refs/remotes/origin/main", "refs/remotes/origin/master"}
		if r.workTree == "" {
			names = append(names, "HEAD")
		}
		names = append(names, "refs/heads/main", "refs/heads/master")
	}
	for _, name := range names {
		if commit, err := r.commit(ctx, name); err != nil || commit != "" {
			return name, commit, err
		}
	}
	if base == "" {
		return "", "", errors.New("cannot tell the remote's default branch: name it with --base, or run `git remote set-head origin --auto`")
	}
	return "", "", unknownRevision("base", base)
}

// findHead fills in m's head commit, and returns the commit that holds the head's files.
func (r *Repo) findHead(ctx context.Context, head string, m *Merged) (commit string, err error) {
	if head == "" && r.workTree == "" {
		return "", errors.New("a bare repository has no working tree: name the revision with --head")
	}
	if commit, err = r.commit(ctx, cmp.Or(head, "HEAD")); err != nil {
		return "", err
	}
	if commit == "" && head != "" {
		return "", unknownRevision("head", head)
	}
	m.HeadCommit = commit
	if head == "" {
		if commit, err = r.commitWorkTree(ctx, commit); err != nil {
			return "", fmt.Errorf("reading the working tree: %w", err)
		}
	}
	return commit, nil
}

func unknownRevision(side, name string) error {
	return fmt.Errorf("the %s %q is not a commit of this repository: check its spelling, or fetch it", side, name)
}

// commit returns the id of the commit that a revision names, or "" if there is none.
func (r *Repo) commit(ctx context.Context, revision string) (string, error) {
	if revision == "" || revision[0] == '-' || strings.ContainsFunc(revision, unicode.IsControl) {
		return "", nil
	}
	objects, err := r.objects.read(ctx, "info", revision+"^{commit}")
	switch {
	case err == nil:
		return objects[0].id, nil
	case errors.Is(err, errMissing), errors.Is(err, io.EOF): // git exits on some names, such as x@{upstream}.
		return "", nil
	}
	return "", err
}

// branchOf returns the branch that a known revision names, or "".
func (r *Repo) branchOf(ctx context.Context, revision string) string {
	full, _ := r.git(ctx, "rev-parse", "--verify", "--quiet", "--symbolic-full-name", "--end-of-options", revision)
	if tracking, ok := strings.CutPrefix(full, "refs/remotes/"); ok {
		_, branch, _ := strings.Cut(tracking, "/")
		return branch
	}
	if branch, ok := strings.CutPrefix(full, branchPrefix); ok {
		return branch
	}
	return ""
}

func shortBranch(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, branchPrefix), "origin/")
}

func (r *Repo) url(ctx context.Context, given string) string {
	if given == "" {
		given, _ = r.git(ctx, "config", "--get", "remote.origin.url")
	}
	if u, err := url.Parse(given); err == nil && u.User != nil && u.Scheme != "ssh" {
		u.User = nil
		return u.String()
	}
	return given
}

// mergeTree returns the id of the merge's tree.
func (r *Repo) mergeTree(ctx context.Context, branch, base, head string) (string, error) {
	// A file added to a folder that the other side renamed stays where it was put.
	out, err := r.git(ctx, "-c", "merge.directoryRenames=false",
		"merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head)
	fields := strings.Split(strings.TrimRight(out, "\x00"), "\x00")
	switch {
	case err == nil:
		return fields[0], nil
	case len(fields) > 1:
		return "", fmt.Errorf("the change conflicts with %s in %s: merge or rebase onto %[1]s, and resolve the conflicts",
			branch, listFiles(fields[1:]))
	case !strings.Contains(err.Error(), "unrelated histories"):
		return "", fmt.Errorf("merging into %s: %w", branch, err)
	}
	if shallow, _ := r.git(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" {
		return "", fmt.Errorf("this shallow clone lacks the commit where the change left %s: run `git fetch --unshallow`, or check out with fetch-depth 0", branch)
	}
	return "", fmt.Errorf("the change and %s have unrelated histories: start the change from %[1]s", branch)
}

func listFiles(names []string) string {
	const most = 20
	if len(names) > most {
		return fmt.Sprintf("%s and %d more files", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
