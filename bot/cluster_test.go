package bot_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/bot/githubtest"
	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

// load puts a recorded case into a real cluster and into the repository, and opens its pull request.
func (w *world) load(t *testing.T, name string) (*kubetest.Case, *githubtest.Pull) {
	recorded := kubetest.Cases(t, name)[0]
	for _, obj := range recorded.Live {
		if url, _, _ := unstructured.NestedString(obj.Object, "spec", "url"); url == kubetest.RepoURL {
			check(unstructured.SetNestedField(obj.Object, w.repo.URL, "spec", "url"))
		}
	}
	w.cluster = kubetest.Shared(t)
	check(w.repo.Import(w.cluster.Load(t, recorded)))
	w.config.Repositories[0].Clusters = []kube.Cluster{{Name: "production", Kubeconfig: w.cluster.Kubeconfig}}
	return recorded, must(w.repo.Open(kubetest.HeadBranch, "wes"))
}

// stoppedCluster returns a cluster whose address, on loopback, nothing listens on.
func stoppedCluster(t *testing.T, name string) kube.Cluster {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(os.WriteFile(kubeconfig, []byte(`{current-context: c, contexts: [{name: c, context: {cluster: c}}],
		clusters: [{name: c, cluster: {server: "https://`+freeAddress()+`"}}]}`), 0o600))
	return kube.Cluster{Name: name, Kubeconfig: kubeconfig}
}

func TestBadInputFailsTheCheckAndSaysWhy(t *testing.T) {
	w := newWorld(t)
	recorded, pull := w.load(t, "basic-image-bump")
	stranger := w.addRepo("acme/stranger")
	w.config.Repositories[1].Clusters = w.config.Repositories[0].Clusters
	w.config.ReplanDelay = time.Millisecond
	w.spawn(w.config, &kube.Settings{Watch: true})
	run := w.expect(pull.Head(), 0, "success")
	contains(t, w.comment(pull).Body, "shop:1.0", "shop:1.1")

	// A push to the base touches the plan's inputs, and conflicts with it.
	must(w.repo.Push("main", map[string]string{"apps/shop.yaml": strings.ReplaceAll(recorded.Base["apps/shop.yaml"], "shop:1.0", "shop:2.0")}))
	contains(t, w.expect(pull.Head(), run.ID, "failure").Summary, "conflict", "apps/shop.yaml")

	for branch, c := range map[string]struct{ file, text, says string }{
		"broken-yaml":  {"apps/new.yaml", "kind: [", "apps/new.yaml"},
		"missing-path": {"cluster/apps.yaml", strings.ReplaceAll(recorded.Base["cluster/apps.yaml"], "./apps", "./gone"), "gone"},
	} {
		head := must(w.repo.Push(branch, map[string]string{c.file: c.text}))
		must(w.repo.Open(branch, "wes"))
		run := w.expect(head, 0, "failure")
		contains(t, run.Summary, "build", c.says)
		if len(run.Annotations) == 0 || run.Annotations[0].GetPath() != c.file {
			t.Errorf("%s: the annotations are %v, want one on %s", branch, run.Annotations, c.file)
		}
	}

	w.repo = stranger
	contains(t, w.expect(w.open("bump", "anything").Head(), 0, "failure").Summary, "production", "acme/stranger")
}

func TestUnreachableClusterFailsOrWarnsWhileOthersReport(t *testing.T) {
	w := newWorld(t)
	_, pull := w.load(t, "basic-image-bump")
	repo := &w.config.Repositories[0]
	repo.Clusters = append(repo.Clusters, stoppedCluster(t, "sandbox"))
	replica := w.spawn(w.config, &kube.Settings{Watch: true})
	run := w.expect(pull.Head(), 0, "failure")
	contains(t, run.Title, "Waiting for sandbox")
	contains(t, w.comment(pull).Body, "sandbox", "| production | 0 | 1 |", "shop:1.1")

	replica.kill()
	repo.Clusters[1].Optional = true
	w.spawn(w.config, &kube.Settings{Watch: true})
	pull.Comment("wes", "/recheck")
	w.expect(pull.Head(), run.ID, "success")
	contains(t, w.comment(pull).Body, "⚠️", "sandbox", "| production | 0 | 1 |")
}

func TestCheckHealsOnceAnAdmissionWebhookIsOutOfTheWay(t *testing.T) {
	w := newWorld(t)
	_, pull := w.load(t, "basic-image-bump")
	hook := `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy}, webhooks: [{
		name: policy.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://` + freeAddress() + `"},
		rules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}]}]}`
	w.cluster.MustApply(t, "kubectl", hook)
	w.config.Repositories[0].Policy.Levels = map[string]checks.Level{"dry-run": checks.Warning}
	w.spawn(w.config, &kube.Settings{Watch: true})
	run := w.expect(pull.Head(), 0, "failure")
	contains(t, run.Summary, "Waiting for an admission webhook on production", "policy.example.com")

	check(w.cluster.Client.Delete(w.ctx, kubetest.Object(t, hook)))
	w.expect(pull.Head(), run.ID, "success")
}

func TestPlanThatRunsOutOfTimeSaysWhatWasNotChecked(t *testing.T) {
	w := newWorld(t)
	recorded, _ := w.load(t, "helm-values-change")
	endless := map[string]string{}
	for name := range recorded.Base {
		if strings.Contains(name, "/templates/") {
			endless[name] = `{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}`
		} else if filepath.Base(name) == "Chart.yaml" {
			endless[name] = "{apiVersion: v2, name: " + filepath.Base(filepath.Dir(name)) + ", version: 9.0.0}"
		}
	}
	head := must(w.repo.Push(kubetest.HeadBranch, endless))
	w.spawn(w.config, &kube.Settings{Limits: kube.Limits{PlanTime: 10 * time.Second}})
	run := w.expect(head, 0, "failure")
	contains(t, run.Summary, "longer than its limit", "HelmRelease")
	if strings.Contains(run.Title, "try again") {
		t.Errorf("the check waits, although the limit would be met again: %s", run.Title)
	}
}

func TestObjectThatRotsInTheMirrorIsFetchedAnew(t *testing.T) {
	w := newWorld(t)
	recorded, pull := w.load(t, "basic-image-bump")
	w.spawn(w.config, &kube.Settings{})
	w.expect(pull.Head(), 0, "success")

	// No plan has read this object, and no fetch will.
	next := strings.ReplaceAll(recorded.Base["apps/shop.yaml"], "shop:1.0", "shop:1.2")
	head := must(w.repo.Push("next", map[string]string{"apps/shop.yaml": next}))
	w.expect(must(w.repo.Push(kubetest.HeadBranch, map[string]string{"README.md": "More."})), 0, "success")
	mirror := filepath.Join(w.config.DataDir, "mirrors", "acme", "fleet.git")
	id := strings.TrimSpace(string(must(exec.Command("git", "-C", mirror, "rev-parse", head+":apps/shop.yaml").Output())))
	object := filepath.Join(mirror, "objects", id[:2], id[2:])
	check(os.Remove(object))
	check(os.WriteFile(object, make([]byte, 40), 0o600))

	must(w.repo.Open("next", "wes"))
	contains(t, w.expect(head, 0, "success").Summary, "shop:1.2")
	contains(t, w.log.String(), "was damaged")
}
