package kube_test

import (
	"strings"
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

func TestWhatFluxWroteAndGitDoesNotExplainIsHidden(t *testing.T) {
	const pin, host = "7391", "vault7q.corpx9.example"
	app := func(replicas, port, image string) string {
		return strings.Replace(podRunner("shop", 1, "containers: [{name: app, image: '"+image+"', ports: [{containerPort: "+port+"}]}]"), "replicas: 1", replicas, 1)
	}
	plain := files{"apps/shop.yaml": app("replicas: 2", "80", "public.example/shop:2")}
	newWorld := func(t *testing.T, spec string) *fleet {
		f := newFleet(t, oneApp(spec).with(files{"apps/shop.yaml": app("replicas: 1", pin, host+"/shop:1")}), token)
		f.cluster.MustApply(t, "autoscaler", object("apps/v1", "Deployment", "web/shop", "spec: {replicas: 17}"))
		return f
	}
	t.Run("the base does not build", func(t *testing.T) {
		f := newWorld(t, fromVars)
		f.advance(files{"apps/typo.yaml": "a: [b\n"})
		f.plan(files{"apps/typo.yaml": ""}.with(plain)).shows("public.example/shop:2", "17").hides(pin, host)
	})
	t.Run("the base has moved on", func(t *testing.T) {
		f := newWorld(t, fromVars)
		f.advance(files{"apps/shop.yaml": app("replicas: 1", "81", "public.example/shop:1")})
		f.plan(plain).shows("public.example/shop:2", "- spec.replicas: 1\n", "containerPort: 81").hides(pin, host)
	})
	t.Run("a second owner declares it", func(t *testing.T) {
		newWorld(t, fromVars).plan(files{"cluster/second.yaml": kustomization("second", "second", ""), "second/shop.yaml": plain["apps/shop.yaml"]}).
			shows("public.example/shop:2").hides(pin, host)
	})
	t.Run("no secret reaches its owner", func(t *testing.T) {
		f := newWorld(t, "")
		f.advance(files{"apps/typo.yaml": "a: [b\n"})
		f.plan(files{"apps/typo.yaml": ""}.with(plain)).shows(pin, host)
	})
}

func TestABuildErrorQuotesNoUnencryptedSecret(t *testing.T) {
	f := newFleet(t, oneApp(""))
	plain := func(entry string) files {
		return files{"apps/db.yaml": object("v1", "Secret", "web/db", "stringData:\n  "+entry)}
	}
	generated := func(members, env string) files {
		return files{"apps/kustomization.yaml": "resources: [a.yaml]\nsecretGenerator:\n- name: db\n  " + members + "\n", "apps/db.env": env + "\n"}
	}
	for _, value := range []string{oldSecret, "swordfish"} {
		f.plan(plain("password: *"+value)).shows("apps/db.yaml:7", "starts with a star").hides(value)
		f.plan(plain("password: !!int " + value)).wantFacts(fact.BuildFailed).hides(value)
		f.plan(generated("envs: [db.env]", "A=b\nPASSWORD="+value+"\xe9")).shows("apps/db.env:2", "UTF-8").hides(value)
		f.plan(generated("literals: ['password:"+value+"']", "")).shows("literal 1", "key=value").hides(value)
		f.plan(generated("literals:\n  - *"+value, "")).wantFacts(fact.BuildFailed).hides(value)
	}
}
