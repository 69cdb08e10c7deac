package diff_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/diff"
)

func parse(t *testing.T, text string) (value any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestValues(t *testing.T) {
	for name, test := range map[string]struct {
		before, after string
		want          []string
	}{
		"a new map is listed by its leaves": {"{}", "{a: {b: 1, c/d: 2}}", []string{"/a/b <nil> 1", "/a/c~1d <nil> 2"}},
		"an empty map is a value":           {"{a: {}}", "{}", []string{"/a map[] <nil>"}},
		"null is not absent":                {"{a: null, b: 1}", "{b: null, c: {d: null}}", []string{"/a null <nil>", "/b 1 null", "/c/d <nil> null"}},
		"a type changes":                    {"{a: {b: 1}}", "{a: x}", []string{"/a map[b:1] x"}},
		"an inserted item is one field":     {"[a, b]", "[x, a, b]", []string{"/0 <nil> x"}},
		"an edited item is followed":        {"[a, {p: 1}]", "[a, {p: 2}]", []string{"/1/p 1 2"}},
		"named items are lined up":          {"[{name: a}, {name: b, v: 1}]", "[{name: b, v: 2}]", []string{"/0 map[name:a] <nil>", "/0/v 1 2"}},
		"a new order is a change":           {"[{name: a}, {name: b}]", "[{name: b}, {name: a}]", []string{"/0 map[name:a] <nil>", "/1 <nil> map[name:a]"}},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			for _, field := range diff.Values(parse(t, test.before), parse(t, test.after)) {
				got = append(got, fmt.Sprintf("%s %v %v", field.Path.Pointer(), field.Before, field.After))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAPathFollowsANamedItem(t *testing.T) {
	path, found := diff.Resolve(parse(t, "{env: [{name: a, v: 1}, {name: b, v: x}]}"), "/env/1/v")
	if value, _ := path.Get(parse(t, "{env: [{name: b, v: z}]}")); !found || value != "z" || path.String() != "env[1].v" {
		t.Errorf("%s leads to %v", path, value)
	}
}
