package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

// module writes a module in which each package has the given declarations.
func module(t *testing.T, declarations map[string]string) string {
	t.Helper()
	files := fstest.MapFS{"go.mod": {Data: []byte("module example.com/m\ngo 1.26\n")}}
	for dir, text := range declarations {
		files[dir+"/p.go"] = &fstest.MapFile{Data: []byte("package p\n" + text)}
	}
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOnlyIncompatibleChangesFail(t *testing.T) {
	release := module(t, map[string]string{"a": "func F(int) {}", "a/internal/b": "func G() {}"})
	for want, current := range map[string]map[string]string{
		"<nil>":                 {"a": "func F(int) {}\nfunc Added() {}"},
		"F: changed":            {"a": "func F(string) {}"},
		"example.com/m/a: remo": {"moved": "func F(int) {}"},
		"loading":               {"a": "func F(undefined) {}"},
	} {
		if got := fmt.Sprint(check(release, module(t, current))); !strings.Contains(got, want) {
			t.Errorf("%v: got %s, want %s", current, got, want)
		}
	}
}
