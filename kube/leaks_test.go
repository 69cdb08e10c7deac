package kube_test

import (
	"testing"

	"github.com/preflux/preflux/kube/fact"
)

func TestAKindOrAVersionMadeOfASecretIsMasked(t *testing.T) {
	f := newFleet(t, oneApp(fromVars), token)
	f.plan(files{"apps/b.yaml": object("v1", "${TOKEN}", "web/b", "")}).wantFacts(fact.KindMissing).shows("*** web/b").hides(oldSecret)
	f.plan(files{"apps/b.yaml": object("${TOKEN}/v1", "Deployment", "web/b", "")}).shows("***/v1", "Deployment web/b").hides(oldSecret)
	f.plan(files{"apps/b.yaml": object("apps/${TOKEN}", "Deployment", "web/b", "")}).shows("apps/***", "Deployment web/b").hides(oldSecret)
}

func TestADeletionOutsideTheRoleIsMasked(t *testing.T) {
	f := newFleet(t, oneApp(fromVars).with(files{"cluster/crd.yaml": widgets(""), "apps/w.yaml": widget("web/cert-${TOKEN}", "")}), token, limitedRole)
	request := f.propose(files{"apps/w.yaml": ""})
	var err error
	request.Clusters[0].Kubeconfig, err = f.cluster.KubeconfigFor(t.Context(), "flux-system", "limited")
	must(t, err)
	f.run(request).wantFacts(fact.NotVerified).shows("Widget web/cert-***").hides(oldSecret)
}

func TestADependencyMadeOfASecretIsMaskedBesideAnUnrenderedOwner(t *testing.T) {
	f := newFleet(t, oneApp(fromVars), token)
	f.settings.Offline = true
	f.plan(files{
		"other/kustomization.yaml": "resources: ['https://git.invalid/acme/bases//shop']\n",
		"apps/child.yaml":          kustomization("child", "child", "dependsOn: [{name: '${TOKEN}'}]"),
		"cluster/other.yaml":       kustomization("other", "other", ""),
		"child/a.yaml":             configMap("web/child", "mode: a"),
	}).wantFacts(fact.NotVerified).shows("Kustomization flux-system/***").hides(oldSecret)
}

func TestATagCutFromASecretIsMasked(t *testing.T) {
	f := newFleet(t, oneApp(fromVars).with(files{
		"apps/pinned.yaml": stream(
			object("source.toolkit.fluxcd.io/v1", "GitRepository", "flux-system/pinned", "spec: {interval: 1h, url: 'https://github.com/acme/fleet', ref: {tag: '${TOKEN:0:12}'}}"),
			object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "flux-system/child", "spec: {interval: 1h, prune: true, path: child, sourceRef: {kind: GitRepository, name: pinned}}")),
		"child/a.yaml": configMap("web/child", "mode: a"),
	}), token)
	f.settings.Offline = true
	f.plan(files{"child/a.yaml": configMap("web/child", "mode: b")}).wantFacts(fact.SourcePinned).shows("tag ***").hides(oldSecret[:12])
}

func TestAComponentCutFromASecretIsNotAmongTheInputs(t *testing.T) {
	newFleet(t, oneApp(fromVars), token).
		plan(files{"apps/child.yaml": kustomization("child", "child", "components: ['../${TOKEN:0:12}']"), "child/a.yaml": configMap("web/child", "mode: a")}).
		wantFacts(fact.BuildFailed).hides(oldSecret[:12])
}
