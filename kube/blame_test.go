package kube_test

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/fact"
	"github.com/preflux/preflux/kube/internal/render/sops/sopstest"
)

// wantPlaces checks where the new facts of a kind point, each as "file:line".
func (r result) wantPlaces(kind fact.Kind, want ...string) result {
	r.t.Helper()
	var got []string
	for _, f := range r.Facts {
		if f.Kind == kind && !f.Old {
			got = append(got, fmt.Sprint(f.File, ":", f.Line))
		}
	}
	return r.want("places", got, want)
}

func (r result) lacks(text string) result {
	r.t.Helper()
	if strings.Contains(r.Text, text) {
		r.t.Errorf("the output has %q:\n%s", text, r.Text)
	}
	return r
}

func TestAnErrorPointsAtTheLineThatTheChangeEdits(t *testing.T) {
	service := func(name, port string) string {
		return object("v1", "Service", "web/"+name, "spec:\n  sessionAffinity: None\n  ports:\n  - name: http\n    port: "+port)
	}
	affinity := func(name, value string) string {
		return object("v1", "Service", "web/"+name, "spec:\n  sessionAffinity: "+value)
	}
	const overlay = "resources: [../base]\npatches:\n- path: tuning.yaml\n"
	f := newFleet(t, files{
		"cluster/apps.yaml": kustomization("apps", "apps", ""), "base/kustomization.yaml": "resources: [all.yaml]",
		"base/all.yaml":           stream(service("a", "80"), service("b", "80")),
		"apps/kustomization.yaml": overlay, "apps/tuning.yaml": stream(affinity("a", "None"), affinity("b", "None")),
	})
	f.plan(files{"base/all.yaml": stream(service("a", "81"), service("b", "70000"))}).wantPlaces(fact.Refused, "base/all.yaml:21")
	f.plan(files{"apps/tuning.yaml": stream(affinity("a", "Sticky"), affinity("b", "Sticky"))}).
		wantPlaces(fact.Refused, "apps/tuning.yaml:7", "apps/tuning.yaml:15")
	f.plan(files{"apps/kustomization.yaml": overlay + "- target: {name: b}\n  patch: |\n    - op: replace\n      path: /spec/ports/0/port\n      value: 70000\n"}).
		wantPlaces(fact.Refused, "apps/kustomization.yaml:8")
	inSpec := `patches: [{target: {name: b}, patch: '[{"op": "replace", "path": "/spec/ports/0/port", "value": 70000}]'}]`
	f.plan(files{"cluster/apps.yaml": kustomization("apps", "apps", inSpec)}).wantPlaces(fact.Refused, "cluster/apps.yaml:6")
}

func TestOnlyAnObjectThatIsAcceptedAnewIsToBeForced(t *testing.T) {
	const force = "force: enabled"
	deployment := func(app, replicas string) string {
		return object("apps/v1", "Deployment", "web/shop", "spec: {replicas: "+replicas+", selector: {matchLabels: {app: "+app+"}}, "+
			"template: {metadata: {labels: {app: "+app+"}}, spec: {containers: [{name: a, image: 'shop:1'}]}}}")
	}
	f := newFleet(t, oneApp("").with(files{"apps/d.yaml": deployment("a", "1")}))
	f.plan(files{"apps/d.yaml": deployment("b", "1")}).shows(force, "- spec.selector.matchLabels.app: a", "+ spec.selector.matchLabels.app: b")
	f.plan(files{"apps/d.yaml": deployment("b", "-1")}).wantFacts(fact.Refused).lacks(force)
	f.plan(files{"apps/s.yaml": object("v1", "Service", "web/s", "spec: {type: immutable, ports: [{port: 80}]}")}).wantFacts(fact.Refused).lacks(force)
}

func TestAClaimThatForceDeletesIsNotKeptByAnAnnotation(t *testing.T) {
	f := newFleet(t, oneApp("force: true").with(files{"apps/c.yaml": claim("web/data")}))
	f.plan(files{"apps/c.yaml": strings.Replace(claim("web/data"), "Once", "Many", 1)}).shows("data-loss", "Undo the change").lacks("prune: disabled")
}

func TestEditsShowNoSecret(t *testing.T) {
	service := func(host, port string) string {
		return object("v1", "Service", "web/s", "  annotations: {host: '"+host+"'}\nspec: {ports: [{port: "+port+"}]}")
	}
	generated := func(url string) string {
		return "resources: [s.yaml]\nconfigMapGenerator: [{name: conf, namespace: web, literals: ['url=" + url + "', 'same=${TOKEN}']}]"
	}
	f := newFleet(t, oneApp(fromVars).with(files{"apps/s.yaml": service("a-${TOKEN}", "80"), "apps/kustomization.yaml": generated("a/${TOKEN}")}),
		secret("flux-system/vars", "TOKEN: "+oldSecret+", OTHER: "+newSecret))
	f.plan(files{"apps/s.yaml": service("b-${OTHER}", "70000")}).shows("+ spec.ports[0].port: 70000", "annotations.host").hides(oldSecret, newSecret)
	f.plan(files{"apps/kustomization.yaml": generated("b/${OTHER}")}).shows("compared with the base branch", "- data.url").lacks("same").hides(oldSecret, newSecret)
}

func TestABadExpressionIsQuotedFromGit(t *testing.T) {
	f := newFleet(t, oneApp("postBuild: {substitute: {ZONE: a}}"))
	data := func(value string) string { return "data:\n  one: ${ZONE:=${ZONE}} $${ kept }\n  two: " + value }
	f.plan(files{"apps/a.yaml": object("v1", "ConfigMap", "web/a", data("${ ZONE }"))}).
		wantPlaces(fact.BuildFailed, "apps/a.yaml:8").shows("${ ZONE } is not", "without spaces, as ${ZONE}").lacks("$${")
	f.plan(files{"apps/a.yaml": object("v1", "ConfigMap", "web/a", data("${items[0]}"))}).shows("${items[0]} is not", "$${")
	f.plan(files{
		"apps/kustomization.yaml": "resources: [a.yaml]\npatches: [{path: patch.yaml}]", "apps/patch.yaml": configMap("web/a", "zone: '${ ZONE }'"),
	}).wantPlaces(fact.BuildFailed, "apps/patch.yaml:6")
	f.plan(files{"apps/s.yaml": secret("web/s", "password: '${ "+newSecret+" }'")}).wantPlaces(fact.BuildFailed, "apps/s.yaml:6").hides(newSecret)
}

func TestAPathThatTheSourceLeavesOutIsNotCalledLost(t *testing.T) {
	f := newFleet(t, oneApp("").with(files{".sourceignore": "hidden*"}))
	const advice = "the source leaves it out"
	f.plan(files{"cluster/b.yaml": kustomization("b", "hidden", ""), "hidden/b.yaml": configMap("web/b", "")}).shows(advice).lacks("Restore")
	f.plan(files{"apps/kustomization.yaml": "resources: [a.yaml, hidden.yaml]", "apps/hidden.yaml": configMap("web/b", "")}).shows(advice)
	f.plan(files{"cluster/b.yaml": kustomization("b", "hidden", "")}).shows("Restore the folder").lacks(advice)
}

func TestOnlyTheFileThatDoesNotDecryptIsBlamed(t *testing.T) {
	key, other := sopstest.Age(t), sopstest.Age(t)
	sound := func(name string) string { return encrypted(t, key, secret("web/"+name, "password: "+oldSecret)) }
	foreign := encrypted(t, other, secret("web/m", "password: "+newSecret))
	for name, test := range map[string]struct {
		change files
		place  string
	}{
		"another key": {files{"apps/m.yaml": foreign}, "apps/m.yaml:1"},
		"a damaged value": {files{
			"apps/m.yaml": regexp.MustCompile(`password: ENC\[AES256_GCM,data:....`).ReplaceAllString(sound("m"), "password: ENC[AES256_GCM,data:AAAA"),
		}, "apps/m.yaml:1"},
		"a patch": {files{
			"apps/kustomization.yaml": "resources: [b.yaml, m.yaml, z.yaml]\npatches: [{path: patch.yaml}]",
			"apps/m.yaml":             secret("web/m", ""), "apps/patch.yaml": foreign,
		}, "apps/patch.yaml:1"},
		"a plain value": {files{"apps/m.yaml": regexp.MustCompile(`password: .*`).ReplaceAllString(sound("m"), "password: "+newSecret)}, "apps/m.yaml:1"},
		"a generator's input": {files{
			"apps/kustomization.yaml": "resources: [b.yaml, z.yaml]\ngeneratorOptions: {disableNameSuffixHash: true}\n" +
				"secretGenerator: [{name: m, namespace: web, envs: [m.env]}]",
			"apps/m.env": string(other.Encrypt(t, "m.env", "password="+newSecret+"\n", "")),
		}, "apps/m.env:1"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, oneApp(decrypts+fromVars), keySecret(key), secret("flux-system/vars", "TOKEN: "+oldSecret))
			f.plan(test.change.with(files{"apps/b.yaml": sound("b"), "apps/z.yaml": sound("z")})).
				wantPlaces(fact.BuildFailed, test.place).wantSecrets("web/b 1", "web/m 2", "web/z 1").hides(oldSecret, newSecret)
		})
	}
}

func TestAKeyUnderAnotherNameIsNotMendedInTheFile(t *testing.T) {
	key := sopstest.Age(t)
	misnamed := object("v1", "Secret", "flux-system/keys", "data: {keys.txt: "+base64.StdEncoding.EncodeToString(key.Private)+"}")
	f := newFleet(t, oneApp(decrypts), misnamed)
	f.plan(files{"apps/s.yaml": encrypted(t, key, secret("web/s", "password: "+newSecret))}).shows(".agekey").lacks("updatekeys").hides(newSecret, "keys.txt")
	f.plan(files{"apps/s.yaml": encrypted(t, sopstest.Age(t), secret("web/s", "password: "+newSecret))}).shows("updatekeys")
}

func TestAValueThatTheWholeFleetGetsIsNotUnused(t *testing.T) {
	chart := func(name, values string) files {
		return files{
			"charts/" + name + "/Chart.yaml": "{apiVersion: v2, name: " + name + ", version: 1.0.0}", "charts/" + name + "/values.yaml": values,
			"charts/" + name + "/templates/a.yaml": configMap("web/"+name, ""),
		}
	}
	overlay := func(values string) string {
		return "resources: [big.yaml, small.yaml]\npatches:\n- target: {kind: HelmRelease}\n  patch: |\n" +
			"    {apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: all}, spec: {values: {" + values + "}}}\n"
	}
	f := newFleet(t, oneApp("").with(chart("big", "priority: low")).with(chart("small", "size: 1")))
	releases := func(values string) files {
		return files{"apps/big.yaml": chartRelease("big", ""), "apps/small.yaml": chartRelease("small", ""), "apps/kustomization.yaml": overlay(values)}
	}
	f.plan(releases("priority: high")).wantPlaces(fact.ValueUnused)
	f.plan(releases("priorty: high")).wantPlaces(fact.ValueUnused, "apps/kustomization.yaml:5", "apps/kustomization.yaml:5")
	f.plan(releases("").with(files{"apps/small.yaml": chartRelease("small", "values: {priority: high}"), "apps/big.yaml": chartRelease("big", "values: {priority: high}")})).
		wantPlaces(fact.ValueUnused, "apps/small.yaml:6")
}

// chartRelease writes a release of the chart in the repository's folder charts/name.
func chartRelease(name, spec string) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web/"+name, fmt.Sprintf(
		"spec: {interval: 1h, install: {disableWait: true}, upgrade: {disableWait: true}, "+
			"chart: {spec: {chart: ./charts/%s, sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}}}, %s}", name, spec))
}
