package flux_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/preflux/preflux/kube/internal/flux"
)

func TestOnlyKnownVersionsPass(t *testing.T) {
	for _, test := range []struct{ name, version, want string }{
		{flux.KustomizeController, "", ""},
		{flux.KustomizeController, "0.35.1", "too old"},
		{flux.KustomizeController, "1.6.1", "too old"},
		{flux.KustomizeController, "1.7.0", ""},
		{flux.KustomizeController, "1.10.3", ""},
		{flux.KustomizeController, "1.11.0", "too new"},
		{flux.KustomizeController, "2.0.0", "too new"},
		{flux.HelmController, "1.3.0", "too old"},
		{flux.HelmController, "1.4.5", ""},
		{flux.HelmController, "1.7.3", ""},
		{flux.HelmController, "1.8.0", "too new"},
		{flux.Operator, "0.58.0", ""},
	} {
		limit := flux.Controller{Version: test.version}.CheckVersion(test.name)
		if (limit == nil) != (test.want == "") || limit != nil && !strings.Contains(limit.Message, test.want) {
			t.Errorf("%s %s: got %v, want %q", test.name, test.version, limit, test.want)
		}
	}
}

func TestARangeOfFluxGivesItsLatestController(t *testing.T) {
	for versions, want := range map[string]string{
		"2.8.x": "1.5.2", "v2.8.3": "1.5.2", "2.9.x": "1.6.99", "2.9.1": "1.6.99", "2.x": "1.7.99", "*": "1.7.99",
		"~2.7": "1.4.99", ">=2.7.0 <2.10.0": "1.6.99", "2.12.x": "1.9.99", "3.x": "1.8.99", "latest": "1.5.2",
	} {
		if got := (flux.Controller{Version: "1.5.2"}).In(flux.HelmController, versions).Version; got != want {
			t.Errorf("%s: got helm-controller %s, want %s", versions, got, want)
		}
	}
}

func TestUnknownFieldsAreNamed(t *testing.T) {
	for _, test := range []struct{ kind, spec, want string }{
		{"Kustomization", "interval: 1m, postBuild: {substitute: {ANY: a}}, validation: client", ""},
		{"Kustomization", "prune: 3", ""},
		{"Kustomization", "waves: 2, patches: [{patch: a, when: b}, {when: c}]", "spec.patches.when and spec.waves in"},
		{"HelmRelease", "values: {any: {thing: 1}}, chart: {kind: HelmChart, spec: {chart: a, provider: generic}}", ""},
		{"HelmRelease", "postRenderers: [{kustomize: {patchesJson6902: []}}]", ""},
		{"HelmRelease", "upgrade: {remediation: {pause: 1m}}", "spec.upgrade.remediation.pause"},
		{"HelmRelease", "chart: {kind: OCIRepository, spec: {url: 'oci://example.com/a'}}", ""},
		{"HelmRelease", "chart: {kind: Bucket, spec: {bucketName: a}}", "spec.chart.kind"},
		{"GitRepository", "url: a, ref: {branch: main, before: monday}", "spec.ref.before"},
		{"ResourceSet", "inputs: [{any: 1}], resources: [{kind: A}], inputsFrom: [{kind: B, name: b}], steps: [{name: a, resources: []}], wait: true", ""},
		{"ResourceSet", "outputs: []", "spec.outputs"},
		{"ArtifactGenerator", "artifacts: [{name: a, namespace: b, inputsFrom: c}]", "spec.artifacts.inputsFrom in"},
		{"Widget", "anything: 1", ""},
	} {
		err := flux.CheckFields(parse(t, "{kind: "+test.kind+", spec: {"+test.spec+"}}"))
		if (err == nil) != (test.want == "") || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("%s {%s}: got %v, want %q", test.kind, test.spec, err, test.want)
		}
	}
}
