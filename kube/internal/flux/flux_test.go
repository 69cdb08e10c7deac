package flux_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/flux"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func TestReadController(t *testing.T) {
	for _, test := range []struct {
		image, args, account string
		strict               bool
	}{
		{"kc:v1.8.5", "", "", false},
		{"localhost:5000/kc:v1.9.0-rc.1@sha256:00", "--watch-all-namespaces, --default-service-account, tenant", "tenant", true},
		{"kc@sha256:00", "--default-service-account=tenant", "tenant", true},
		{"kc:v1.8.5", "'--feature-gates=A=false,StrictPostBuildSubstitutions=true'", "", true},
		{"kc:v1.9.4", "--feature-gates=StrictPostBuildSubstitutions=false, --feature-gates=A=true", "", false},
	} {
		c := flux.ReadController(parse(t, "{kind: Deployment, spec: {template: {spec: {containers: [{name: manager, image: '"+test.image+"', args: ["+test.args+"]}]}}}}"))
		if c.StrictSubstitution() != test.strict || c.DefaultAccount != test.account {
			t.Errorf("%s %s: got %+v", test.image, test.args, c)
		}
	}
}

func TestOlderPatchFieldsAreKept(t *testing.T) {
	k, err := flux.ReadKustomization(parse(t, `{apiVersion: kustomize.toolkit.fluxcd.io/v1beta2, kind: Kustomization, spec: {
		patchesJson6902: [{target: {kind: A}, patch: [{op: remove, path: /a}]}], patches: [{patch: b}], patchesStrategicMerge: [{kind: C}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, patch := range k.Spec.Patches {
		got = append(got, patch.Patch)
	}
	if diff := cmp.Diff([]string{`{"kind":"C"}`, "b", `[{"op":"remove","path":"/a"}]`}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestVariables(t *testing.T) {
	k, err := flux.ReadKustomization(parse(t, `{kind: Kustomization, metadata: {namespace: n1}, spec: {postBuild: {substitute: {A: inline},
		substituteFrom: [{kind: ConfigMap, name: first}, {kind: Secret, name: gone, optional: true}, {kind: Secret, name: last}]}}}`))
	if err != nil {
		t.Fatal(err)
	}
	last := flux.NewID(flux.SecretKind, "n1", "last")
	inputs := flux.Inputs{flux.NewID(flux.ConfigMapKind, "n1", "first"): {"A": "1", "B": "1", "C": "1"}, last: {"B": "2\n"}}
	vars, err := inputs.Variables(k)
	if diff := cmp.Diff(map[string]string{"A": "inline", "B": "2", "C": "1"}, vars); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	inputs[last]["tls.key"] = ""
	if _, err := inputs.Variables(k); err == nil || strings.Contains(err.Error(), "tls.key") {
		t.Errorf("a Secret's invalid key gives %v, want an error without it", err)
	}
}

func TestALongReleaseNameIsShortened(t *testing.T) {
	hr, err := flux.ReadHelmRelease(parse(t, "{kind: HelmRelease, metadata: {name: "+strings.Repeat("a", 50)+"}, spec: {targetNamespace: web}}"))
	if err != nil {
		t.Fatal(err)
	}
	if name := flux.ReleaseKeyOf(hr).Name; len(name) != 53 || !strings.HasPrefix(name, "web-"+strings.Repeat("a", 36)+"-") {
		t.Errorf("the release is named %q", name)
	}
}
