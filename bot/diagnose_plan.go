package bot

import (
	"context"
	"fmt"
	"os"

	"github.com/preflux/preflux/bot/internal/ghapp"
	"github.com/preflux/preflux/bot/internal/mirror"
	"github.com/preflux/preflux/kube"
)

// diagnosePlan plans all of a repository's default branch, and tells for each cluster how much of it was verified.
func diagnosePlan(ctx context.Context, planner Diagnoser, repo *ghapp.Repo, settings Repository, tell func(string, []kube.Diagnosis)) {
	plan, err := planBranch(ctx, planner, repo, settings)
	if err != nil {
		tell("Plan of "+settings.Name, []kube.Diagnosis{{Check: "verified", Err: "nothing: " + err.Error()}})
		return
	}
	for _, cluster := range plan.Clusters {
		found := cluster.Diagnose()
		if len(cluster.Owners)+len(cluster.Unchecked) == 0 && cluster.Err == "" {
			found[len(found)-1].Fix = fmt.Sprintf("Nothing here is applied from %s, so pull requests into it would pass unseen. If Flux follows a tag or an artifact, set the cluster's sources.", plan.Branch)
		}
		tell(fmt.Sprintf("Plan of %s, branch %s, on %s", settings.Name, plan.Branch, cluster.Name), found)
	}
}

// planBranch fetches into a folder of its own, since a mirror belongs to the service's process.
func planBranch(ctx context.Context, planner Diagnoser, repo *ghapp.Repo, settings Repository) (*kube.Plan, error) {
	branch, err := repo.DefaultBranch(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "preflux-doctor-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	commits, err := mirror.New(dir, repo.URL(), repo.WithGitToken).Fetch(ctx, 0, mirror.BranchRef(branch))
	if err != nil {
		return nil, err
	}
	// Asking for each image of a whole fleet would use up a registry's rate limit.
	return planner.Plan(ctx, kube.Request{
		Dir: dir, Base: commits[0], Head: commits[0], Branch: branch, URL: repo.URL(), Clusters: settings.Clusters, Audit: true,
	})
}
