package kube_test

import (
	"testing"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// One planner serves all cases, so that whatever it keeps between plans is put to the test too.
func TestRecordedCases(t *testing.T) {
	planner := newPlanner(t, kube.Settings{})
	for _, recorded := range kubetest.Cases(t, "*") {
		t.Run(recorded.Name, func(t *testing.T) {
			cluster := kubetest.Shared(t)
			plan, err := planner.Plan(t.Context(), pullRequest(cluster.Load(t, recorded), cluster))
			must(t, err)
			output := printed(t, plan)
			for _, fault := range recorded.Faults(output) {
				t.Error(fault)
			}
			t.Logf("%s\n\n%s", recorded.About, output.Text)
		})
	}
}
