package recorder

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/preflux/preflux/kube/kubetest"
	"github.com/preflux/preflux/kube/kubetest/internal/scenario"
)

// Proposal returns the branch that proposes a revision, on top of the revision before it.
func Proposal(revision int) string { return "proposal-" + strconv.Itoa(revision) }

func mergedRef(revision int) string { return "refs/merged/" + strconv.Itoa(revision) }

// importRevisions makes a bare repository with each revision twice: as a proposal, and as merged. A
// merged revision has no parent, and so has the id that kubetest gives the base of a case.
func importRevisions(ctx context.Context, repo kubetest.Repo, s *scenario.Scenario) error {
	if _, err := repo.Git(ctx, "init", "--bare", "--template=", "--initial-branch", kubetest.BaseBranch); err != nil {
		return err
	}
	var stream bytes.Buffer
	commit := func(ref, message, from string, files scenario.Files) {
		fmt.Fprintf(&stream, "commit %s\ncommitter dev <dev@example.com> 1767225600 +0000\ndata %d\n%s\n%sdeleteall\n", ref, len(message)+1, message, from)
		for path, text := range files {
			fmt.Fprintf(&stream, "M 100644 inline %s\ndata %d\n%s\n", path, len(text), text)
		}
	}
	for i, revision := range s.Revisions {
		commit(mergedRef(i), "base", "", revision.Files)
		if i > 0 {
			commit("refs/heads/"+Proposal(i), "head", "from "+mergedRef(i-1)+"\n", revision.Files)
		}
	}
	fmt.Fprintf(&stream, "reset refs/tags/v1\nfrom %s\n", mergedRef(s.Head()-1))
	cmd := exec.CommandContext(ctx, "git", "fast-import", "--quiet")
	cmd.Dir, cmd.Stdin, cmd.Env = repo.Dir, &stream, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("git fast-import: %w: %s", err, output)
	}
	return nil
}
