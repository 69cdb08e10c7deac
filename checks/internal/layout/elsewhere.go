package layout

import (
	"math"

	"github.com/preflux/preflux/checks/internal/prose"
	"github.com/preflux/preflux/checks/internal/result"
	"github.com/preflux/preflux/kube"
)

// elsewhere says where a move's new version runs already. It counts whole days, so that it seldom changes.
func elsewhere(plan kube.Plan, m move) prose.Text {
	runs, nowhere := result.Elsewhere(plan, m.Version, m.clusters...)
	if nowhere {
		return prose.Say("on no other cluster")
	}
	var parts []prose.Text
	for _, state := range []kube.RunState{kube.Failing, kube.Starting, kube.Healthy} {
		var names []string
		days := math.MaxInt
		for _, run := range runs {
			if run.State == state {
				names, days = append(names, run.Cluster), min(days, run.Days)
			}
		}
		switch on := prose.Names(names); {
		case len(names) == 0:
		case state == kube.Failing:
			parts = append(parts, prose.Say("failing on {}", on))
		case state == kube.Starting:
			parts = append(parts, prose.Say("rolling out on {}", on))
		case days == 0:
			parts = append(parts, prose.Say("on {} for less than a day", on))
		default:
			parts = append(parts, prose.Say("on {} for {}", on, prose.Count(days, "day")))
		}
	}
	return prose.Join(parts, "; ")
}
