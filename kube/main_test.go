package kube_test

import (
	"strings"
	"testing"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestMain(m *testing.M) {
	kube.ServeWorker()
	kubetest.Main(m)
}

func newPlanner(t testing.TB, settings kube.Settings) *kube.Planner {
	t.Helper()
	planner, err := kube.NewPlanner(settings)
	must(t, err)
	t.Cleanup(planner.Close)
	return planner
}

// pullRequest asks for the plan of the head branch of a test's repository.
func pullRequest(dir string, cluster *kubetest.Cluster) kube.Request {
	return kube.Request{
		Dir: dir, Base: kubetest.BaseBranch, Head: kubetest.HeadBranch,
		Clusters: []kube.Cluster{{Name: "test", Kubeconfig: cluster.Kubeconfig}},
	}
}

// printed returns a plan in every form that a user sees.
func printed(t testing.TB, plan *kube.Plan) kubetest.Output {
	t.Helper()
	report := checks.Evaluate(plan, checks.Policy{})
	var asJSON, asText strings.Builder
	must(t, report.WriteJSON(&asJSON))
	must(t, report.WriteText(&asText, false))
	return kubetest.Output{JSON: asJSON.String(), Markdown: report.Markdown(0), Text: asText.String()}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
