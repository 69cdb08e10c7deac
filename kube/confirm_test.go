package kube_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// Revisions before the merge, of it, and after it.
var (
	beforeMerge = "main@sha1:" + strings.Repeat("a", 40)
	atMerge     = "main@sha1:" + strings.Repeat("b", 40)
	afterMerge  = "main@sha1:" + strings.Repeat("c", 40)
)

// A merged is a change that was planned and merged, and that the test applies in Flux's place.
type merged struct {
	*fleet
	planner *kube.Planner
	merge   kube.Merge
}

func (f *fleet) merge(change files) *merged {
	f.t.Helper()
	request, planner := f.propose(change), newPlanner(f.t, f.settings)
	return &merged{f, planner, kube.Merge{
		Cluster: request.Clusters[0], Plan: planWith(f.t, planner, request).ClusterPlan,
		URL: kubetest.RepoURL, Branch: kubetest.BaseBranch, At: time.Now(),
		Includes: func(commit string) bool {
			return strings.HasSuffix(atMerge, commit) || strings.HasSuffix(afterMerge, commit)
		},
	}}
}

// report writes an owner's Ready condition, and further members of its status, as its controller would.
func (m *merged) report(manifest, status, reason, more string) {
	m.t.Helper()
	owner := kubetest.Object(m.t, manifest)
	must(m.t, m.cluster.Client.Get(m.t.Context(), client.ObjectKeyFromObject(owner), owner))
	patch := fmt.Appendf(nil, `{"status": {%s "observedGeneration": %d, "conditions": [
		{"type": "Ready", "status": %q, "reason": %q, "message": "it quotes %s", "observedGeneration": %[2]d, "lastTransitionTime": %[6]q}]}}`,
		more, owner.GetGeneration(), status, reason, oldSecret, time.Now().UTC().Format(time.RFC3339))
	must(m.t, m.cluster.Client.Status().Patch(m.t.Context(), owner, client.RawPatch(types.MergePatchType, patch)))
}

func revisions(applied, attempted string) string {
	return fmt.Sprintf(`"lastAppliedRevision": %q, "lastAttemptedRevision": %q,`, applied, attempted)
}

// ready has a Kustomization report that it has applied a revision.
func (m *merged) ready(name, revision string) {
	m.t.Helper()
	m.report(kustomization(name, "", ""), "True", "ReconciliationSucceeded", revisions(revision, revision))
}

func (m *merged) apply(name string) {
	m.t.Helper()
	m.reconcile("flux-system", name)
	m.ready(name, atMerge)
}

func (m *merged) remove(manifest string) {
	m.t.Helper()
	must(m.t, m.cluster.Client.Delete(m.t.Context(), kubetest.Object(m.t, manifest)))
}

// want checks the confirmation, each part as "failed ID reason", "pending ID reason", "differs object" or "uncompared n".
func (m *merged) want(want ...string) {
	m.t.Helper()
	found, err := m.planner.Confirm(m.t.Context(), m.merge)
	must(m.t, err)
	var got []string
	for state, owners := range map[string][]kube.OwnerStatus{"failed": found.Failed, "pending": found.Pending} {
		for _, owner := range owners {
			got = append(got, strings.TrimSpace(state+" "+owner.ID+" "+owner.Reason))
		}
	}
	for _, object := range found.Differing {
		got = append(got, "differs "+object.String())
	}
	if found.Uncompared > 0 {
		got = append(got, fmt.Sprint("uncompared ", found.Uncompared))
	}
	result{t: m.t}.want("the confirmation", got, want)
}

func TestConfirmFollowsAKustomizationThroughItsRevisions(t *testing.T) {
	m := newFleet(t, oneApp("")).merge(files{"apps/a.yaml": configMap("web/a", "mode: b")})
	owner := kustomization("apps", "", "")
	m.ready("apps", beforeMerge)
	m.want("pending " + apps)

	m.report(owner, "False", "BuildFailed", revisions(beforeMerge, beforeMerge))
	m.want("pending " + apps + " BuildFailed")
	m.report(owner, "False", "DependencyNotReady", revisions(beforeMerge, atMerge))
	m.want("pending " + apps + " DependencyNotReady")
	m.report(owner, "False", "HealthCheckFailed", revisions(beforeMerge, atMerge))
	m.want("failed " + apps + " HealthCheckFailed")

	m.ready("apps", atMerge)
	m.want("differs ConfigMap/web/a")
	m.apply("apps")
	m.want()
	m.ready("apps", afterMerge)
	m.want()
	m.report(owner, "False", "BuildFailed", revisions(atMerge, afterMerge))
	m.want()
}

func TestConfirmComparesEachKindOfChange(t *testing.T) {
	deployment := func(container string) string {
		return object("apps/v1", "Deployment", "web/shop", "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, "+
			"spec: {containers: [{name: shop, image: shop, "+container+"}]}}}")
	}
	service := func(port int) string {
		return object("v1", "Service", "web/shop", fmt.Sprintf("spec: {type: NodePort, ports: [{port: %d}]}", port))
	}
	before := deployment("args: [a, b, c], env: [{name: A}, {name: B}]")
	m := newFleet(t, oneApp("").with(files{"apps/shop.yaml": before})).merge(files{
		"apps/a.yaml":       "",
		"apps/service.yaml": service(80),
		"apps/shop.yaml":    deployment("args: [a, c], env: [{name: B}], resources: {limits: {cpu: 1000m}}"),
	})
	m.ready("apps", atMerge)
	m.want("differs ConfigMap/web/a", "differs Service/web/shop", "differs Deployment/web/shop")
	m.apply("apps")
	m.remove(configMap("web/a", ""))
	m.want()

	for manifest, differs := range map[string]string{
		deployment("args: [a, b, c], env: [{name: B}], resources: {limits: {cpu: 1}}"):         "Deployment/web/shop",
		deployment("args: [a, c], env: [{name: A}, {name: B}], resources: {limits: {cpu: 1}}"): "Deployment/web/shop",
		deployment("args: [a, c], env: [{name: B}], resources: {limits: {cpu: 2}}"):            "Deployment/web/shop",
		service(81): "Service/web/shop",
	} {
		m.cluster.MustApply(t, "kustomize-controller", manifest)
		m.want("differs " + differs)
		m.apply("apps")
	}
}

func TestConfirmAsksOfASecretOnlyThatItWasWritten(t *testing.T) {
	f := newFleet(t, oneApp("postBuild: {substituteFrom: [{kind: Secret, name: vars}]}").with(files{"apps/db.yaml": secret("web/db", "password: old")}),
		secret("flux-system/vars", "TOKEN: "+strings.ToLower(oldSecret)))
	m := f.merge(files{
		"apps/a.yaml":      configMap("web/a", "mode: 'is-${TOKEN}'"),
		"apps/db.yaml":     secret("web/db", "password: '${TOKEN}'"),
		"apps/hidden.yaml": configMap("web/of-${TOKEN}", "mode: a"),
	})
	m.apply("apps")
	m.want("uncompared 1")
	m.merge.At = time.Now().Add(time.Minute)
	m.want("differs ConfigMap/web/a", "differs Secret/web/db", "uncompared 1")
}

func TestConfirmWaitsForAnOwnerThatRacedWithItsVariables(t *testing.T) {
	m := newFleet(t, oneApp("postBuild: {substituteFrom: [{kind: ConfigMap, name: vars}]}").with(files{
		"cluster/vars.yaml": configMap("flux-system/vars", "MODE: old"), "apps/a.yaml": configMap("web/a", "mode: '${MODE}'"),
	})).merge(files{"cluster/vars.yaml": configMap("flux-system/vars", "MODE: new")})
	m.cluster.MustApply(t, "kustomize-controller", configMap("flux-system/vars", "MODE: new"))
	m.ready("flux-system", atMerge)
	m.ready("apps", atMerge)
	m.want("pending " + apps)
	m.apply("apps")
	m.want()
}

func TestConfirmWaitsForNewAndRemovedOwners(t *testing.T) {
	const more = "Kustomization/flux-system/more"
	m := newFleet(t, oneApp("")).merge(files{
		"cluster/apps.yaml": "", "cluster/more.yaml": kustomization("more", "more", ""), "more/b.yaml": configMap("web/b", "mode: b"),
	})
	m.want("pending "+root, "pending "+apps, "pending "+more)
	m.apply("flux-system")
	m.remove(kustomization("apps", "", ""))
	m.remove(configMap("web/a", ""))
	m.want("pending " + more)
	m.ready("more", atMerge)
	m.want()
}

func TestConfirmWaitsForAReleaseToTakeItsNewSpec(t *testing.T) {
	f, charts := withCharts(t)
	charts.AddChart("shop", "1.0.0", templates(configMap("shop", "mode: a")))
	release := helmRelease("shop", "shop", "1.0.0", "")
	m := f.merge(files{"apps/shop.yaml": release})
	m.apply("apps")
	m.want("pending " + shop)
	m.report(release, "False", "SourceNotReady", "")
	m.want("pending " + shop + " SourceNotReady")
	m.report(release, "False", "InstallFailed", "")
	m.want("failed " + shop + " InstallFailed")
	m.report(release, "True", "InstallSucceeded", "")
	m.want("differs ConfigMap/web/shop")
	m.cluster.MustApply(t, "helm-controller", configMap("web/shop", "mode: a"))
	m.want()
}
