package render_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render"
)

// release returns the job of a chart with one template. More files may follow it, as in a txtar archive.
func release(template string) render.HelmJob {
	return render.HelmJob{
		Chart:      files("-- Chart.yaml --\n{apiVersion: v2, name: shop, version: 1.0.0}\n-- templates/a.yaml --\n" + template),
		ObjectName: "object", ObjectNamespace: "flux-system", Name: "release", Namespace: "web",
		Revision: 1, KubeVersion: "v1.34.3", PostRenderHooks: true,
	}
}

func install(t *testing.T, job render.HelmJob, host render.HelmHost) *render.Output {
	t.Helper()
	out, err := pool.Helm(t.Context(), job, host)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func hook(name, events string, weight int) string {
	return fmt.Sprintf("---\n%s  annotations: {helm.sh/hook: %q, helm.sh/hook-weight: '%d'}\n", configMap(name), events, weight)
}

func TestHelmGivesTheStoredManifest(t *testing.T) {
	job := release(`
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}
  labels: {helm.toolkit.fluxcd.io/name: wrong, chart: "{{ .Chart.Version }}"}
spec:
  facts: {{ .Release.Namespace }} {{ .Release.Revision }} {{ .Release.IsUpgrade }} {{ .Capabilities.KubeVersion.Minor }}
  apis: {{ .Capabilities.APIVersions.Has "a/v1/B" }} {{ .Capabilities.APIVersions.Has "apps/v1" }}
  values: {{ .Values.kept }} {{ .Values.set }} {{ .Values.big }} {{ .Files.Get "note.txt" | trim }}
  containers: [{image: "app:1"}]
---
# Nothing.
-- templates/b.yaml --
{apiVersion: v1, kind: Namespace, metadata: {name: first}}
-- templates/NOTES.txt --
not: [yaml
-- note.txt --
file
-- values.yaml --
{kept: default, set: default}`)
	job.Version, job.Values, job.Revision, job.Upgrade, job.APIVersions = "1.0.0+abc", render.EncodeValues(map[string]any{"set": int64(10_000_000), "big": 1e7}), 7, true, []string{"a/v1/B"}
	job.Spec = parse[helmv2.HelmReleaseSpec](t, `
commonMetadata: {labels: {team: web, helm.toolkit.fluxcd.io/namespace: wrong}}
postRenderers:
- kustomize:
    images: [{name: app, newTag: "2"}]
    patches: [{target: {kind: Pod}, patch: '[{"op": "add", "path": "/metadata/annotations/a", "value": "b"}]'}]`)

	out := install(t, job, render.HelmHost{})
	if got := names(t, out.Objects); got != "first release" || out.MayVary || out.Objects[1].File != "templates/a.yaml" {
		t.Fatalf("objects = %s in %+v", got, out)
	}
	want := parse[map[string]any](t, `
apiVersion: v1
kind: Pod
metadata:
  name: release
  annotations: {a: b}
  labels: {chart: 1.0.0+abc, team: web, helm.toolkit.fluxcd.io/name: object, helm.toolkit.fluxcd.io/namespace: flux-system}
spec: {facts: web 7 true 34, apis: true false, values: default 10000000 1e+07 file, containers: [{image: "app:2"}]}`)
	if diff := cmp.Diff(want, decode(t, out.Objects[1]).Object); diff != "" {
		t.Error(diff)
	}
	if got := field(t, out.Objects[0], "metadata.annotations"); got != nil {
		t.Errorf("annotations = %v, want none", got)
	}
}

func TestHooks(t *testing.T) {
	base := release(configMap("plain") + hook("after", "post-install,post-upgrade", -9) + hook("late", "pre-install", 2) + hook("early", "pre-install", 1) +
		hook("upgrade", "pre-upgrade", 0) + hook("test", "test", 0) + hook("delete", "pre-delete", 0) + hook("unknown", "crd-install", 0))
	for name, c := range map[string]struct {
		edit     func(*render.HelmJob)
		hooks    string
		labelled bool
	}{
		"install":         {func(*render.HelmJob) {}, "early late after", true},
		"upgrade":         {func(j *render.HelmJob) { j.Upgrade = true }, "upgrade after", true},
		"disabled":        {func(j *render.HelmJob) { j.Spec.Install = &helmv2.Install{DisableHooks: true} }, "", false},
		"tested":          {func(j *render.HelmJob) { j.Spec.Test = &helmv2.Test{Enable: true} }, "early late after test", true},
		"old controller":  {func(j *render.HelmJob) { j.PostRenderHooks = false }, "early late after", false},
		"Helm 3 defaults": {func(j *render.HelmJob) { j.Helm3Defaults = true }, "early late after", false},
		"separate":        {func(j *render.HelmJob) { j.Helm3Defaults, j.Spec.PostRenderStrategy = true, "separate" }, "early late after", true},
	} {
		t.Run(name, func(t *testing.T) {
			job := base
			c.edit(&job)
			out := install(t, job, render.HelmHost{})
			if names(t, out.Objects) != "plain" || names(t, out.Hooks) != c.hooks {
				t.Errorf("objects = %q, hooks = %q, want hooks %q", names(t, out.Objects), names(t, out.Hooks), c.hooks)
			}
			for _, o := range out.Hooks {
				if labelled := decode(t, o).GetLabels() != nil; labelled != c.labelled {
					t.Errorf("%s: labelled = %t", o.JSON, labelled)
				}
			}
		})
	}
}

func TestDependenciesAndCRDs(t *testing.T) {
	crd := func(name string) string {
		return "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + name +
			"}, spec: {group: example.com, names: {kind: Thing}, versions: [{name: v1, served: true}]}}\n"
	}
	job := release(configMap(`{{ include "lib.name" . }}-{{ .Capabilities.APIVersions.Has "example.com/v1/Thing" }}`) + `-- Chart.yaml --
apiVersion: v2
name: shop
version: 1.0.0
dependencies:
- {name: lib, version: 1.0.0}
- {name: db, version: 1.0.0, condition: db.enabled}
-- charts/lib/Chart.yaml --
{apiVersion: v2, name: lib, version: 1.0.0, type: library}
-- charts/lib/templates/_name.tpl --
{{ define "lib.name" }}shared{{ end }}
-- charts/lib/templates/ignored.yaml --
` + configMap("ignored") + `-- charts/db/Chart.yaml --
{apiVersion: v2, name: db, version: 1.0.0}
-- charts/db/templates/db.yaml --
` + configMap("db") + "-- charts/db/crds/a.yaml --\n" + crd("things") + "---\n" + configMap("not-a-crd"))

	job.Values = []byte(`{"db": {"enabled": false}}`)
	if out := install(t, job, render.HelmHost{}); names(t, out.Objects) != "shared-false" || len(out.CRDs) != 0 {
		t.Errorf("without db: objects = %s, CRDs = %s", names(t, out.Objects), names(t, out.CRDs))
	}
	job.Values = nil
	out := install(t, job, render.HelmHost{})
	if names(t, out.Objects) != "db shared-true" || names(t, out.CRDs) != "things" || out.CRDs[0].File != "charts/db/crds/a.yaml" ||
		decode(t, out.CRDs[0]).GetLabels()["helm.toolkit.fluxcd.io/name"] != "object" {
		t.Errorf("with db: objects = %s, CRDs = %+v", names(t, out.Objects), out.CRDs)
	}
	job.Upgrade = true
	if out := install(t, job, render.HelmHost{}); names(t, out.Objects) != "db shared-true" {
		t.Errorf("an upgrade creates CRDs by default: objects = %s", names(t, out.Objects))
	}
	job.Spec.Upgrade = &helmv2.Upgrade{CRDs: helmv2.Skip}
	if out := install(t, job, render.HelmHost{}); names(t, out.Objects) != "db shared-false" {
		t.Errorf("with Skip: objects = %s", names(t, out.Objects))
	}
}

func TestStrayFilesAmongCRDs(t *testing.T) {
	for content, words := range map[string]string{
		"{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}": "serves no kind Kustomization",
		"resources: [a.yaml]": "has no kind",
		"{apiVersion: v1, kind: List, items: [{apiVersion: a/v1, kind: B}]}": "serves no kind B",
		"# Nothing.\n---\n" + configMap("ignored") + "---\nnull\n":           "",
	} {
		job := release(configMap("a") + "-- crds/README.md --\nText.\n-- crds/stray.yaml --\n" + content)
		job.APIVersions = []string{"v1", "v1/ConfigMap"}
		if words != "" {
			_, err := pool.Helm(t.Context(), job, render.HelmHost{})
			wantError(t, err, fault.Failed, "crds/stray.yaml", words)
			job.Spec.Install = &helmv2.Install{CRDs: helmv2.Skip}
		}
		install(t, job, render.HelmHost{})
	}
}

func TestTemplatesSeeTheServersOwnMinorVersion(t *testing.T) {
	job := release(configMap(`v{{ .Capabilities.KubeVersion.Minor | replace "+" "plus" }}`))
	job.KubeVersion, job.KubeMinor = "v1.34.3-eks-1", "34+"
	if got := names(t, install(t, job, render.HelmHost{}).Objects); got != "v34plus" {
		t.Errorf("got %s", got)
	}
}

func TestDNSLookups(t *testing.T) {
	job := release(configMap(`a{{ getHostByName "localhost" }}`))
	if got := names(t, install(t, job, render.HelmHost{}).Objects); got != "a" {
		t.Errorf("without the gate: got %s", got)
	}
	job.DNSLookups = true
	_, err := pool.Helm(t.Context(), job, render.HelmHost{})
	wantError(t, err, fault.Unverified, "AllowDNSLookups")
}

func TestHelmFailures(t *testing.T) {
	for name, c := range map[string]struct{ template, spec, place, says string }{
		"required":        {"\n{{ required \"host is needed\" .Values.host }}", "", "templates/a.yaml:2", "host is needed"},
		"syntax":          {"\n\n{{ if }}", "", "templates/a.yaml:3", "parse error"},
		"endless include": {`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`, "", "templates/a.yaml:1", "nested reference"},
		"environment":     {`{{ env "HOME" }}`, "", "templates/a.yaml:1", "not defined"},
		"not YAML":        {"a: b: c", "", "templates/a.yaml:1", "valid manifests"},
		"repeated object": {configMap("a") + "---\n" + configMap("a"), "", "templates/a.yaml:1", "already registered"},
		"bad Chart.yaml":  {"-- Chart.yaml --\nname: a", "", ":0", "cannot be loaded"},
		"kubeVersion":     {"-- Chart.yaml --\nname: a\nversion: 1.0.0\nkubeVersion: '>=1.35'", "", "Chart.yaml:3", "needs Kubernetes >=1.35"},
		"schema":          {"-- values.schema.json --\n{\"required\": [\"host\"]}", "", ":0", "missing property 'host'"},
		"post-renderer":   {configMap("a"), `postRenderers: [{kustomize: {patches: [{patch: "{kind: A, metadata: {name: b}}"}]}}]`, ":0", "postRenderers[0] fails"},
	} {
		t.Run(name, func(t *testing.T) {
			job := release(c.template)
			job.Spec = parse[helmv2.HelmReleaseSpec](t, c.spec)
			_, err := pool.Helm(t.Context(), job, render.HelmHost{})
			if got := wantError(t, err, fault.Failed, c.says); fmt.Sprintf("%s:%d", got.File, got.Line) != c.place {
				t.Errorf("%q is at %s:%d, want %s", got.Message, got.File, got.Line, c.place)
			}
		})
	}
}

func TestChecksOnValuesCanBeLifted(t *testing.T) {
	const schema = "-- values.schema.json --\n{\"required\": [\"host\"]}"
	disabled, standIns := release(configMap("a")+schema), release(configMap("a")+"{{ fail \"too short\" }}\n"+schema)
	disabled.Spec.Install, standIns.StandIns = &helmv2.Install{DisableSchemaValidation: true}, true
	for _, job := range []render.HelmJob{disabled, standIns} {
		if got := names(t, install(t, job, render.HelmHost{}).Objects); got != "a" {
			t.Errorf("objects = %q", got)
		}
	}
}

func TestASchemaFetchesAndReadsNothing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer server.Close()
	for _, keyword := range []string{"$ref", "$schema"} {
		out := install(t, release(fmt.Sprintf("-- values.schema.json --\n{%q: %q}", keyword, server.URL+"/a.json")), render.HelmHost{})
		want := []render.Note{{Kind: render.SchemaSkipped, File: "values.schema.json", Line: 1, Subject: server.URL + "/a.json"}}
		if diff := cmp.Diff(want, out.Notes); diff != "" {
			t.Error(diff)
		}
	}

	accepting := filepath.Join(t.TempDir(), "a.json")
	if err := os.WriteFile(accepting, []byte("true"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := pool.Helm(t.Context(), release(fmt.Sprintf("-- values.schema.json --\n{\"$ref\": %q}", "file://"+accepting)), render.HelmHost{})
	wantError(t, err, fault.Failed, "schema of shop is invalid")
}

func TestLookup(t *testing.T) {
	job := release(configMap(`{{ tpl "{{ (lookup \"v1\" \"Secret\" \"web\" \"db\").port | default \"none\" }}" . }}-a`))
	answer := func(data string, err error) render.HelmHost {
		return render.HelmHost{Lookup: func(_ context.Context, apiVersion, kind, namespace, name string) ([]byte, error) {
			if asked := strings.Join([]string{apiVersion, kind, namespace, name}, " "); asked != "v1 Secret web db" {
				t.Errorf("asked for %s", asked)
			}
			return []byte(data), err
		}}
	}
	if out := install(t, job, answer(`{"port": 10000000}`, nil)); names(t, out.Objects) != "10000000-a" {
		t.Errorf("found: got %s", names(t, out.Objects))
	}
	if out := install(t, job, answer("", nil)); names(t, out.Objects) != "none-a" {
		t.Errorf("absent: got %s", names(t, out.Objects))
	}
	for class, cause := range map[fault.Class]error{fault.Temporary: errors.New("the cause"), fault.Unverified: fault.Unverifiedf("the cause")} {
		_, err := pool.Helm(t.Context(), job, answer("", cause))
		wantError(t, err, class, "the cause")
	}
}

func TestVolatileValuesDifferBetweenRenders(t *testing.T) {
	for expression, varies := range map[string]bool{
		"randAlphaNum 16": true, "uuidv4": true, "randInt 0 2": true, `now | date "2006"`: true, `now | date "15:04"`: true,
		`"set" | default "unused"`: false, `keys (dict "a" 1 "b" 2 "c" 3 "d" 4 "e" 5) | join ""`: false,
	} {
		job := release(configMap("a") + "data: {a: {{ " + expression + " | quote }}}\n{{ if false }}{{ uuidv4 }}{{ end }}")
		first, second := install(t, job, render.HelmHost{}), install(t, job, render.HelmHost{})
		if differ := !cmp.Equal(first, second); differ != varies || first.MayVary != varies {
			t.Errorf("%s: renders differ = %t, MayVary = %t", expression, differ, first.MayVary)
		}
	}
}
