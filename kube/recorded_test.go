package kube_test

import (
	"testing"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// caseFlags holds what each flag of `preflux plan` that a case may name does to a request.
var caseFlags = map[string]func(*kube.Request){"--check-images": func(r *kube.Request) { r.CheckImages = true }}

// One planner serves all cases, so that whatever it keeps between plans is put to the test too.
func TestRecordedCases(t *testing.T) {
	planner := newPlanner(t, kube.Settings{})
	for _, recorded := range kubetest.Cases(t, "*") {
		t.Run(recorded.Name, func(t *testing.T) {
			cluster := recorded.Options().Shared(t)
			request := pullRequest(cluster.Load(t, recorded), cluster)
			for _, flag := range recorded.Header["flag"] {
				if caseFlags[flag] == nil {
					t.Fatalf("the case needs the flag %s: add it to caseFlags", flag)
				}
				caseFlags[flag](&request)
			}
			cluster.ForbidWrites(t)
			plan, err := planner.Plan(t.Context(), request)
			must(t, err)
			output := printed(t, plan)
			for _, fault := range recorded.Faults(output) {
				t.Error(fault)
			}
			t.Logf("%s\n\n%s", recorded.About, output.Text)
		})
	}
}
