package merges

import (
	"context"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/mirror"
)

// A history tells which commits have a merge in them, during one look at a cluster.
type history struct {
	ctx    context.Context
	mirror *mirror.Mirror
	merge  ghapp.Pull

	answers map[string]bool
	fetched bool
	// later is a commit that was asked about and follows the merge. Err is set if an answer may be wrong.
	later string
	err   error
}

func (h *history) includes(commit string) bool {
	if commit == h.merge.Merge.Commit {
		return true
	}
	answer, known := h.answers[commit]
	if known {
		return answer
	}
	if !h.fetched && !h.mirror.Contains(h.ctx, commit, commit) {
		h.fetched = true
		_, h.err = h.mirror.Fetch(h.ctx, 0, mirror.BranchRef(h.merge.Branch))
	}
	if answer = h.mirror.Contains(h.ctx, commit, h.merge.Merge.Commit); answer {
		h.later = commit
	}
	if h.answers == nil {
		h.answers = map[string]bool{}
	}
	h.answers[commit] = answer
	return answer
}
