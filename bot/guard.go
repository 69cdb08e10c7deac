package bot

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/preflux/preflux/kube"
)

type guardDiagnoser interface {
	DiagnoseGuard(context.Context, kube.Cluster) (kube.Diagnosis, error)
}

// logUnguarded waits for a cluster to answer, and says so if the write guard does not hold preflux there.
func logUnguarded(ctx context.Context, guards guardDiagnoser, cluster kube.Cluster, log *slog.Logger) {
	found, err := guards.DiagnoseGuard(ctx, cluster)
	for ; err != nil; found, err = guards.DiagnoseGuard(ctx, cluster) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Minute):
		}
	}
	switch {
	case found.Err != "":
		log.ErrorContext(ctx, "the write guard is missing", "cluster", cluster.Name, "cause", found.Err, "fix", found.Fix)
	case found.Fix != "":
		log.WarnContext(ctx, "the write guard does not cover this identity", "cluster", cluster.Name, "cause", found.Detail, "fix", found.Fix)
	}
}

// clusters returns each cluster that a repository names, once, sorted by name.
func (c Config) clusters() []kube.Cluster {
	byName := map[string]kube.Cluster{}
	for _, repo := range c.Repositories {
		for _, cluster := range repo.Clusters {
			byName[cluster.Name] = cluster
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b kube.Cluster) int { return strings.Compare(a.Name, b.Name) })
}
