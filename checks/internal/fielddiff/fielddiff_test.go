package fielddiff_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/preflux/preflux/checks/internal/fielddiff"
	"github.com/preflux/preflux/kube"
)

func TestPath(t *testing.T) {
	for pointer, want := range map[string]string{
		"/spec/containers/0/image":       "spec.containers[0].image",
		"/metadata/labels/helm.sh~1a~0b": "metadata.labels[helm.sh/a~b]",
		"/data/***":                      "data.***",
		"spec.replicas":                  "spec.replicas",
	} {
		if got := fielddiff.Path(pointer); got != want {
			t.Errorf("Path(%q) = %q, want %q", pointer, got, want)
		}
	}
}

func TestField(t *testing.T) {
	pad, near := strings.Repeat("ab ", 100), strings.Repeat(" ab", 5)
	for name, test := range map[string]struct{ before, after, want string }{
		"a long line shows the words that change": {
			`"` + pad + `1.0 ` + pad + `z"`, `"` + pad + `1.1 ` + pad + `z"`, "  a:\n-   …ab" + near + " 1.0" + near + " ab…\n+   …ab" + near + " 1.1" + near + " ab…"},
		"each change in a long line shows": {
			`"p ` + pad + `q"`, `"r ` + pad + `s"`,
			"  a:\n-   p" + near + " ab…\n+   r" + near + " ab…\n-   …ab" + near + " q\n+   …ab" + near + " s"},
		"a string differs from its number": {`1`, `"1"`, "- a: 1\n+ a: \"1\""},
		"a large number keeps its digits":  {`9007199254740993`, ``, "- a: 9007199254740993"},
		"null differs from absent":         {``, `null`, "+ a: null"},
		"an empty map is one line":         {``, `{}`, "+ a: {}"},
		"a removed map is YAML":            {`{"b":[1]}`, ``, "- a:\n-   b:\n-     - 1"},
		"a list is compared by line":       {`["x","w"]`, `["x","z"]`, "  a:\n    - x\n-   - w\n+   - z"},
		"a lost line break shows":          {`"p\nq\n"`, `"p\nq"`, "  a:\n    p\n    q\n+   \\ no line break at the end"},
		"a masked side is compared too":    {`"***"`, `"p\nq\n"`, "  a:\n-   ***\n+   p\n+   q"},
		"far lines are left out": {
			`"1\n2\n3\n4\n5\n"`, `"0\n2\n3\n4\n5\n"`, "  a:\n-   1\n+   0\n    2\n    3\n    4\n    …"},
	} {
		field := kube.Field{Path: "/a"}
		if test.before != "" {
			field.Before = json.RawMessage(test.before)
		}
		if test.after != "" {
			field.After = json.RawMessage(test.after)
		}
		if diff := cmp.Diff(test.want, fielddiff.Field(field)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
