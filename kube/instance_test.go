package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/kubetest"
)

const instance = "FluxInstance/flux-system/flux"

// fluxInstance writes an instance whose root is at a path. spec holds further members of a flow mapping.
func fluxInstance(path, spec string) string {
	return object(operatorAPI, "FluxInstance", "flux-system/flux", fmt.Sprintf(
		"spec: {distribution: {version: 2.x}, sync: {kind: GitRepository, url: %q, ref: refs/heads/main, path: %s}, %s}", kubetest.RepoURL, path, spec))
}

// newInstanceFleet is a fleet whose root and source a FluxInstance has made, which the root applies in turn.
func newInstanceFleet(t *testing.T, base files) *fleet {
	t.Helper()
	f, manifest := &fleet{t: t, cluster: kubetest.Shared(t)}, fluxInstance("cluster", "")
	f.commitBase(base.with(files{"cluster/flux.yaml": manifest}))
	f.cluster.MustApply(t, "admin", stream(operatorKind("FluxInstance"), object("v1", "Namespace", "flux-system", ""), object("v1", "Namespace", "web", "")))
	f.cluster.MustApply(t, "kustomize-controller", manifest)
	const metadata = `  labels: {app.kubernetes.io/managed-by: flux-operator, app.kubernetes.io/instance: flux-system, app.kubernetes.io/part-of: flux, app.kubernetes.io/version: v2.9.0}
  annotations: {kustomize.toolkit.fluxcd.io/ssa: Ignore, kustomize.toolkit.fluxcd.io/prune: Disabled}
`
	f.operate(manifest, "fluxcd.controlplane.io/", stream(
		object("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/flux-system", metadata+"spec: {interval: 1m0s, ref: {name: refs/heads/main}, url: '"+kubetest.RepoURL+"'}"),
		object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/flux-system",
			metadata+"spec: {interval: 10m0s, path: cluster, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}"),
		object("v1", "ServiceAccount", "flux-system/kustomize-controller", "")))
	f.reconcile("flux-system", "flux-system")
	return f
}

func TestAnInstanceChangesTheRoot(t *testing.T) {
	f := newInstanceFleet(t, oneApp(""))
	moved := fluxInstance("next", "")

	f.plan(files{"cluster/flux.yaml": moved, "next/flux.yaml": moved, "next/b.yaml": configMap("web/b", "")}).
		wantChanges("update "+instance, "update "+root, "create ConfigMap/web/b", "delete "+apps, "delete ConfigMap/web/a").wantFacts().shows("spec.path: next")
	f.plan(files{"cluster/flux.yaml": moved}).wantOwners("failed "+root, "applied "+instance)
	f.plan(files{"cluster/flux.yaml": moved, "next/apps.yaml": kustomization("apps", "apps", "")}).shows("uninstalls Flux")
	f.plan(files{"cluster/flux.yaml": ""}).wantChanges("delete " + instance).shows("uninstalls Flux")
	f.plan(files{
		"cluster/b.yaml": configMap("web/b", "site: '${SITE}'"),
		"cluster/flux.yaml": fluxInstance("cluster",
			`kustomize: {patches: [{target: {kind: Kustomization}, patch: '- {op: add, path: /spec/postBuild, value: {substitute: {SITE: north}}}'}]}`),
	}).wantChanges("update "+instance, "update "+root, "create ConfigMap/web/b").shows("site: north")
}

func TestAnInstancesFlagsAndVersionReachEveryOwner(t *testing.T) {
	f := newInstanceFleet(t, oneApp(""))
	withFlag := func(flag string) files {
		return files{"cluster/flux.yaml": fluxInstance("cluster", `kustomize: {patches: [{target: {kind: Deployment, name: '(kustomize|helm)-controller'}, `+
			`patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: `+flag+`}'}]}`)}
	}

	f.plan(withFlag("--concurrent=10")).wantChanges("update "+instance).wantOwners("applied "+root, "applied "+instance).wantFacts(fact.NotVerified)
	f.plan(withFlag("--no-remote-bases=true")).wantOwners("applied "+root, "applied "+instance, "applied "+apps)
	f.plan(withFlag("--default-service-account=nobody")).shows("flux-system:nobody")
	f.plan(files{"cluster/flux.yaml": strings.Replace(fluxInstance("cluster", ""), "2.x", "2.8.x", 1)}).wantOwners("applied "+root, "applied "+instance, "applied "+apps)
}
