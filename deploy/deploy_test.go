// Package deploy_test installs the manifests and the chart on a real API server, and uses the account that they make.
package deploy_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/kustomize"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube"
	"github.com/preflux/preflux/kube/kubetest"
)

func TestMain(m *testing.M) {
	kube.ServeWorker()
	kubetest.Main(m)
}

// build renders this folder as kustomize-controller would, for a Kustomization.
func build(t *testing.T, owner *unstructured.Unstructured) []*unstructured.Unstructured {
	t.Helper()
	root := t.TempDir()
	must(t, os.CopyFS(filepath.Join(root, "deploy"), os.DirFS(".")))
	path, _, _ := unstructured.NestedString(owner.Object, "spec", "path")
	dir := filepath.Join(root, path)
	_, err := kustomize.NewGenerator(root, *owner).WriteFile(dir)
	must(t, err)
	resources, err := kustomize.SecureBuild(root, dir, false)
	must(t, err)
	text, err := resources.AsYaml()
	must(t, err)
	objects, err := kubetest.Objects(string(text))
	must(t, err)
	return objects
}

// install applies the build of a Kustomization's spec, and returns the kubeconfig of preflux's account.
func install(t *testing.T, cluster *kubetest.Cluster, spec string) string {
	t.Helper()
	must(t, cluster.ApplyObjects(t.Context(), "kubectl", build(t, kubetest.Object(t, "kind: Kustomization\nspec: "+spec))...))
	kubeconfig, err := cluster.KubeconfigFor(t.Context(), "preflux", "preflux")
	must(t, err)
	return kubeconfig
}

// deployment returns the installed Deployment, having checked that its Pods meet the restricted level.
func deployment(t *testing.T, cluster *kubetest.Cluster, namespace string) *appsv1.Deployment {
	t.Helper()
	cluster.MustApply(t, "test", "apiVersion: v1\nkind: Namespace\nmetadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}")
	d := get[appsv1.Deployment](t, cluster, namespace, "preflux")
	pod := &corev1.Pod{Spec: *d.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.Name = "restricted", d.Name
	must(t, cluster.Client.Create(t.Context(), pod, client.DryRunAll))
	return d
}

func TestPostgresReplacesTheVolumeClaim(t *testing.T) {
	cluster := kubetest.Shared(t)
	for _, test := range []struct {
		spec   string
		claims int
	}{
		{"{path: deploy, components: [components/postgres, components/ingress, components/impersonation]}", 0},
		{"{path: deploy}", 1},
	} {
		must(t, cluster.Reset(t.Context()))
		install(t, cluster, test.spec)
		var claims corev1.PersistentVolumeClaimList
		must(t, cluster.Client.List(t.Context(), &claims))
		spec := deployment(t, cluster, "preflux").Spec
		mounts := slices.ContainsFunc(spec.Template.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
		alone := *spec.Replicas == 1 && spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
		if sqlite := test.claims == 1; len(claims.Items) != test.claims || mounts != sqlite || alone != sqlite {
			t.Errorf("%s: %d claims, mounted: %v, one pod at a time: %v", test.spec, len(claims.Items), mounts, alone)
		}
	}
}

func TestFluxExample(t *testing.T) {
	text, err := os.ReadFile("examples/flux.yaml")
	must(t, err)
	example, err := kubetest.Objects(string(text))
	must(t, err)
	cluster := kubetest.Shared(t)
	cluster.MustApply(t, "kubectl", "apiVersion: v1\nkind: Namespace\nmetadata: {name: flux-system}")
	must(t, cluster.ApplyObjects(t.Context(), "kubectl", example...))
	must(t, cluster.ReconcileObjects(t.Context(), "flux-system", "preflux", build(t, example[2])...))
	if err := cluster.Client.Get(t.Context(), client.ObjectKey{Name: guard}, &admissionv1.ValidatingAdmissionPolicy{}); !apierrors.IsNotFound(err) {
		t.Errorf("two Kustomizations apply the write guard: %v", err)
	}
	must(t, cluster.ReconcileObjects(t.Context(), "flux-system", "preflux-guard", build(t, example[1])...))
	get[admissionv1.ValidatingAdmissionPolicyBinding](t, cluster, "", guard)

	pod := deployment(t, cluster, "preflux").Spec.Template.Spec
	if image := pod.Containers[0].Image; image != "registry.example.com/preflux:v1" {
		t.Errorf("the image is %s, not the example's", image)
	}
	var config corev1.ConfigMap
	name := pod.Volumes[0].Projected.Sources[1].ConfigMap.Name
	must(t, cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: "preflux", Name: name}, &config))
	if text := config.Data["config.yaml"]; !strings.Contains(text, "appID: 5678") {
		t.Errorf("the pod's configuration is not the example's:\n%s", text)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
