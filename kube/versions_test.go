package kube_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/preflux/preflux/checks"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
	"github.com/preflux/preflux/kube/internal/source/remote/remotetest"
	"github.com/preflux/preflux/kube/kubetest"
)

// controller writes the Deployment of one of Flux's controllers.
func controller(name, version string, args ...string) string {
	return object("apps/v1", "Deployment", "flux-system/"+name, fmt.Sprintf(`spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}},
  spec: {containers: [{name: manager, image: 'fluxcd/%[1]s:%[2]s', args: [%[3]s]}]}}}`, name, version, strings.Join(args, ", ")))
}

func (f *fleet) runs(name, version string, args ...string) *fleet {
	f.t.Helper()
	f.cluster.MustApply(f.t, "admin", controller(name, version, args...))
	return f
}

func TestAFluxThatPrefluxDoesNotKnowIsSaid(t *testing.T) {
	const name, assumed = "kustomize-controller", "so it planned for Flux 2.9"
	f, edit := newFleet(t, oneApp("")), files{"apps/a.yaml": configMap("web/a", "mode: b")}
	f.plan(edit).wantConclusion(checks.Success).shows(name, assumed)
	f.diagnoses("Flux", "no version of "+name, "Err: Fix:Run")

	for version, words := range map[string]string{"v1.6.1": "too old", "v1.11.0": "too new"} {
		f.runs(name, version).plan(edit).wantConclusion(checks.ActionRequired).wantChanges("update ConfigMap/web/a").shows(words, "Flux 2.7 to 2.10")
		f.plan(files{"README.md": "words"}).wantConclusion(checks.Success)
		f.diagnoses("Flux", words)
	}
	for _, version := range []string{"v1.7.3", "v1.10.3"} {
		f.runs(name, version).plan(edit).wantConclusion(checks.Success).hides(assumed)
	}
}

func TestAFieldThatPrefluxDoesNotKnowMakesItsOwnerUnverified(t *testing.T) {
	generator := func(artifact string) string {
		return object("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "flux-system/split", `spec: {sources: [{alias: repo, kind: GitRepository, name: flux-system}],
  artifacts: [{name: site, namespace: web, copy: [{from: '@repo/site/**', to: '@artifact/'}], `+artifact+`}]}`)
	}
	const site = "Kustomization/web/site"
	f := newFleet(t, oneApp("").with(files{"apps/split.yaml": generator(""), "site/b.yaml": configMap("web/b", "mode: a")}),
		object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "web/site", "spec: {interval: 1h, prune: true, sourceRef: {kind: ExternalArtifact, name: site}}"))
	edit := files{"site/b.yaml": configMap("web/b", "mode: b")}
	f.plan(edit).wantOwners("applied " + site).wantChanges("create ConfigMap/web/b")
	f.plan(files{"apps/split.yaml": generator("inputsFrom: '@repo/inputs.yaml'")}).
		wantConclusion(checks.ActionRequired).wantOwners("applied "+apps, "unverified "+site).shows("spec.artifacts.inputsFrom")

	f.cluster.MustApply(t, "admin", operatorKind("ResourceSet"))
	f.plan(files{"apps/set.yaml": object(operatorAPI, "ResourceSet", "web/set", "spec: {resources: [], outputs: [a]}")}).
		wantConclusion(checks.ActionRequired).wantOwners("applied "+apps, "unverified ResourceSet/web/set").shows("spec.outputs")
}

func TestAnUpgradeOfFluxNamesTheOwnersThatWillFail(t *testing.T) {
	const name = "kustomize-controller"
	lax := oneApp("postBuild: {substitute: {SITE: north}}").with(files{"apps/a.yaml": configMap("web/a", "mode: 'a${UNSET}'")})
	t.Run("by its manifests", func(t *testing.T) {
		f := newFleet(t, files{"cluster/flux.yaml": controller(name, "v1.8.5")}.with(lax))
		f.plan(files{"cluster/flux.yaml": controller(name, "v1.8.6")}).wantConclusion(checks.Success)
		f.plan(files{"cluster/flux.yaml": controller(name, "v1.9.4")}).wantOwners("applied "+root, "failed "+apps).shows("UNSET")
		f.plan(files{"cluster/flux.yaml": controller(name, "v1.9.4", "--feature-gates=StrictPostBuildSubstitutions=false")}).wantConclusion(checks.Success)
		f.plan(files{"cluster/flux.yaml": controller(name, "v1.11.0", "--feature-gates=StrictPostBuildSubstitutions=false")}).
			wantConclusion(checks.ActionRequired).shows("too new")
	})
	t.Run("by a FluxInstance", func(t *testing.T) {
		at := func(versions string) files {
			return files{"cluster/flux.yaml": strings.Replace(fluxInstance("cluster", ""), "2.x", "'"+versions+"'", 1)}
		}
		f := newInstanceFleet(t, files{}.with(lax)).runs(name, "v1.8.5")
		f.advance(at("2.8.x"))
		f.reconcile("flux-system", "flux-system")
		for _, versions := range []string{"2.9.x", "v2.10.1", "2.x", ">=2.8.0"} {
			f.plan(at(versions)).wantOwners("applied "+root, "applied "+instance, "failed "+apps).shows("UNSET")
		}
		f.plan(at("2.8.8")).wantOwners("applied "+root, "applied "+instance)
	})
}

func TestAnotherHelmsOutputIsNoChange(t *testing.T) {
	// The stored release is Helm 3's, which keeps a default of null that preflux's Helm drops.
	stored := configMap("web/shop", "mode: '1', keys: 'map[cpu:<nil>]'")
	charts := remotetest.Start(remotetest.Options{})
	t.Cleanup(charts.Close)
	charts.AddChart("shop", "1.0.0", templates(configMap("shop", "mode: '{{ .Values.mode | default 1 }}', keys: '{{ .Values.limits | default 0 }}'")))
	release := func(values string) files {
		return files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "values: {"+values+"}")}
	}
	f := withRelease(t, "", stored, revision("deployed", stored), "")
	f.advance(files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", ""), "apps/charts.yaml": helmRepository(charts.URL, "")})
	f.reconcile("flux-system", "flux-system")
	f.cluster.MustApply(t, "helm-controller", stored)
	changed := func(values string) (paths []string) {
		for _, change := range f.plan(release(values)).Changes {
			for _, field := range change.Fields {
				if strings.HasPrefix(field.Path, "/data") {
					paths = append(paths, field.Path)
				}
			}
		}
		return paths
	}
	f.runs("helm-controller", "v1.4.5")
	result{t: t}.want("fields under Helm 3", changed("mode: 2"), []string{"/data/mode"})
	f.plan(release("limits: 2")).wantConclusion(checks.ActionRequired).shows("may be inexact")
	f.runs("helm-controller", "v1.6.2")
	result{t: t}.want("fields under preflux's own Helm", changed("mode: 2"), []string{"/data/mode", "/data/keys"})
}

func TestChartsAreRenderedAsTheClustersHelmDoes(t *testing.T) {
	f, charts := withCharts(t)
	script := object("v1", "ConfigMap", "script", "data:\n  run: |\n    echo hello")
	charts.AddChart("shop", "1.0.0", templates(script, configMap("more", "")))
	charts.AddChart("shop", "2.0.0", templates(configMap("shop", "a: '{{ mustToYaml 1 }}'")))
	charts.AddChart("shop", "3.0.0", templates(configMap("shop", `a: '{{ durationSeconds "1m" }}'`)))
	charts.AddChart("shop", "4.0.0", map[string]string{"values.schema.json": `{"$ref": "` + charts.URL + `/schema.json"}`})
	plan := func(helmController, chart string) result {
		return f.runs("helm-controller", helmController).plan(files{"apps/shop.yaml": helmRelease("shop", "shop", chart, "")})
	}
	for version, newline := range map[string]bool{"v1.4.5": true, "v1.5.5": true, "v1.6.2": false, "v1.6.3": true, "v1.7.3": true} {
		if r := plan(version, "1.0.0"); strings.Contains(r.JSON, `echo hello\n`) != newline {
			t.Errorf("under helm-controller %s, the script must end in a newline: %t\n%s", version, newline, r.JSON)
		}
	}
	plan("v1.4.5", "2.0.0").wantConclusion(checks.ActionRequired).shows("mustToYaml, which Helm 3 lacks")
	plan("v1.5.5", "2.0.0").wantConclusion(checks.Success)
	plan("v1.6.2", "3.0.0").wantConclusion(checks.Failure)
	plan("v1.7.3", "3.0.0").wantConclusion(checks.ActionRequired).shows("durationSeconds")
	plan("v1.7.3", "4.0.0").wantConclusion(checks.Failure).shows("refers to another document")
}

func TestObjectIdentityNeedsNoGateInFlux210(t *testing.T) {
	f := newFleet(t, oneApp(""))
	change := files{"cluster/apps.yaml": kustomization("apps", "apps", "decryption: {provider: sops, serviceAccountName: keys}")}
	f.runs("kustomize-controller", "v1.9.4").plan(change).wantConclusion(checks.Failure).shows("ObjectLevelWorkloadIdentity")
	f.runs("kustomize-controller", "v1.10.0").plan(change).wantConclusion(checks.Success)
}

func TestAManagerThatIsOverriddenBeforeTheDryRunIsUnverified(t *testing.T) {
	f := newFleet(t, oneApp("")).runs("kustomize-controller", "v1.10.0", "--override-manager-before-dry-run=argocd")
	edit := files{"apps/a.yaml": configMap("web/a", "mode: b")}
	f.plan(edit).wantConclusion(checks.Success)
	f.cluster.MustApply(t, "argocd", configMap("web/a", "extra: a"))
	f.plan(edit).wantConclusion(checks.ActionRequired).shows("--override-manager-before-dry-run")
}

func TestAChangeUnderVerifySaysThatTheSignatureWasNotChecked(t *testing.T) {
	signed := func(tag, interval string) string {
		return object("source.toolkit.fluxcd.io/v1", "OCIRepository", "web/signed",
			"spec: {interval: "+interval+", url: 'oci://127.0.0.1/shop', ref: {tag: "+tag+"}, verify: {provider: cosign}}")
	}
	f := newFleet(t, oneApp("").with(files{"apps/signed.yaml": signed("v1", "1h")}))
	f.plan(files{"apps/signed.yaml": signed("v2", "1h")}).wantConclusion(checks.ActionRequired).shows("the signature was not checked")
	f.plan(files{"apps/signed.yaml": signed("v1", "2h")}).wantConclusion(checks.Success)
	f.plan(files{"apps/other.yaml": gitRepository("other", kubetest.RepoURL, "")}).wantConclusion(checks.Success)
}

func TestAnObjectEncryptedByCommentsIsUnverifiedUnderFlux210(t *testing.T) {
	key := sopstest.Age(t)
	byComments := strings.Replace(encrypted(t, key, secret("web/login", "a: b")), "encrypted_regex:", "encrypted_comment_regex:", 1)
	f := newFleet(t, oneApp(decrypts), keySecret(key)).runs("kustomize-controller", "v1.10.0")
	f.plan(files{"apps/login.yaml": byComments}).wantConclusion(checks.ActionRequired).shows("comments pick the encrypted values")
}

// takeInlineSources lets the CRD of HelmReleases take any spec.chart, so that it takes what Flux 2.10's does.
func (f *fleet) takeInlineSources(sample string) {
	f.t.Helper()
	crd := kubetest.Object(f.t, object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "helmreleases.helm.toolkit.fluxcd.io", ""))
	must(f.t, f.cluster.Client.Patch(f.t.Context(), crd, client.RawPatch(types.JSONPatchType, []byte(`[{"op": "replace",
		"path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/chart", "value": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}]`))))
	must(f.t, wait.PollUntilContextTimeout(f.t.Context(), 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		return f.cluster.Client.Create(ctx, kubetest.Object(f.t, sample), client.DryRunAll) == nil, nil
	}))
}

func TestAReleaseMayHoldItsOCIRepository(t *testing.T) {
	registry := serveShop(t, remotetest.Options{Username: "robot", Password: oldSecret})
	other := serveShop(t, remotetest.Options{Username: "robot", Password: newSecret})
	source := func(server *remotetest.Server, more string) string {
		return fmt.Sprintf("{interval: 1h, url: %q, insecure: true, secretRef: {name: pull}, %s}", server.Registry+"/shop", more)
	}
	release := func(source string) files {
		return files{"apps/shop.yaml": object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/shop", "spec: {interval: 1h, chart: {kind: OCIRepository, spec: "+source+"}}")}
	}
	first := release(source(registry, "ref: {tag: 1.0.0}"))
	f := newFleet(t, oneApp("postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
		dockerConfig("web/pull", registry.Host, oldSecret), secret("flux-system/vars", "TAG: "+newSecret)).runs("helm-controller", "v1.7.3")
	f.settings.AllowedHosts = []string{registry.Host, other.Host}
	f.takeInlineSources(first["apps/shop.yaml"])
	f.plan(first).wantOwners("applied "+apps, "unverified "+shop) // No live source uses the login yet.

	f.cluster.MustApply(t, "helm-controller", object("source.toolkit.fluxcd.io/v1", "OCIRepository", "web/web-shop", "spec: "+source(registry, "ref: {tag: 0.9.0}")))
	f.plan(first).wantChanges("create "+shop, "create ConfigMap/web/shop").hides(oldSecret)
	f.plan(release(source(registry, "ref: {tag: 7.0.0}"))).wantOwners("applied "+apps, "failed "+shop).shows("7.0.0")
	f.plan(release(source(registry, "ref: {tag: 1.0.0}, mirror: a"))).wantOwners("applied "+apps, "unverified "+shop).shows("spec.mirror")
	f.plan(release(source(registry, "ref: {tag: '${TAG}'}"))).wantOwners("applied "+apps, "unverified "+shop).hides(newSecret)
	if registry.Count(newSecret) > 0 {
		t.Error("a secret went to the registry")
	}
	f.plan(release(source(other, "ref: {tag: 1.0.0}"))).wantOwners("applied "+apps, "unverified "+shop)
	for _, request := range other.Requests() {
		if request.Authorization != "" {
			t.Errorf("a login went to an address that the pull request chose: %v", request)
		}
	}
}

func TestWhatAnOlderControllerMayDoOtherwiseIsUnverified(t *testing.T) {
	const name = "kustomize-controller"
	t.Run("it deletes a cluster-wide object that it skips", func(t *testing.T) {
		marked := func(annotations string) files {
			return files{"apps/w.yaml": "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, annotations: {" + annotations + "}}}"}
		}
		f := newFleet(t, oneApp("targetNamespace: web").with(marked("")), strings.Replace(widgets("size: {type: integer}"), "Namespaced", "Cluster", 1))
		skipped := marked("kustomize.toolkit.fluxcd.io/ssa: IfNotPresent")
		f.runs(name, "v1.8.5").plan(skipped).wantConclusion(checks.Success)
		f.runs(name, "v1.7.3").plan(skipped).wantConclusion(checks.ActionRequired).shows("may delete a cluster-wide object")
	})
	t.Run("it decrypts in spite of the marker", func(t *testing.T) {
		key := sopstest.Age(t)
		marked := "{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: web, annotations: {kustomize.toolkit.fluxcd.io/decrypt: disabled}}, stringData: {a: %s}}"
		f := newFleet(t, oneApp(decrypts).with(files{"apps/login.yaml": fmt.Sprintf(marked, "b")}), keySecret(key))
		edit := files{"apps/login.yaml": fmt.Sprintf(marked, "c")}
		f.runs(name, "v1.9.4").plan(edit).wantConclusion(checks.Success)
		f.runs(name, "v1.7.3").plan(edit).wantConclusion(checks.ActionRequired).shows("decrypt: disabled")
		f.plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantConclusion(checks.Success)
	})
	t.Run("it may lose the built-in schema", func(t *testing.T) {
		f := newFleet(t, oneApp(""))
		schema := files{"apps/schema.json": `{"definitions": {}}`, "apps/kustomization.yaml": "{resources: [a.yaml], openapi: {path: schema.json}}"}
		f.runs(name, "v1.9.4").plan(schema).wantConclusion(checks.Success)
		f.runs(name, "v1.7.3").plan(schema).wantConclusion(checks.ActionRequired).shows("built-in schema")
		f.advance(schema)
		f.reconcile("flux-system", "apps")
		f.plan(files{"apps/a.yaml": configMap("web/a", "mode: b")}).wantConclusion(checks.Success)
	})
	t.Run("it applies all that is in a chart's crds folder", func(t *testing.T) {
		f, charts := withCharts(t)
		charts.AddChart("shop", "1.0.0", map[string]string{"crds/more.yaml": configMap("web/more", "")})
		release := files{"apps/shop.yaml": helmRelease("shop", "shop", "1.0.0", "")}
		f.runs("helm-controller", "v1.5.5").plan(release).wantConclusion(checks.Success)
		f.runs("helm-controller", "v1.4.5").plan(release).wantConclusion(checks.ActionRequired).shows("other objects than CRDs")
	})
}
