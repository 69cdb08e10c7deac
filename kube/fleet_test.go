package kube_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/kustomize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

// files holds a repository's files by path. In a change, an empty one is deleted.
type files map[string]string

// A fleet is a repository, and a cluster that follows it from the folder "cluster".
type fleet struct {
	t        *testing.T
	cluster  *kubetest.Cluster
	repo     kubetest.Repo
	settings kube.Settings
}

// rootFile is where a root that manages itself is declared. A fleet that has it is bootstrapped with it.
const rootFile = "cluster/flux-system.yaml"

// newFleet commits the base and applies it. byHand are objects that exist outside Git, besides the namespace web.
func newFleet(t *testing.T, base files, byHand ...string) *fleet {
	t.Helper()
	f := &fleet{t: t, cluster: kubetest.Shared(t)}
	f.commitBase(base)
	bootstrapped := base[rootFile]
	if bootstrapped == "" {
		bootstrapped = kustomization("flux-system", "cluster", "")
	}
	f.cluster.MustApply(t, "admin", stream(append(byHand,
		object("v1", "Namespace", "flux-system", ""), object("v1", "Namespace", "web", ""),
		gitRepository("flux-system", kubetest.RepoURL, ""), bootstrapped)...))
	f.reconcile("flux-system", "flux-system")
	return f
}

func (f *fleet) commitBase(base files) {
	f.t.Helper()
	var err error
	f.repo, err = kubetest.NewRepo(f.t.Context(), f.t.TempDir())
	must(f.t, err)
	_, err = f.repo.Commit(f.t.Context(), "base", base)
	must(f.t, err)
}

// advance commits to the base, and leaves the cluster behind.
func (f *fleet) advance(change files) {
	f.t.Helper()
	_, err := f.repo.Git(f.t.Context(), "checkout", kubetest.BaseBranch)
	must(f.t, err)
	f.commit(change)
}

func (f *fleet) commit(change files) {
	f.t.Helper()
	written := files{}
	for name, text := range change {
		if text == "" {
			must(f.t, os.RemoveAll(filepath.Join(f.repo.Dir, name)))
		} else {
			written[name] = text
		}
	}
	_, err := f.repo.Commit(f.t.Context(), "change", written)
	must(f.t, err)
}

// reconcile applies a Kustomization and its children with Flux's own packages. It decrypts nothing.
func (f *fleet) reconcile(namespace, name string) {
	f.t.Helper()
	must(f.t, f.tryToReconcile(namespace, name))
}

func (f *fleet) tryToReconcile(namespace, name string) error {
	owner := &unstructured.Unstructured{}
	owner.SetGroupVersionKind(kustomizev1.GroupVersion.WithKind(kustomizev1.KustomizationKind))
	if err := f.cluster.Client.Get(f.t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, owner); err != nil {
		return err
	}
	objects, err := f.build(owner)
	if err == nil {
		err = f.cluster.ReconcileObjects(f.t.Context(), namespace, name, objects...)
	}
	if err == nil {
		f.tellApplied(owner)
	}
	for _, child := range objects {
		if err == nil && child.GetKind() == kustomizev1.KustomizationKind && (child.GetName() != name || child.GetNamespace() != namespace) {
			err = f.tryToReconcile(child.GetNamespace(), child.GetName())
		}
	}
	return err
}

// tellApplied has a Kustomization say that it has applied the commit that is checked out.
func (f *fleet) tellApplied(owner *unstructured.Unstructured) {
	commit, _ := f.repo.Git(f.t.Context(), "rev-parse", "HEAD")
	status := fmt.Appendf(nil, `{"status": {"lastAppliedRevision": "main@sha1:%s"}}`, strings.TrimSpace(commit))
	must(f.t, f.cluster.Client.Status().Patch(f.t.Context(), owner, client.RawPatch(types.MergePatchType, status)))
}

func (f *fleet) build(owner *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	root := f.t.TempDir()
	must(f.t, os.CopyFS(root, os.DirFS(f.repo.Dir)))
	path, _, _ := unstructured.NestedString(owner.Object, "spec", "path")
	if _, err := kustomize.NewGenerator(root, *owner).WriteFile(filepath.Join(root, path)); err != nil {
		return nil, err
	}
	built, err := kustomize.SecureBuild(root, filepath.Join(root, path), false)
	if err != nil {
		return nil, err
	}
	var objects []*unstructured.Unstructured
	_, substitutes, _ := unstructured.NestedMap(owner.Object, "spec", "postBuild")
	for _, resource := range built.Resources() {
		if substitutes {
			if _, err := kustomize.SubstituteVariables(f.t.Context(), f.cluster.Client, *owner, resource); err != nil {
				return nil, err
			}
		}
		parsed, err := ssautils.ReadObjects(strings.NewReader(resource.MustYaml()))
		if err != nil {
			return nil, err
		}
		objects = append(objects, parsed...)
	}
	return objects, nil
}

// propose makes the head branch anew from the base, and returns the request for its plan.
func (f *fleet) propose(change files) kube.Request {
	t := f.t
	t.Helper()
	_, err := f.repo.Git(t.Context(), "checkout", "-B", kubetest.HeadBranch, kubetest.BaseBranch)
	must(t, err)
	f.commit(change)
	return pullRequest(f.repo.Dir, f.cluster)
}

// A result is a plan for one cluster, with all that a user sees of it.
type result struct {
	kube.ClusterPlan
	t *testing.T
	kubetest.Output
	inputs []string
}

func (f *fleet) plan(change files) result { return f.run(f.propose(change)) }

func (f *fleet) run(request kube.Request) result {
	f.t.Helper()
	return planWith(f.t, newPlanner(f.t, f.settings), request)
}

// tryToRun is run for a plan that may be unfinished.
func (f *fleet) tryToRun(request kube.Request) result {
	f.t.Helper()
	return tryToPlan(f.t, newPlanner(f.t, f.settings), request)
}

// planWith fails on a plan that was not finished, since such a plan would hide anything.
func planWith(t *testing.T, planner *kube.Planner, request kube.Request) result {
	t.Helper()
	r := tryToPlan(t, planner, request)
	if r.Err != "" {
		t.Fatalf("the plan is not complete: %s", r.Err)
	}
	return r
}

func tryToPlan(t *testing.T, planner *kube.Planner, request kube.Request) result {
	t.Helper()
	plan, err := planner.Plan(t.Context(), request)
	must(t, err)
	plan.Base, plan.Head, plan.Took = "", "", 0
	return result{plan.Clusters[0], t, printed(t, plan), plan.Inputs}
}

func (r result) want(what string, got, want []string) result {
	r.t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.SortSlices(strings.Compare)); diff != "" {
		r.t.Errorf("%s (-want +got):\n%s\n%s", what, diff, r.Text)
	}
	return r
}

// wantChanges checks the changes, each as "action Kind/namespace/name", with " (drift)" for drift.
func (r result) wantChanges(want ...string) result {
	r.t.Helper()
	var got []string
	for _, c := range r.Changes {
		got = append(got, fmt.Sprint(c.Action, " ", c.Object, map[bool]string{true: " (drift)"}[c.Drift]))
	}
	return r.want("changes", got, want)
}

// wantOwners checks the owners, each as "outcome Kind/namespace/name".
func (r result) wantOwners(want ...string) result {
	r.t.Helper()
	var got []string
	for _, o := range r.Owners {
		got = append(got, fmt.Sprint(o.Outcome, " ", o.ID))
	}
	return r.want("owners", got, want)
}

// wantSecrets checks the Secrets, each as "namespace/name code".
func (r result) wantSecrets(want ...string) result {
	r.t.Helper()
	var got []string
	for _, s := range r.Secrets {
		got = append(got, fmt.Sprintf("%s/%s %d", s.Namespace, s.Name, s.ExitCode))
	}
	return r.want("Secrets", got, want)
}

// wantFacts checks the kinds of the new facts, but for the notice that the namespace web was made by hand.
func (r result) wantFacts(want ...fact.Kind) result {
	r.t.Helper()
	var got, wanted []string
	for _, f := range r.Facts {
		if !f.Old && f.Kind != fact.FreshNamespaceByHand {
			got = append(got, f.Kind.String())
		}
	}
	for _, kind := range want {
		wanted = append(wanted, kind.String())
	}
	slices.Sort(got)
	return r.want("facts", slices.Compact(got), wanted)
}

func (r result) shows(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Text, text) {
			r.t.Errorf("the output lacks %q:\n%s", text, r.Text)
		}
	}
	return r
}

func (r result) hides(secrets ...string) result {
	r.t.Helper()
	for _, secret := range secrets {
		if kubetest.Leaks(r.JSON+r.Markdown+r.Text+fmt.Sprintf("%+v %s", r.ClusterPlan, r.inputs), secret) {
			r.t.Errorf("the output holds %q:\n%s", secret, r.Text)
		}
	}
	return r
}

func stream(manifests ...string) string { return strings.Join(manifests, "---\n") }

// object writes a manifest. name may be namespace/name, and rest is YAML at the top level.
func object(apiVersion, kind, name, rest string) string {
	metadata := fmt.Sprintf("name: %q", name)
	if namespace, bare, ok := strings.Cut(name, "/"); ok {
		metadata = fmt.Sprintf("name: %q\n  namespace: %q", bare, namespace)
	}
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata:\n  %s\n%s\n", apiVersion, kind, metadata, rest)
}

func configMap(name, data string) string {
	return object("v1", "ConfigMap", name, "data: {"+data+"}")
}

func secret(name, data string) string { return object("v1", "Secret", name, "stringData: {"+data+"}") }

// The spec arguments below are further members of a flow mapping.

func kustomization(name, path, spec string) string {
	return object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/"+name,
		fmt.Sprintf("spec: {interval: 1h, prune: true, path: %q, sourceRef: {kind: GitRepository, name: flux-system}, %s}", path, spec))
}

func gitRepository(name, url, spec string) string {
	return object("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/"+name,
		fmt.Sprintf("spec: {interval: 1h, url: %q, ref: {branch: main}, %s}", url, spec))
}

func helmRepository(url, spec string) string {
	return object("source.toolkit.fluxcd.io/v1", "HelmRepository", "web/charts", fmt.Sprintf("spec: {interval: 1h, url: %q, %s}", url, spec))
}

func helmRelease(name, chart, version, spec string) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/"+name, fmt.Sprintf(
		"spec: {interval: 1h, chart: {spec: {chart: %s, version: %q, sourceRef: {kind: HelmRepository, name: charts}}}, %s}", chart, version, spec))
}

// widgets writes the CRD of the kind Widget, whose spec has these properties.
func widgets(properties string) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", `spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {`+properties+`}}}}}}`)
}

func widget(name, spec string) string {
	return object("example.com/v1", "Widget", name, "spec: {"+spec+"}")
}

func claim(name string) string {
	return object("v1", "PersistentVolumeClaim", name, "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
}

// grant writes a Role in the namespace web, and binds the service account tenant of another namespace to it.
func grant(name, accountNamespace, rule string) string {
	return stream(object("rbac.authorization.k8s.io/v1", "Role", "web/"+name, "rules: [{"+rule+"}]"),
		object("rbac.authorization.k8s.io/v1", "RoleBinding", "web/"+name, fmt.Sprintf(
			"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %s}\nsubjects: [{kind: ServiceAccount, name: tenant, namespace: %s}]", name, accountNamespace)))
}

var invalidService = object("v1", "Service", "web/invalid", "spec: {ports: [{port: 70000}]}")

const (
	root = "Kustomization/flux-system/flux-system"
	apps = "Kustomization/flux-system/apps"
)

// oneApp is a repository whose root applies the Kustomization apps, which applies the ConfigMap web/a.
func oneApp(spec string) files {
	return files{"cluster/apps.yaml": kustomization("apps", "apps", spec), "apps/a.yaml": configMap("web/a", "mode: a")}
}

func (f files) with(more files) files {
	for name, text := range more {
		f[name] = text
	}
	return f
}
