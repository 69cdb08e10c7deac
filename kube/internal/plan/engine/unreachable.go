package engine

import (
	"context"
	"path"
	"slices"

	"github.com/preflux/preflux/kube/internal/cluster/live"
	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/owner/kustomization"
	"github.com/preflux/preflux/kube/internal/plan/reach"
	"github.com/preflux/preflux/kube/internal/plan/view"
	"github.com/preflux/preflux/kube/internal/source"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// missesCluster reports whether a change is certain to reach none of the owners that a cluster
// had when it last answered. Those may be nil. It asks the cluster nothing.
func (e *Engine) missesCluster(ctx context.Context, last *live.Flux, target Target, revisions *view.Revisions) bool {
	if last == nil || len(target.Sources) > 0 || slices.ContainsFunc(revisions.Changed, isIgnoreFile) {
		return false
	}
	repository := source.RepositoryOf(revisions.URL)
	var follows bool
	for _, o := range last.Owners {
		switch known := last.Sources[o.Source]; {
		case o.Source.Name == "", o.Source.Kind == "Bucket", known != nil && !known.MayServe(repository):
			continue
		case o.Source.GroupKind == flux.HelmChartKind, known != nil && !known.Includes() && o.ID.GroupKind != flux.KustomizationKind:
			if o.EveryCommit || mayBeOfChart(revisions) {
				return false
			}
		case known == nil, known.Includes():
			return false // Its files are not where the repository has them.
		default:
			follows = true
			files, err := (&kustomization.Kind{Tools: e.kustomizations}).Reads(ctx, nil, nil, o, revisions.Merge)
			if err != nil || slices.ContainsFunc(revisions.Changed, files.Touches) {
				return false
			}
		}
	}
	return follows
}

func isIgnoreFile(name string) bool { return path.Base(name) == ".sourceignore" }

// mayBeOfChart reports whether a changed file is a chart, lies in one, or may hold values. Which chart a release takes is not kept.
func mayBeOfChart(revisions *view.Revisions) bool {
	manifests := reach.Manifests(revisions)
	return slices.ContainsFunc(revisions.Changed, func(name string) bool {
		data := slices.Contains([]string{".yaml", ".yml", ".json", ".tgz"}, path.Ext(name))
		return data && !slices.Contains(manifests, name) || inChart(revisions.Base, name) || inChart(revisions.Merge, name)
	})
}

func inChart(files *tree.Tree, name string) bool {
	for name != "." {
		if name = path.Dir(name); files.ID(path.Join(name, "Chart.yaml")) != "" {
			return true
		}
	}
	return false
}
