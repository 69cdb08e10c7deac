package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// commitWorkTree makes the commit that `git add -A && git commit` would, in
// the scratch folder and with a copy of the index. parent is empty before the first commit.
func (r *Repo) commitWorkTree(ctx context.Context, parent string) (string, error) {
	dir, err := os.MkdirTemp(r.scratch, "index-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	index := filepath.Join(dir, "index")
	if err := copyIndex(filepath.Join(r.gitDir, "index"), index); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	env := slices.Concat(r.env, []string{"GIT_INDEX_FILE=" + index, "GIT_WORK_TREE=" + r.workTree})
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		env = append(env, "GIT_"+role+"_NAME=preflux", "GIT_"+role+"_EMAIL=preflux@localhost")
	}
	git := func(args ...string) (string, error) {
		return run(ctx, r.workTree, env, append([]string{"-c", "core.splitIndex=false"}, args...)...)
	}

	if _, err := git("add", "--all"); err != nil {
		return "", err
	}
	files, err := git("write-tree")
	if err != nil {
		return "", err
	}
	merging, err := r.commit(ctx, "MERGE_HEAD")
	if err != nil {
		return "", err
	}
	args := []string{"commit-tree", "--no-gpg-sign", "-m", "Working tree", files}
	for _, id := range []string{parent, merging} {
		if id != "" {
			args = append(args, "-p", id)
		}
	}
	return git(args...)
}

// copyIndex keeps the file's time, by which git tells which entries it may trust.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from) //nolint:gosec // It is the user's own repository.
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, data, 0o600); err != nil {
		return err
	}
	return os.Chtimes(to, info.ModTime(), info.ModTime())
}
