package kubetest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Repo is a Git repository whose commit ids depend on their content alone.
type Repo struct{ Dir string }

// NewRepo makes an empty repository in dir, on BaseBranch, with RepoURL as its origin.
func NewRepo(ctx context.Context, dir string) (Repo, error) {
	repo := Repo{Dir: dir}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return repo, err
	}
	if _, err := repo.Git(ctx, "init", "-b", BaseBranch); err != nil {
		return repo, err
	}
	_, err := repo.Git(ctx, "remote", "add", "origin", RepoURL)
	return repo, err
}

// Commit writes the files, commits the whole working tree, and returns the commit's id.
func (r Repo) Commit(ctx context.Context, message string, files map[string]string) (string, error) {
	for name, text := range files {
		path := filepath.Join(r.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			return "", err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return "", err
		}
	}
	if _, err := r.Git(ctx, "add", "--all", "--force"); err != nil {
		return "", err
	}
	if _, err := r.Git(ctx, "commit", "--quiet", "--allow-empty", "-m", message); err != nil {
		return "", err
	}
	return r.Git(ctx, "rev-parse", "HEAD")
}

// Git runs git without the user's configuration, and returns its trimmed output.
func (r Repo) Git(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", args...)
	cmd.Dir = r.Dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	for _, who := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		cmd.Env = append(cmd.Env, who+"_NAME=dev", who+"_EMAIL=dev@example.com", who+"_DATE=2026-01-01T00:00:00Z")
	}
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output)), nil
}
