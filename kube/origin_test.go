package kube_test

import (
	"slices"
	"testing"

	"github.com/preflux/preflux/kube/fact"
)

var token = secret("flux-system/vars", "TOKEN: "+oldSecret)

func TestAPatchThatGitNoLongerExplainsIsSecret(t *testing.T) {
	f := newFleet(t, files{
		"cluster/parent.yaml": kustomization("parent", "parent", fromVars),
		"parent/apps.yaml":    kustomization("apps", "apps", `patches: [{target: {kind: ConfigMap}, patch: '[{"op":"add","path":"/data/t","value":"${TOKEN}"}]'}]`),
		"apps/a.yaml":         configMap("web/a", "mode: a"),
	}, token)
	f.advance(files{"parent/apps.yaml": kustomization("apps", "apps", "")})
	f.plan(files{"apps/b.yaml": configMap("web/b", "mode: b")}).wantChanges("create ConfigMap/web/b").hides(oldSecret)
}

func TestNamesStayMaskedWhenTheBaseDoesNotBuild(t *testing.T) {
	f := newFleet(t, oneApp(fromVars).with(files{"cluster/k.yaml": configMap("web/k", "mode: a"), "apps/a.yaml": configMap("web/apps-${TOKEN:0:12}", "mode: a")}), token)
	f.advance(files{"apps": ""})
	f.plan(files{"cluster/apps.yaml": ""}).wantChanges("delete "+apps, "delete ConfigMap/web/apps-***")
}

func TestWhatAControllerNamedAfterASecretIsMasked(t *testing.T) {
	f := newFleet(t, oneApp(fromVars).with(files{
		"apps/net.yaml": stream(object("v1", "Namespace", "net", ""), configMap("net/cert", "secretName: '${TOKEN:2:12}-tls'")),
	}), token)
	f.cluster.MustApply(t, "cert-manager", secret("net/"+oldSecret[2:14]+"-tls", "a: b"))
	f.plan(files{"apps/net.yaml": ""}).wantChanges("delete Namespace/net", "delete ConfigMap/net/cert", "delete Secret/net/***")
}

func TestASuggestionIsMaskedLikeAnyName(t *testing.T) {
	newFleet(t, oneApp(fromVars).with(files{
		"apps/ns.yaml":       object("v1", "Namespace", "shop-${TOKEN:0:3}", ""),
		"cluster/other.yaml": kustomization("other", "other", ""), "other/a.yaml": configMap("web/other", "mode: a"),
	}), token).plan(files{"other/b.yaml": configMap("shop-wr/b", "mode: a")}).shows("Did you mean shop-***?")
}

func TestInputsHoldNoPathMadeOfASecret(t *testing.T) {
	f := newFleet(t, oneApp(fromVars), token)
	plan, err := newPlanner(t, f.settings).Plan(t.Context(), f.propose(files{"apps/b.yaml": kustomization("child", "sites/${TOKEN}", "")}))
	must(t, err)
	if slices.Contains(plan.Inputs, "sites/"+oldSecret) || !slices.Contains(plan.Inputs, "./") {
		t.Errorf("the plan rests on %q", plan.Inputs)
	}
}

func TestAPublicNameIsNotGivenAwayByAGap(t *testing.T) {
	newFleet(t, oneApp(fromVars), secret("flux-system/vars", "USER: nextcloud")).
		plan(files{"apps/nextcloud/s.yaml": object("v1", "Service", "web/nextcloud", "spec: {ports: [{port: 70000}]}")}).
		wantFacts(fact.Refused).shows("apps/nextcloud/s.yaml", `Service "nextcloud" is invalid`)
}
