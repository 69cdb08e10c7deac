package kubetest_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/kubetest"
)

func TestAnExemptionCoversOnlyWhatItNames(t *testing.T) {
	const (
		apps, shop = "Kustomization/flux/apps", "HelmRelease/web/shop"
		a, b       = "ConfigMap/web/a", "ConfigMap/web/b"

		appsFails  = `"conclusion": "failure", "owners": [{"id": "` + apps + `", "outcome": "failed"}]`
		shopFails  = `"conclusion": "failure", "owners": [{"id": "` + shop + `", "outcome": "failed"}]`
		holdsA     = `, "held": [{"kind": "ConfigMap", "namespace": "web", "name": "a", "action": "update"}]`
		unverified = `"findings": [{"rule": "unverified", "items": ["` + shop + `"]}]`
		waits      = `"conclusion": "failure", "owners": [{"id": "` + apps + `", "outcome": "blocked"}],
			"findings": [{"rule": "build", "level": "error", "owner": "` + apps + `"}]`
	)
	race := func(item string) string { return `"findings": [{"rule": "race", "items": ["` + item + `"]}]` }
	did := func(action, object string, failed ...string) kubetest.Truth {
		return kubetest.Truth{Failed: failed, Changes: []kubetest.Change{{Object: object, Action: action}}}
	}
	fault := func(text string) kubetest.Comparison { return kubetest.Comparison{Faults: []string{text}} }
	exempt := func(e kubetest.Exemption) kubetest.Comparison {
		return kubetest.Comparison{Exemptions: []kubetest.Exemption{e}}
	}
	ofShop := kubetest.Object(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: web,
		labels: {helm.toolkit.fluxcd.io/name: shop, helm.toolkit.fluxcd.io/namespace: web}}}`)
	var healthy kubetest.Circumstances

	for name, test := range map[string]struct {
		plan   string
		truth  kubetest.Truth
		before kubetest.Circumstances
		want   kubetest.Comparison
	}{
		"an object that a race lists":         {race(a), did("recreate", a), healthy, exempt(kubetest.Race)},
		"an object of an owner that it lists": {race(shop), did("recreate", a), healthy, exempt(kubetest.Race)},
		"another object":                      {race(a), did("recreate", b), healthy, fault("missing: recreate " + b)},

		"a deletion beside a failure":      {appsFails, did("delete", a, apps), healthy, fault("missing: delete " + a)},
		"a change that was held back":      {appsFails + holdsA, did("update", a, apps), healthy, fault("held back, but happened: update " + a)},
		"an object of a failing release":   {shopFails + holdsA, did("update", a, shop), healthy, exempt(kubetest.FailingRelease)},
		"another's, while a release fails": {shopFails, did("delete", b, shop), healthy, fault("missing: delete " + b)},

		"an old failure that is not reached": {"", kubetest.Truth{Failed: []string{apps}}, kubetest.Circumstances{Failing: []string{apps}}, exempt(kubetest.EarlierTrouble)},
		"an edit that is not reached":        {"", did("update", a), kubetest.Circumstances{Edited: []string{a}}, exempt(kubetest.EarlierTrouble)},
		"an edit that is reached": {
			`"owners": [{"id": "` + shop + `", "outcome": "applied"}]`, did("update", a), kubetest.Circumstances{Edited: []string{a}}, fault("missing: update " + a),
		},

		"an object of an unverified owner": {
			unverified, did("update", a), healthy, kubetest.Comparison{Faults: []string{"missing: update " + a}, Unverified: []string{"missing: update " + a}},
		},
		"another object than its own": {unverified, did("update", b), healthy, fault("missing: update " + b)},

		"an error of an owner that waits":     {waits, kubetest.Truth{}, healthy, exempt(kubetest.Untried)},
		"an error of an owner that was tried": {waits, kubetest.Truth{}, kubetest.Circumstances{Tried: []string{apps}}, fault("false alarm: build error for " + apps)},
	} {
		t.Run(name, func(t *testing.T) {
			c := &kubetest.Case{Truth: test.truth, Generated: &test.before, Live: []*unstructured.Unstructured{ofShop}}
			if diff := cmp.Diff(test.want, c.Compare(kubetest.Output{JSON: "{" + test.plan + "}"})); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
