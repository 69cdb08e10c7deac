package jsonreport

import (
	"time"

	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// A version is a chart or an image that a change brings to its cluster.
type version struct {
	Kind      kube.VersionKind `json:"kind"`
	Name      string           `json:"name"`
	Version   string           `json:"version"`
	Elsewhere []run            `json:"elsewhere"`
}

type run struct {
	Cluster string        `json:"cluster"`
	State   kube.RunState `json:"state"`
	Since   time.Time     `json:"since,omitzero"`
	Days    int           `json:"days"`
}

// versionsOf returns the new images of a change's object, and the new chart of the release that it is or belongs to.
func versionsOf(plan kube.Plan, on kube.ClusterPlan, c kube.Change) (versions []version) {
	for _, v := range on.Versions {
		concerned := v.Object == c.Object || v.Kind == kube.ChartVersion && v.Object.String() == c.Owner
		if len(plan.Clusters) == 1 || !concerned || v.After == "" || v.Kind == kube.SourceVersion {
			continue
		}
		out := version{v.Kind, v.Name, v.After, []run{}}
		runs, _ := result.Elsewhere(plan, v, on.Name)
		for _, r := range runs {
			out.Elsewhere = append(out.Elsewhere, run{r.Cluster, r.State, r.Since, r.Days})
		}
		versions = append(versions, out)
	}
	return versions
}
