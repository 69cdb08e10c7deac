package helm_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/render/helm"
	"github.com/preflux/preflux/kube/internal/render/job"
)

func TestOnlyValuesThatNothingDeclaresOrReadsAreUnused(t *testing.T) {
	chart := map[string][]byte{}
	for name, text := range map[string]string{
		"Chart.yaml":              "{apiVersion: v2, name: shop, version: 1.0.0, dependencies: [{name: db, version: 1.0.0, alias: store, condition: useStore, tags: [data]}]}",
		"values.yaml":             "{replicaCount: 1, labels: {}, useStore: false, config: {a: b}, probe: {enabled: false, path: /}, ingress: {enabled: false}}",
		"values.schema.json":      `{"properties": {"inSchema": {"type": "string"}, "users": {"properties": {"root": {}}, "additionalProperties": {"type": "string"}}}}`,
		"charts/db/Chart.yaml":    "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/values.yaml":   "{port: 5432}",
		"charts/lib/Chart.yaml":   "{apiVersion: v2, name: lib, version: 1.0.0, type: library}",
		"charts/lib/templates/_a": `{{ define "lib.unused" }}{{ .Values.fromLibrary }}{{ end }}`,
		"templates/NOTES.txt":     "{{ if .Values.retired }}retired is no longer read{{ end }}",
		"templates/all.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data:
  config: {{ tpl (toYaml .Values.config) . | quote }}
  password: {{ randAlphaNum 16 }}{{ now | date "150405.000000" }}
  {{- if get .Values (print "com" "puted") }}
  computed: yes
  {{- end }}
  {{- if .Values.probe.enabled }}
  {{- with .Values.probe }}
  probe: {{ toYaml . | quote }}
  {{- end }}
  {{- end }}
  {{- with .Values.ingress }}{{ if .enabled }}
  class: {{ .className }}
  {{- end }}{{ end }}
`,
	} {
		chart[name] = []byte(text)
	}
	for name, test := range map[string]struct {
		values string
		want   []string
	}{
		"declared":                  {values: "{replicaCount: 2, labels: {any: a}, inSchema: a, users: {any: a}, tags: {data: true}}"},
		"global":                    {values: "{global: {any: a}, store: {global: {any: a}}}"},
		"written out":               {values: "{config: {any: a}}"},
		"read where switched off":   {values: "{probe: {timeout: 1}, ingress: {className: a}, store: {port: 1}, fromLibrary: a}"},
		"read by another value":     {values: "{config: {a: '{{ .Values.own }}'}, own: a}"},
		"read under a made-up name": {values: "{computed: false}"},
		"anchors and removals":      {values: "{x-common: {a: b}, gone: null}"},
		"misspelt":                  {values: "{ingress: {enabeld: true}, store: {prot: 1}}", want: []string{"ingress.enabeld ingress.enabled", "store.prot store.port"}},
		"misplaced":                 {values: "{path: /a, ingress: {replicaCount: 2}}", want: []string{"ingress.replicaCount replicaCount", "path probe.path"}},
		"named as in other charts":  {values: "{replicas: 2}", want: []string{"replicas replicaCount"}},
		"beside one that is read":   {values: "{computed: true, retired: {a: b}}", want: []string{"retired "}},
	} {
		t.Run(name, func(t *testing.T) {
			var values map[string]any
			if err := yaml.Unmarshal([]byte(test.values), &values); err != nil {
				t.Fatal(err)
			}
			render := func(probe []job.UnknownValue) []job.UnknownValue {
				out, err := helm.Render(job.Helm{Name: "shop", Namespace: "web", Values: job.EncodeValues(values), Probe: probe}, job.Limits{}.OrDefault(), helm.Host{Chart: chart})
				if err != nil {
					t.Fatal(err)
				}
				return out.UnknownValues
			}
			var got []string
			for _, value := range render(render(nil)) {
				got = append(got, strings.Join(value.Path, ".")+" "+strings.Join(value.Meant, "."))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("unused values (-want +got):\n%s", diff)
			}
		})
	}
}
