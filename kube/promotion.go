package kube

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/preflux/preflux/kube/internal/flux"
	"github.com/preflux/preflux/kube/internal/plan/promotion"
)

// A Run tells how a version that the change brings to another cluster does on this one.
type Run struct {
	Kind          VersionKind
	Name, Version string
	State         RunState
	// Since is when a healthy version was rolled out, and Days how many whole days ago.
	Since time.Time
	Days  int
}

// RunState is the state of a [Run].
type RunState string

// The states of a run.
const (
	Absent   RunState = "absent"
	Starting RunState = "starting"
	Healthy  RunState = "healthy"
	Failing  RunState = "failing"
)

var runStates = map[promotion.State]RunState{promotion.Absent: Absent, promotion.Starting: Starting, promotion.Healthy: Healthy, promotion.Failing: Failing}

// Of reports whether a run is that of the version that an object gets.
func (r Run) Of(v Version) bool { return r.Kind == v.Kind && r.Name == v.Name && r.Version == v.After }

// addRuns asks each cluster for the versions that the others get. Only states and times come back, so nothing needs masking.
func (p *Plan) addRuns(ctx context.Context, clusters []promotion.Cluster) {
	var (
		tasks errgroup.Group
		mu    sync.Mutex
	)
	tasks.SetLimit(32)
	found := make([]map[Run]promotion.Run, len(clusters))
	for i, on := range clusters {
		found[i] = map[Run]promotion.Run{}
		for wanted, key := range p.arrivingBeside(i) {
			tasks.Go(func() error {
				run := on.Find(ctx, wanted)
				mu.Lock()
				defer mu.Unlock()
				found[i][key] = promotion.Worst(found[i][key], run)
				return nil
			})
		}
	}
	_ = tasks.Wait() // What cannot be read is unknown.
	for i, runs := range found {
		for key, run := range runs {
			if key.State, key.Since = runStates[run.State], run.Since.UTC(); key.State == Healthy {
				key.Days = int(time.Since(run.Since) / (24 * time.Hour))
			}
			if run.State != promotion.Unknown {
				p.Clusters[i].Runs = append(p.Clusters[i].Runs, key)
			}
		}
		slices.SortFunc(p.Clusters[i].Runs, func(a, b Run) int {
			return cmp.Compare(a.Name+a.Version+string(a.Kind), b.Name+b.Version+string(b.Kind))
		})
	}
}

// arrivingBeside returns the charts and images that the change brings to all clusters but one, each with its run yet to fill in.
func (p *Plan) arrivingBeside(cluster int) map[promotion.Version]Run {
	arriving := map[promotion.Version]Run{}
	for i, other := range p.Clusters {
		for _, v := range other.Versions {
			kind := schema.FromAPIVersionAndKind(v.Object.APIVersion, v.Object.Kind).GroupKind()
			masked := strings.ContainsAny(v.Object.Name+path.Base(v.Name)+v.After, "*$")
			fits := v.Kind == ChartVersion && kind == flux.HelmReleaseKind || v.Kind == ImageVersion && kind != flux.HelmReleaseKind
			if i != cluster && fits && v.After != "" && !v.Drift && !masked {
				arriving[promotion.Version{Kind: kind, Object: v.Object.Name, Name: v.Name, Version: v.After}] = Run{Kind: v.Kind, Name: v.Name, Version: v.After}
			}
		}
	}
	return arriving
}
