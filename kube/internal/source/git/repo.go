// Package git reads and merges revisions with the git program.
//
// It runs no hook and never prompts. It leaves a user's index, refs, files and
// objects as they are; only a bare repository gains the objects of a merge.
package git

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// cachedEntries bounds the folder members that a Repo keeps between revisions.
const cachedEntries = 300_000

// Limits bound a tree. A zero field means its default: 200,000 files and 1 GiB.
type Limits struct {
	Files int
	Bytes int64
}

// OrDefault returns l with its zero fields filled in.
func (l Limits) OrDefault() Limits {
	return Limits{Files: cmp.Or(l.Files, 200_000), Bytes: cmp.Or(l.Bytes, 1<<30)}
}

// Check returns an error that names the limit, if a tree of this size is past one.
func (l Limits) Check(files int, size int64) error {
	const fix = "Remove what Flux does not need, or raise the limit in preflux's configuration."
	switch l = l.OrDefault(); {
	case files > l.Files:
		return fault.Failf("the tree is past the limit of %d files", l.Files).Fix(fix)
	case size > l.Bytes:
		return fault.Failf("the tree is past the limit of %d bytes", l.Bytes).Fix(fix)
	}
	return nil
}

// A Repo is a Git repository. It is safe for concurrent use, also while the
// repository is fetched into, repacked or made anew. Its trees read their
// files from it, until it is closed.
type Repo struct {
	gitDir   string
	workTree string // empty if there is none
	scratch  string // removed by Close; empty for a bare repository that is not ours
	env      []string
	limits   Limits
	objects  *objectReader
	folders  *memo.Cache[string, *tree.Tree]
}

// Open returns the repository that dir is in. It must be closed.
func Open(ctx context.Context, dir string, limits Limits) (*Repo, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	env := userEnv()
	// Git searches no folder of another user's, such as a volume, but takes a bare repository that is named outright.
	if info, err := os.Stat(filepath.Join(dir, "objects", "pack")); err == nil && info.IsDir() && filepath.Base(dir) != ".git" {
		env = append(env, "GIT_DIR="+dir)
	}
	var checks errgroup.Group
	checks.Go(func() error { return checkVersion(ctx) })
	out, err := run(ctx, "", env, "-C", dir, "rev-parse", "--path-format=absolute",
		"--git-dir", "--git-path", "objects", "--is-inside-work-tree", "--show-cdup")
	if err := checks.Wait(); err != nil {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open a Git repository at %s: %w", dir, err)
	}
	facts := strings.Split(out+"\n\n\n", "\n")
	gitDir, objectDir, inWorkTree, upToTop := facts[0], facts[1], facts[2] == "true", facts[3]
	if !inWorkTree {
		return newRepo(gitDir, env, limits), nil
	}

	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	scratch, err := overlayObjects(objectDir)
	if err != nil {
		return nil, fmt.Errorf("making room for the merge: %w", err)
	}
	r := newRepo(gitDir, append(env, "GIT_OBJECT_DIRECTORY="+scratch), limits)
	r.workTree, r.scratch = filepath.Join(dir, upToTop), scratch
	return r, nil
}

func newRepo(gitDir string, env []string, limits Limits) *Repo {
	env = append(env, "GIT_DIR="+gitDir)
	return &Repo{
		gitDir:  gitDir,
		env:     env,
		limits:  limits.OrDefault(),
		objects: &objectReader{env: env},
		folders: memo.NewCache[string, *tree.Tree](cachedEntries),
	}
}

// overlayObjects makes a temporary object folder that shows those of objectDir, and takes new ones.
func overlayObjects(objectDir string) (string, error) {
	scratch, err := os.MkdirTemp("", "preflux-objects-")
	if err != nil {
		return "", err
	}
	info := filepath.Join(scratch, "info")
	if err = os.Mkdir(info, 0o700); err == nil {
		err = os.WriteFile(filepath.Join(info, "alternates"), []byte(objectDir+"\n"), 0o600)
	}
	if err != nil {
		_ = os.RemoveAll(scratch)
		return "", err
	}
	return scratch, nil
}

// Close ends the repository's process and removes its temporary files.
func (r *Repo) Close() {
	r.objects.close()
	_ = os.RemoveAll(r.scratch)
}

// git runs a command in the Git folder, where no .gitattributes can steer it.
func (r *Repo) git(ctx context.Context, args ...string) (string, error) {
	return run(ctx, r.gitDir, r.env, args...)
}

// Limits returns the bounds on the repository's trees. A nil Repo has the default ones.
func (r *Repo) Limits() Limits {
	if r == nil {
		return Limits{}.OrDefault()
	}
	return r.limits
}

// Sweep drops the folders that have not been used since the sweep before.
func (r *Repo) Sweep() { r.folders.Sweep() }
