package result

import (
	"slices"

	"github.com/preflux/preflux/kube"
)

// A Run is how a version does on a named cluster.
type Run struct {
	Cluster string
	kube.Run
}

// Elsewhere returns how a version that some clusters get does on each other one that has it.
// nowhere is set if there are other clusters, and all are known not to have it.
func Elsewhere(plan kube.Plan, v kube.Version, getting ...string) (runs []Run, nowhere bool) {
	others, absent := 0, 0
	for _, c := range plan.Clusters {
		if slices.Contains(getting, c.Name) {
			continue
		}
		others++
		switch i := slices.IndexFunc(c.Runs, func(run kube.Run) bool { return run.Of(v) }); {
		case i < 0:
		case c.Runs[i].State == kube.Absent:
			absent++
		default:
			runs = append(runs, Run{c.Name, c.Runs[i]})
		}
	}
	return runs, others > 0 && absent == others
}
