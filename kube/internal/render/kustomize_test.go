package render_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render"
)

func TestFailuresNameTheCauseAndThePlace(t *testing.T) {
	const top = "-- apps/kustomization.yaml --\nnamespace: web\nresources:\n- ../lib\n"
	const lib = top + "-- lib/kustomization.yaml --\n"
	a := "-- lib/a.yaml --\n" + configMap("a")
	for name, c := range map[string]struct{ spec, files, place, says string }{
		"missing path":         {"path: aps/web", "-- apps/web/a.yaml --", ":0", "Did you mean apps/web?"},
		"path is a file":       {"path: apps", "-- apps --", ":0", "is a file"},
		"missing resource":     {"", lib + "resources:\n- a.yaml\n- deploymnet.yaml\n" + a + "-- lib/deployment.yaml --", "lib/kustomization.yaml:3", "Did you mean lib/deployment.yaml?"},
		"missing input":        {"", lib + "configMapGenerator:\n- name: a\n  files:\n  - k=gone.txt", "lib/kustomization.yaml:4", "lib/gone.txt does not exist"},
		"missing component":    {"{path: apps, components: [../gone]}", "-- apps/a.yaml --\n" + configMap("a"), ":0", "gone does not exist"},
		"remote component":     {"{path: apps, components: ['https://example.com/a/b']}", "-- apps/a.yaml --", ":0", "not a local"},
		"misspelt nested key":  {"", lib + "namespace: a\nresorces: [a.yaml]\n" + a, "lib/kustomization.yaml:2", `Did you mean "resources"?`},
		"misspelt inner key":   {"", lib + "images:\n- name: a\n  newTga: b\n", "lib/kustomization.yaml:3", `Did you mean "newTag"?`},
		"wrong type":           {"", lib + "namespace: a\nresources: a.yaml\n", "lib/kustomization.yaml:2", "resources cannot be a string"},
		"broken top":           {"", "-- apps/kustomization.yaml --\nresources:\n- a\nb: c: d\n", "apps/kustomization.yaml:3", "not valid YAML"},
		"misnamed nested file": {"", top + "-- lib/kustomisation.yaml --\nresources: [a.yaml]\n" + a, "lib/kustomisation.yaml:1", "Rename it to kustomization.yaml"},
		"misnamed top file":    {"", "-- apps/Kustomization.yaml --\nresources: [a.yaml]\n", "apps/Kustomization.yaml:1", "Rename it to kustomization.yaml"},
		"no kustomization":     {"", top + a, "apps/kustomization.yaml:3", "lib has no kustomization file"},
		"two kustomizations":   {"", lib + "namespace: a\n-- lib/kustomization.yml --\nnamespace: b", "lib/kustomization.yaml:1", "multiple kustomization files"},
		"broken YAML":          {"", "-- apps/a.yaml --\n" + configMap("a") + "---\n" + configMap("b") + "data: x: y\n", "apps/a.yaml:10", "not valid YAML"},
		"repeated key":         {"", "-- apps/a.yaml --\n" + configMap("a") + "data: {}\ndata: {}\n", "apps/a.yaml:6", "already defined"},
		"not an object":        {"", "-- apps/values.yaml --\n" + configMap("a") + "---\nreplicas: 1\n", "apps/values.yaml:6", "not a Kubernetes object"},
		"no apiVersion":        {"", "-- apps/a.yaml --\nkind: Thing\nmetadata: {name: a}\n", "apps/a.yaml:1", "no apiVersion"},
		"repeated object":      {"", lib + "resources:\n- a.yaml\n- b.yaml\n" + a + "-- lib/b.yaml --\n" + configMap("a"), "lib/kustomization.yaml:3", "already registered"},
		"outside the source":   {"", lib + "resources:\n- ../../etc/hosts\n", "lib/kustomization.yaml:2", "outside the source"},
		"absolute path":        {"", lib + "configMapGenerator:\n- {name: a, files: [/etc/hosts]}\n", "lib/kustomization.yaml:2", "outside the source"},
		"plugin reads outside": {"", lib + "generators: [g.yaml]\n-- lib/g.yaml --\n{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: a}, files: [/etc/hosts]}", "lib/kustomization.yaml:1", "outside the source"},
		"external plugin":      {"", lib + "generators: [g.yaml]\n-- lib/g.yaml --\n{apiVersion: example.com/v1, kind: Program, metadata: {name: a}}", "lib/kustomization.yaml:1", "external plugins disabled"},
		"helmCharts":           {"", lib + "namespace: a\nhelmCharts: [{name: a}]\n", "lib/kustomization.yaml:2", "Use a HelmRelease"},
		"includes itself":      {"", lib + "resources:\n- ../apps\n", "lib/kustomization.yaml:2", "includes itself"},
		"patch without target": {
			"", "-- apps/kustomization.yaml --\ncomponents: [../c]\n-- c/kustomization.yaml --\nkind: Component\npatches:\n- path: p.yaml\n-- c/p.yaml --\n" + configMap("b"),
			"c/kustomization.yaml:2", "kustomize fails in c: no resource matches",
		},
	} {
		t.Run(name, func(t *testing.T) {
			spec := kustomizev1.KustomizationSpec{Path: "apps"}
			if c.spec != "" {
				spec = parse[kustomizev1.KustomizationSpec](t, c.spec)
			}
			_, err := pool.Kustomize(t.Context(), render.KustomizeJob{Spec: spec, Lint: true}, render.KustomizeHost{Files: files(c.files)})
			got := wantError(t, err, fault.Failed, c.says)
			if place := fmt.Sprintf("%s:%d", got.File, got.Line); place != c.place || strings.Contains(got.Message, "preflux.tree") {
				t.Errorf("%q is at %s, want %s", got.Message, place, c.place)
			}
		})
	}
}

func TestOldControllersReplaceImages(t *testing.T) {
	host := render.KustomizeHost{Files: files(`
-- kustomization.yaml --
resources: [a.yaml]
images: [{name: app, newTag: "2"}]
-- a.yaml --
{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: "app:1"}]}}`)}
	spec := parse[kustomizev1.KustomizationSpec](t, "images: [{name: app, newName: fork}]")
	for replace, want := range map[bool]string{false: "fork:2", true: "fork:1"} {
		if got := build(t, render.KustomizeJob{Spec: spec, ReplaceImages: replace}, host).Objects[0].JSON; !strings.Contains(string(got), want) {
			t.Errorf("with ReplaceImages %t: %s lacks %s", replace, got, want)
		}
	}
}

func TestOldControllersCrashOnANegativeLength(t *testing.T) {
	for _, test := range []struct {
		expression, want string
		crashes          bool
	}{
		{"${TAG:1:-1}", "xbc", true},
		{"${TAG: -3:-1}", "xabcd", false}, // The offset is no number, so all of the value is kept.
		{"${OTHER:=${TAG:0:-1}}", "xabc", true},
		{"${UNSET:0:-1}", "x", true},
		{"${UNSET:1:-1}", "x", false},
		{"${TAG:1:2}", "xbc", false},
		{"${UNSET:-1}", "x1", false},
		{"$${TAG:1:-1}", "x${TAG:1:-1}", false},
	} {
		host := render.KustomizeHost{Files: files("-- a.yaml --\n" + configMap("a") + "data: {key: 'x" + test.expression + "'}\n")}
		for _, old := range []bool{false, true} {
			o := build(t, render.KustomizeJob{Vars: map[string]string{"TAG": "abcd"}, NoNegativeLengths: old}, host).Objects[0]
			if old && test.crashes {
				wantError(t, o.Err, fault.Failed, "negative length")
			} else if got := field(t, o, "data.key"); o.Err != nil || got != test.want {
				t.Errorf("%s with NoNegativeLengths %t gives %q and %v, want %q", test.expression, old, got, o.Err, test.want)
			}
		}
	}
}

func TestSubstitution(t *testing.T) {
	host := render.KustomizeHost{Files: files("-- a.yaml --\n" + configMap("plain") + "---\n" + configMap("a") +
		"data:\n  set: x-${SET}\n  default: ${D:=d}\n  unset: x${ONE}${TWO}${ONE}\n")}
	vars := map[string]string{"SET": "1"}

	t.Run("nil variables leave the text", func(t *testing.T) {
		if o := build(t, render.KustomizeJob{}, host).Objects[1]; field(t, o, "data.default") != "${D:=d}" || o.Template != nil {
			t.Errorf("got %+v", o)
		}
	})
	t.Run("no variables still give defaults", func(t *testing.T) {
		if o := build(t, render.KustomizeJob{Vars: map[string]string{}}, host).Objects[1]; field(t, o, "data.default") != "d" {
			t.Errorf("got %s", o.JSON)
		}
	})
	t.Run("lenient mode names what it blanks", func(t *testing.T) {
		objects := build(t, render.KustomizeJob{Vars: vars}, host).Objects
		if o := objects[1]; !slices.Equal(o.Undefined, []string{"ONE", "TWO"}) || field(t, o, "data.unset") != "x" ||
			!strings.Contains(string(o.Template), "x-${SET}") || objects[0].Template != nil {
			t.Errorf("got %s from %s, blanking %q", o.JSON, o.Template, o.Undefined)
		}
	})
	t.Run("strict mode fails that object alone", func(t *testing.T) {
		objects := build(t, render.KustomizeJob{Vars: vars, Strict: true, Lint: true}, host).Objects
		err := wantError(t, objects[1].Err, fault.Failed, "${ONE}, ${TWO}")
		if err.File != "a.yaml" || err.Line != 13 || objects[0].Err != nil || field(t, objects[1], "data.set") != "x-${SET}" {
			t.Errorf("got %+v and %s", err, objects[1].JSON)
		}
	})
	t.Run("a value that breaks the YAML is not quoted", func(t *testing.T) {
		o := build(t, render.KustomizeJob{Vars: map[string]string{"D": "*hunter2"}}, host).Objects[1]
		if err := wantError(t, o.Err, fault.Failed, "not valid YAML"); strings.Contains(err.Message, "hunter2") {
			t.Errorf("%q quotes the value", err.Message)
		}
	})
	t.Run("an invalid name fails the build", func(t *testing.T) {
		_, err := pool.Kustomize(t.Context(), render.KustomizeJob{Vars: map[string]string{"tls.crt": ""}}, host)
		wantError(t, err, fault.Failed, "variable name")
	})
	t.Run("names may collide only for stand-ins", func(t *testing.T) {
		host := render.KustomizeHost{Files: files("-- a.yaml --\n" + configMap("a") + "---\n" + configMap("${N}"))}
		for _, standIns := range []bool{false, true} {
			o := build(t, render.KustomizeJob{Vars: map[string]string{"N": "a"}, StandIns: standIns}, host).Objects[1]
			if (o.Err == nil) != standIns {
				t.Errorf("with StandIns %t: error = %v", standIns, o.Err)
			}
		}
	})
}

func TestObjectsAreTracedToTheirFiles(t *testing.T) {
	out := build(t, render.KustomizeJob{Spec: kustomizev1.KustomizationSpec{Path: "apps", NamePrefix: "p-"}, Lint: true}, render.KustomizeHost{Files: files(`
-- apps/kustomization.yaml --
resources: [../lib]
secretGenerator:
- {name: db, behavior: merge, envs: [more.env]}
-- apps/more.env --
B=2
-- lib/kustomization.yaml --
resources: [sub/a.yaml]
secretGenerator:
- {name: db, envs: [db.env]}
- {name: db-admin, files: [key=admin.txt]}
-- lib/db.env --
A=1
-- lib/admin.txt --
-- lib/sub/a.yaml --
` + configMap("a"))})
	var got [][]string
	for _, o := range out.Objects {
		got = append(got, append([]string{o.File}, o.Inputs...))
	}
	want := [][]string{{"lib/sub/a.yaml"}, {"lib/kustomization.yaml", "lib/db.env", "apps/more.env"}, {"lib/kustomization.yaml", "lib/admin.txt"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestNamesakesAndRenamedObjectsAreTraced(t *testing.T) {
	out := build(t, render.KustomizeJob{Lint: true}, render.KustomizeHost{Files: files(`
-- kustomization.yaml --
resources: [old.yaml, eu, us]
patches: [{target: {name: old}, patch: '[{"op": "replace", "path": "/metadata/name", "value": "new"}]'}]
-- eu/kustomization.yaml --
{namespace: eu, resources: [a.yaml, ../shared.yaml]}
-- us/kustomization.yaml --
{namespace: us, resources: [a.yaml, ../shared.yaml]}
-- old.yaml --
` + configMap("old") + "-- shared.yaml --\n" + configMap("a-shared") + "-- eu/a.yaml --\n" + configMap("a") + "-- us/a.yaml --\n" + configMap("a"))})
	var got []string
	for _, o := range out.Objects {
		got = append(got, o.File)
	}
	if want := []string{"old.yaml", "eu/a.yaml", "shared.yaml", "us/a.yaml", "shared.yaml"}; !slices.Equal(got, want) {
		t.Errorf("files = %q, want %q", got, want)
	}
}

// BenchmarkKustomize builds 20 objects from a base, a component and a patch on a warm worker.
func BenchmarkKustomize(b *testing.B) {
	archive := `
-- app/kustomization.yaml --
namespace: web
resources: [../base]
components: [../common]
patches:
- patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: app-0}, spec: {replicas: 2}}'
-- common/kustomization.yaml --
kind: Component
labels: [{pairs: {team: web}}]
`
	list := "-- base/kustomization.yaml --\nresources:\n"
	for i := range 10 {
		list += fmt.Sprintf("- %d.yaml\n", i)
		archive += fmt.Sprintf("-- base/%d.yaml --\n%sdata: {cluster: '${CLUSTER}'}\n", i, configMap(fmt.Sprint("app-", i))) + fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app-%d}
spec:
  selector: {matchLabels: {app: app-%[1]d}}
  template:
    metadata: {labels: {app: app-%[1]d}}
    spec:
      containers: [{name: app, image: "app:1", envFrom: [{configMapRef: {name: app-%[1]d}}]}]
`, i)
	}
	host := render.KustomizeHost{Files: files(archive + list)}
	for _, lint := range []bool{false, true} {
		b.Run(fmt.Sprint("lint=", lint), func(b *testing.B) {
			job := render.KustomizeJob{Spec: kustomizev1.KustomizationSpec{Path: "app"}, Vars: map[string]string{"CLUSTER": "a"}, Lint: lint}
			build(b, job, host)
			for b.Loop() {
				build(b, job, host)
			}
		})
	}
}
