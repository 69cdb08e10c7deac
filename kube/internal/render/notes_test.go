package render_test

import (
	"strings"
	"testing"

	fluxapi "github.com/fluxcd/pkg/apis/kustomize"
	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/kube/internal/render"
)

func notesOf(t *testing.T, job render.KustomizeJob, archive string) []render.Note {
	t.Helper()
	job.Lint = true
	return build(t, job, render.KustomizeHost{Files: files(archive)}).Notes
}

func TestDroppedKeysAreNoted(t *testing.T) {
	got := notesOf(t, render.KustomizeJob{}, `
-- kustomization.yaml --
nameprefix: a-
resorces: [a.yaml]
x-shared: &shared {name: a}
images:
- <<: *shared
  newTga: b
patches:
- {patch: "[]", target: {kind: A, group: b, name: c, labelSelector: d}, options: {allowNameChange: true}}
colour: red`)
	want := []render.Note{
		{Kind: render.UnknownKey, File: "kustomization.yaml", Line: 2, Subject: "resorces", Meant: "resources"},
		{Kind: render.UnknownKey, File: "kustomization.yaml", Line: 6, Subject: "newTga", Meant: "newTag"},
		{Kind: render.UnknownKey, File: "kustomization.yaml", Line: 9, Subject: "colour"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestMisnamedFilesAreNoted(t *testing.T) {
	got := notesOf(t, render.KustomizeJob{}, `
-- a/kustomization.yam --
resources: [a.yaml]
-- b/kustomizations.yaml --
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: b}}`)
	want := []render.Note{{Kind: render.MisnamedFile, File: "a/kustomization.yam", Line: 1, Subject: "kustomization.yam", Meant: "kustomization.yaml"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

const rollout = `
-- lib/kustomization.yaml --
resources: [shop.yaml]
-- lib/shop.yaml --
apiVersion: example.com/v1
kind: Rollout
metadata: {name: shop}
spec:
  template:
    spec:
      containers:
      - {name: shop, image: "shop:1", env: [{name: MODE, value: a}], livenessProbe: {exec: {command: [a]}}}
`

func patchOf(containers string) string {
	return "apiVersion: example.com/v1\nkind: Rollout\nmetadata: {name: shop}\nspec:\n  template:\n    spec:\n      containers: " + containers + "\n"
}

func TestPatchesThatDropFieldsAreNoted(t *testing.T) {
	const list = "spec.template.spec.containers"
	addsEnv := patchOf("[{name: shop, env: [{name: EXTRA, value: b}]}]")
	patchFile := "-- p.yaml --\n" + addsEnv
	for name, c := range map[string]struct {
		files, specPatch, file string
		line                   int
	}{
		"patches":               {files: "resources: [lib]\npatches: [{path: p.yaml, target: {kind: Rollout}}]\n" + patchFile, file: "p.yaml", line: 7},
		"patchesStrategicMerge": {files: "resources: [lib]\npatchesStrategicMerge: [p.yaml]\n" + patchFile, file: "p.yaml", line: 7},
		"spec":                  {files: "resources: [lib]\n", specPatch: addsEnv},
		"inline in a component": {
			files: "resources: [lib]\ncomponents: [c]\n-- c/kustomization.yaml --\nkind: Component\npatches:\n- patch: |\n    " + strings.ReplaceAll(addsEnv, "\n", "\n    "),
			file:  "c/kustomization.yaml", line: 10,
		},
	} {
		t.Run(name, func(t *testing.T) {
			job := render.KustomizeJob{Vars: map[string]string{"P": "new"}}
			job.Spec.NamePrefix = "${P}-"
			if c.specPatch != "" {
				job.Spec.Patches = []fluxapi.Patch{{Patch: c.specPatch}}
			}
			want := []render.Note{{
				Kind: render.PatchDrops, File: c.file, Line: c.line, Subject: list,
				Object: render.ObjectID{APIVersion: "example.com/v1", Kind: "Rollout", Name: "new-shop"},
				Items:  []string{list + "[0].env[0]", list + "[0].image", list + "[0].livenessProbe"},
			}}
			if diff := cmp.Diff(want, notesOf(t, job, rollout+"-- kustomization.yaml --\n"+c.files)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestOnlySomePatchesAreSuspect(t *testing.T) {
	const top = "-- kustomization.yaml --\nresources: [lib]\npatches: [{path: p.yaml}]\n-- p.yaml --\n"
	asDeployment := strings.NewReplacer("example.com/v1", "apps/v1", "Rollout", "Deployment").Replace
	for name, c := range map[string]struct {
		files string
		notes int
	}{
		"adds a sidecar alone": {rollout + top + patchOf("[{name: proxy, image: p}]"), 1},
		"also meets an object without a spec": {
			rollout + "---\n" + configMap("shop") + strings.Replace(top, "p.yaml}", "p.yaml, target: {name: shop}}", 1) + patchOf("[{name: shop, tty: true}]"), 1,
		},
		"restates the list":       {rollout + top + patchOf(`[{name: shop, image: "shop:2", env: [], livenessProbe: {}}]`), 0},
		"restates all but one":    {rollout + top + patchOf(`[{name: shop, image: "shop:1", env: [{name: MODE, value: a}]}]`), 0},
		"says to replace":         {rollout + top + patchOf("[{name: shop, tty: true}, {$patch: replace}]"), 0},
		"has a schema, so merges": {asDeployment(rollout + top + patchOf("[{name: shop, tty: true}]")), 0},
	} {
		t.Run(name, func(t *testing.T) {
			if got := notesOf(t, render.KustomizeJob{}, c.files); len(got) != c.notes {
				t.Errorf("notes = %+v, want %d", got, c.notes)
			}
		})
	}
}
