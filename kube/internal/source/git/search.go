package git

import (
	"context"
	"strings"
)

// Mentions reports whether a text file of a commit has some words. They may be a secret, so they are not passed as an argument.
func (r *Repo) Mentions(ctx context.Context, commit, words string) bool {
	search := command(ctx, r.gitDir, r.env, "grep", "--quiet", "-I", "--fixed-strings", "--word-regexp", "-f", "-", commit, "--")
	search.Stdin = strings.NewReader(words)
	return !strings.Contains(words, "\n") && search.Run() == nil
}
