package kube_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/kubetest"
)

// The two clusters of these tests are one server, on which staging's objects are those of the namespace staging.
func (f *fleet) planBesideStaging(change files, policy checks.Policy) *checks.Report {
	f.t.Helper()
	request := f.propose(change)
	request.Clusters = append(request.Clusters, request.Clusters[0])
	request.Clusters[0].Name, request.Clusters[1].Name = "production", "staging"
	plan, err := newPlanner(f.t, f.settings).Plan(f.t.Context(), request)
	must(f.t, err)
	plan.Clusters[1] = kube.ClusterPlan{Name: "staging", Runs: plan.Clusters[1].Runs} // The change is not for staging.
	return checks.Evaluate(plan, policy)
}

func wantElsewhere(t *testing.T, report *checks.Report, want string) {
	t.Helper()
	comment := report.Markdown(0)
	if shown := strings.Contains(comment, "| Elsewhere |"); shown != (want != "") || !strings.Contains(comment, want+" |") {
		t.Errorf("want %q under Elsewhere:\n%s", want, comment)
	}
}

func daysAgo(days int) string {
	return time.Now().Add(-time.Duration(days*24+1) * time.Hour).UTC().Format(time.RFC3339)
}

func (f *fleet) runOnStaging(image, labels, progressing string) {
	manifest := strings.Replace(runsImage("shop", image, ""), `namespace: "web"`, "namespace: staging\n  labels: {"+labels+"}", 1)
	f.cluster.MustApply(f.t, "admin", manifest)
	must(f.t, f.cluster.Client.Status().Update(f.t.Context(), kubetest.Object(f.t, manifest+fmt.Sprintf(
		"status: {observedGeneration: 99, replicas: 1, updatedReplicas: 1, readyReplicas: 1, conditions: [{type: Progressing, %s, lastUpdateTime: %q}]}", progressing, daysAgo(2)))))
}

const rolledOut, timedOut = "status: 'True', reason: NewReplicaSetAvailable", "status: 'False', reason: ProgressDeadlineExceeded"

func TestAPolicyCanWaitForAnImageToRunOnStaging(t *testing.T) {
	waits, err := checks.NewCustom("staging-first", `change.versions.exists(v,
		!v.elsewhere.exists(e, e.cluster == 'staging' && e.state == 'healthy' && e.days >= 2))`, checks.Error, "Run it on staging first.")
	must(t, err)
	f := newFleet(t, oneApp("").with(files{"apps/shop.yaml": runsImage("shop", "shop:1.0", "")}), object("v1", "Namespace", "staging", ""))
	for _, c := range []struct {
		runs, progressing, want string
		conclusion              checks.Conclusion
	}{
		{"shop:1.0", rolledOut, "on no other cluster", checks.Failure},
		{"shop:1.1", timedOut, "failing on staging", checks.Failure},
		{"mirror.example.com/shop:1.1", rolledOut, "on staging for 2 days", checks.Success},
	} {
		f.runOnStaging(c.runs, "", c.progressing)
		report := f.planBesideStaging(files{"apps/shop.yaml": runsImage("shop", "shop:1.1", "")}, checks.Policy{Policies: []checks.Custom{waits}})
		if wantElsewhere(t, report, c.want); report.Conclusion() != c.conclusion {
			t.Errorf("%s: the conclusion is %s, want %s", c.want, report.Conclusion(), c.conclusion)
		}
	}
}

func TestAPullRequestCannotGuessATagThatIsASecretOnStaging(t *testing.T) {
	const owned = "kustomize.toolkit.fluxcd.io/name: staging, kustomize.toolkit.fluxcd.io/namespace: flux-system"
	f := newFleet(t, oneApp("").with(files{"apps/shop.yaml": runsImage("shop", "shop:1.0", "")}), object("v1", "Namespace", "staging", ""),
		kustomization("staging", "staging", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"))
	f.runOnStaging("shop:k3x9", owned, rolledOut)
	for _, guess := range []string{"shop:k3x8", "shop:k3x9"} {
		wantElsewhere(t, f.planBesideStaging(files{"apps/shop.yaml": runsImage("shop", guess, "")}, checks.Policy{}), "")
	}
	f.advance(files{"notes.txt": "Staging runs shop:k3x9."})
	wantElsewhere(t, f.planBesideStaging(files{"apps/shop.yaml": runsImage("shop", "shop:k3x9", "")}, checks.Policy{}), "on staging for 2 days")
}

func TestHelmsHistoryTellsHowLongAChartHasRunOnStaging(t *testing.T) {
	charts := remotetest.Start(remotetest.Options{})
	t.Cleanup(charts.Close)
	charts.AddChart("shop", "1.1.0", map[string]string{"templates/a.yaml": configMap("web/made", "mode: a")})
	f := newFleet(t, oneApp("").with(files{"apps/charts.yaml": helmRepository(charts.URL, "")}), object("v1", "Namespace", "staging", ""))
	f.settings.AllowedHosts = []string{charts.Host}
	entry := func(revision int, version, status string, days int) string {
		return fmt.Sprintf("{name: shop, namespace: staging, digest: a, configDigest: a, chartName: shop, version: %d, chartVersion: %s, status: %s, firstDeployed: %q, lastDeployed: %q},",
			revision, version, status, daysAgo(30), daysAgo(days))
	}
	for _, c := range []struct{ history, ready, want string }{
		{entry(1, "1.0.0", "deployed", 9), "status: 'True', reason: InstallSucceeded", "on no other cluster"},
		{entry(3, "1.1.0", "deployed", 0) + entry(2, "1.1.0", "superseded", 3) + entry(1, "1.0.0", "superseded", 9), "status: 'True', reason: UpgradeSucceeded", "on staging for 3 days"},
		{entry(2, "1.1.0", "failed", 0) + entry(1, "1.0.0", "deployed", 9), "status: 'False', reason: UpgradeFailed", "failing on staging"},
	} {
		f.cluster.MustApply(t, "admin", strings.Replace(helmRelease("shop", "shop", "1.x", "suspend: true"), `"web"`, "staging", 1)+
			fmt.Sprintf("status: {history: [%s], conditions: [{type: Ready, %s, message: a, lastTransitionTime: %q}]}\n", c.history, c.ready, daysAgo(0)))
		wantElsewhere(t, f.planBesideStaging(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.1.0", "")}, checks.Policy{}), c.want)
	}
}
