package main

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/preflux/preflux/"

// shippedImports returns the imports of each of the project's packages that the program links.
func shippedImports(t *testing.T) map[string][]string {
	t.Helper()
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(listing)) {
		if name, ours := strings.CutPrefix(line, module); ours {
			fields := strings.Fields(name)
			imports[fields[0]] = fields[1:]
		}
	}
	if len(imports["kube"]) == 0 {
		t.Fatalf("the program does not link kube:\n%s", listing)
	}
	return imports
}

func TestImportsRunOneWay(t *testing.T) {
	layers := []string{"docs", "kube", "checks", "bot", "cmd"}
	layerOf := func(name string) int { return slices.Index(layers, strings.Split(name, "/")[0]) }
	for name, imports := range shippedImports(t) {
		if layerOf(name) < 0 || strings.HasSuffix(name, "test") {
			t.Errorf("the program links %s", name)
		}
		for _, imported := range imports {
			other, ours := strings.CutPrefix(imported, module)
			switch {
			case ours && layerOf(other) > layerOf(name):
				t.Errorf("%s imports %s", name, other)
			case strings.Contains(imported, "go-github") && layerOf(name) < layerOf("bot"):
				t.Errorf("%s knows of GitHub", name)
			case layerOf(name) == layerOf("checks") && slices.Contains([]string{"net", "net/http", "os", "os/exec"}, imported):
				t.Errorf("%s imports %s, but rules are pure", name, imported)
			}
		}
	}
}

// plannerLayers lists the folders of kube/internal. A package may import its own folder's and those before it.
var plannerLayers = []string{
	"fault", "memo", "diff", "render/anchors", "flux", "secrecy", "cloud", "source", "render", "cluster",
	"plan/order", "plan/result", "plan/secretuse", "plan/build", "plan/effect", "plan/overlay", "plan/view", "plan/rights", "plan/apply",
	"plan/owner", "plan/evaluate", "plan/outcome", "plan/after", "plan/reach", "plan/check", "plan/notable", "plan/promotion", "plan/bootstrap", "plan/summary",
	"plan/engine", "doctor", "confirm",
}

const plannerParts = "kube/internal/"

// plannerLayerOf returns the index of the innermost listed folder that holds a package, or -1.
func plannerLayerOf(name string) int {
	for folder := strings.TrimPrefix(name, plannerParts); folder != "."; folder = path.Dir(folder) {
		if i := slices.Index(plannerLayers, folder); i >= 0 {
			return i
		}
	}
	return -1
}

func TestThePlannersPackagesImportOneWay(t *testing.T) {
	for name, imports := range shippedImports(t) {
		if !strings.HasPrefix(name, plannerParts) {
			continue
		}
		if plannerLayerOf(name) < 0 {
			t.Errorf("%s has no place among the layers", name)
		}
		for _, imported := range imports {
			other, _ := strings.CutPrefix(imported, module)
			isPlugin := slices.Contains([]string{plannerParts + "plan/owner", plannerParts + "plan/check"}, path.Dir(other))
			switch {
			case imported == "log" || imported == "log/slog":
				t.Errorf("%s logs, although it may hold secrets", name)
			case strings.HasPrefix(other, plannerParts) && plannerLayerOf(other) > plannerLayerOf(name):
				t.Errorf("%s imports %s, which is above it", name, other)
			case isPlugin && name != plannerParts+"plan/engine":
				t.Errorf("%s imports %s, but only the engine knows the kinds of owners and the checks", name, other)
			}
		}
	}
}
