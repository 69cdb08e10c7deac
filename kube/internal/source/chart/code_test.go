package chart_test

import (
	"maps"
	"testing"

	"github.com/preflux/preflux/kube/internal/memo"
	"github.com/preflux/preflux/kube/internal/source/chart"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

func TestCodeStandsOnlyForWhatCanDecideOnAValue(t *testing.T) {
	metadata := func(version, repository string) string {
		return "{name: shop, version: " + version + ", dependencies: [{name: lib, repository: 'file://../lib'}, {name: db, version: " + version + ", repository: '" + repository + "'}]}"
	}
	codeOf := func(change map[string]string) memo.Digest {
		texts := map[string]string{
			"shop/Chart.yaml": metadata("1.0.0", "oci://a.example"), "shop/values.yaml": "tag: one", "shop/templates/a.yaml": "a",
			"lib/templates/_a.tpl": "a", "more.yaml": "a: b",
		}
		maps.Copy(texts, change)
		files := map[string][]byte{}
		for name, text := range texts {
			files[name] = []byte(text)
		}
		code, err := chart.Code(tree.FromFiles(files), "shop", []string{"more.yaml"})
		if err != nil {
			t.Fatal(err)
		}
		return code
	}
	for _, c := range []struct {
		file, text string
		isCode     bool
	}{
		{"shop/Chart.yaml", metadata("1.1.0", "oci://a.example"), false},
		{"shop/values.yaml", "{tag: two, name: '{{ .Release.Name }}'}", false},
		{"shop/README.md", "A shop.", false},
		{"other/templates/a.yaml", "a", false},
		{"shop/Chart.yaml", metadata("1.0.0", "oci://b.example"), true},
		{"shop/templates/a.yaml", "b", true},
		{"shop/values.schema.json", "{}", true},
		{"shop/charts/db-1.0.0.tgz", "a", true},
		{"shop/values.yaml", `tag: "\x7b\x7b fail .a }}"`, true},
		{"shop/files/app.conf", "{{ fail .a }}", true},
		{"more.yaml", "a: '{{ fail .a }}'", true},
		{"lib/templates/_a.tpl", "b", true},
	} {
		if differs := codeOf(map[string]string{c.file: c.text}) != codeOf(nil); differs != c.isCode {
			t.Errorf("%s with %s alters the code: %t, want %t", c.file, c.text, differs, c.isCode)
		}
	}
}
