//go:build fidelity

package main

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	helmregistry "helm.sh/helm/v4/pkg/registry"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/kube/kubetest"
)

// lockedDown is what a multi-tenant Flux starts from: only an owner that names an account has any rights.
const lockedDown = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: kustomize-controller, namespace: flux-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-reconciler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, namespace: flux-system, name: kustomize-controller}]
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 1h, url: "%s", ref: {branch: main}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: flux-system, namespace: flux-system}
spec: {interval: 1h, path: ./cluster, prune: true, serviceAccountName: kustomize-controller, sourceRef: {kind: GitRepository, name: flux-system}}`

const tenant = `
{apiVersion: v1, kind: Namespace, metadata: {name: web}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team, namespace: web}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: team, namespace: web}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, namespace: web, name: team}]
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet, namespace: web}
spec: {interval: 1h, url: "%s", ref: {branch: main}}
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: web, namespace: web}
spec: {interval: 1h, path: ./web, prune: true, serviceAccountName: team, sourceRef: {kind: GitRepository, name: fleet}}`

func TestFidelityAMultiTenantFluxInstallsPreflux(t *testing.T) {
	const guard = "preflux-dry-run-only.preflux.preflux"
	const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: web}, data: {color: %s}}"
	in, ctx := newInstallation(t), t.Context()
	in.setup("--chart", in.pushChart())
	written := func(name string) string {
		text, err := os.ReadFile(filepath.Join(in.app, name))
		must(t, err)
		return string(text)
	}
	push := func(branch string, files map[string]string) {
		t.Helper()
		_, err := in.repo.Push(branch, files)
		must(t, err)
	}
	exists := func(name string, obj client.Object) bool {
		err := in.cluster.Client.Get(ctx, client.ObjectKey{Name: name}, obj)
		must(t, client.IgnoreNotFound(err))
		return err == nil
	}
	install := strings.Replace(written("flux.yaml"), "  layerSelector:", "  insecure: true\n  layerSelector:", 1)
	in.repo.MakePublic()
	push("main", map[string]string{
		"cluster/preflux.yaml":        install,
		"cluster/preflux-secret.yaml": written("flux-secret.yaml"),
		"cluster/web.yaml":            fmt.Sprintf(tenant, in.repo.URL),
		"web/settings.yaml":           fmt.Sprintf(settings, "red"),
	})
	push("green", map[string]string{"web/settings.yaml": fmt.Sprintf(settings, "green")})

	flags := []string{"--default-service-account=default", "--no-cross-namespace-refs=true"}
	flux, err := in.cluster.StartControllers(ctx, kubetest.ControllerOptions{
		Workloads: true, Flags: map[string][]string{"kustomize-controller": flags, "helm-controller": flags},
	})
	must(t, err)
	defer flux.Stop()
	in.cluster.MustApply(t, "flux", fmt.Sprintf(lockedDown, in.repo.URL))
	must(t, flux.Settle(ctx))

	// The temporary guard came before the role's binding, and the next upgrade removes it.
	var binding rbacv1.ClusterRoleBinding
	var temporary admissionv1.ValidatingAdmissionPolicyBinding
	version := func(o client.Object) string { return fmt.Sprintf("%020s", o.GetResourceVersion()) }
	if !exists("preflux.preflux", &binding) || !exists(guard+".temporary", &temporary) || version(&temporary) > version(&binding) {
		t.Fatalf("the role was not bound after a guard was: %v, %v", binding.ObjectMeta, temporary.ObjectMeta)
	}
	push("main", map[string]string{"cluster/preflux-secret.yaml": written("flux-secret.yaml") + "    logLevel: debug\n"})
	must(t, flux.Settle(ctx))
	if exists(guard+".temporary", &temporary) || !exists(guard, &admissionv1.ValidatingAdmissionPolicyBinding{}) {
		t.Error("an upgrade does not leave the lasting guard alone in place")
	}

	in.finish("1 of 1 releases, 2 of 2 Kustomizations", "green", "green")

	rest, _, _ := strings.Cut(install, "---\napiVersion: helm.toolkit")
	push("main", map[string]string{"cluster/preflux.yaml": rest})
	must(t, flux.Settle(ctx))
	if exists("preflux.preflux", &binding) || exists(guard, &admissionv1.ValidatingAdmissionPolicy{}) {
		t.Error("without its HelmRelease, the role's binding or the guard is still there")
	}
}

// pushChart serves the chart from a registry on loopback, and returns its address.
func (in installation) pushChart() string {
	t := in.t
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	chart := in.chart()
	file, err := chartutil.Save(chart, t.TempDir())
	must(t, err)
	archive, err := os.ReadFile(file)
	must(t, err)
	helm, err := helmregistry.NewClient(helmregistry.ClientOptPlainHTTP(), helmregistry.ClientOptCredentialsFile(filepath.Join(t.TempDir(), "none.json")))
	must(t, err)
	address := server.Listener.Addr().String() + "/charts/preflux:" + chart.Metadata.Version
	_, err = helm.Push(archive, address)
	must(t, err)
	return "oci://" + address
}
