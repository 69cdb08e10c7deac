package render_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	ssautils "github.com/fluxcd/pkg/ssa/utils"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/tools/txtar"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/render/reads"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// fluxBuild builds on a disk with Flux's own packages, in the controller's order.
func fluxBuild(t *testing.T, source *tree.Tree, spec kustomizev1.KustomizationSpec) ([]*unstructured.Unstructured, error) {
	t.Helper()
	root := t.TempDir()
	if err := os.CopyFS(root, source); err != nil {
		t.Fatal(err)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&kustomizev1.Kustomization{Spec: spec})
	if err != nil {
		t.Fatal(err)
	}
	kustomization, dir := unstructured.Unstructured{Object: content}, filepath.Join(root, spec.Path)
	if _, err := fluxkustomize.NewGenerator(root, kustomization).WriteFile(dir); err != nil {
		return nil, err
	}
	built, err := fluxkustomize.SecureBuild(root, dir, false)
	if err != nil {
		return nil, err
	}
	for _, res := range built.Resources() {
		if _, err := fluxkustomize.SubstituteVariables(t.Context(), nil, kustomization, res); err != nil {
			return nil, err
		}
	}
	text, err := built.AsYaml()
	if err != nil {
		return nil, err
	}
	return ssautils.ReadObjects(bytes.NewReader(text))
}

// agreeWithFlux checks a build against Flux's, and against what package reads says of it.
func agreeWithFlux(t *testing.T, source *tree.Tree, spec kustomizev1.KustomizationSpec) {
	t.Helper()
	want, err := fluxBuild(t, source, spec)
	if err != nil {
		t.Fatalf("Flux fails: %v", err)
	}
	job := render.KustomizeJob{Spec: spec}
	if spec.PostBuild != nil {
		job.Vars = spec.PostBuild.Substitute
	}
	set := reads.NewIndex().Of(source, spec.Path, spec.Components)
	for _, job.Lint = range []bool{false, true} {
		out := build(t, job, render.KustomizeHost{Files: source})
		var got []*unstructured.Unstructured
		for _, o := range out.Objects {
			if got = append(got, decode(t, o)); o.Err != nil {
				t.Errorf("%s: %v", o.JSON, o.Err)
			}
		}
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("with Lint %t (-Flux +got):\n%s", job.Lint, diff)
		}
		for _, name := range out.Reads {
			if strings.HasSuffix(name, "/") {
				name = tree.Clean(name + "new.yaml")
			}
			if !set.Touches([]string{name}) {
				t.Errorf("the build reads %s, which is not among %q", name, set.Paths())
			}
		}
	}
}

// Each archive's comment is the Kustomization's spec.
func TestBuildsAgreeWithFlux(t *testing.T) {
	archives, err := filepath.Glob("testdata/builds/*.txtar")
	if err != nil || len(archives) == 0 {
		t.Fatalf("no archives: %v", err)
	}
	for _, name := range archives {
		t.Run(filepath.Base(name), func(t *testing.T) {
			archive, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			agreeWithFlux(t, files(string(archive)), parse[kustomizev1.KustomizationSpec](t, string(txtar.Parse(archive).Comment)))
		})
	}
}

func TestFilesFromWindowsAgreeWithFlux(t *testing.T) {
	windows := func(text string) []byte { return []byte("\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")) }
	agreeWithFlux(t, tree.FromFiles(map[string][]byte{
		"kustomization.yaml":     windows("resources:\n- lib\nconfigMapGenerator:\n- name: c\n  envs: [a.env]\n  files: [a.env]\n"),
		"a.env":                  windows("A=1\nB=2\n"),
		"lib/kustomization.yaml": windows("resources:\n- a.yml\n"),
		"lib/a.yml":              windows(configMap("a") + "data:\n  text: |\n    one\n    two\n---\n" + configMap("b")),
	}), kustomizev1.KustomizationSpec{})
}

func TestReadsListWhatMattered(t *testing.T) {
	out := build(t, render.KustomizeJob{}, render.KustomizeHost{Files: files(`
-- README.md --
-- app/kustomization.yaml --
resources: [a.yaml]
-- app/unused.yaml --
-- app/a.yaml --
` + configMap("a"))})
	want := []string{"./", "Kustomization", "app/Kustomization", "app/a.yaml", "app/kustomization.yaml", "app/kustomization.yml", "kustomization.yaml", "kustomization.yml"}
	if !slices.Equal(out.Reads, want) {
		t.Errorf("reads = %q, want %q", out.Reads, want)
	}
}
