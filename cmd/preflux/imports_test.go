package main

import (
	"os/exec"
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
