package mask_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/diff"
	"github.com/preflux/preflux/kube/internal/secrecy/mask"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	var object unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &object.Object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func TestLens(t *testing.T) {
	for name, test := range map[string]struct{ rendered, standIn, live, want string }{
		"fields beside a secret stay readable":  {"{a: s3, b: open}", "{a: qqq, b: open}", "{a: s3, b: open}", "{a: '***', b: open}"},
		"an earlier number at a secret's place": {"{port: 80}", "{port: 111}", "{port: 81, replicas: 3}", "{port: '***', replicas: 3}"},
		"a secret that the server copied":       {"{port: 80}", "{port: 111}", "{targetPort: 80}", "{targetPort: '***'}"},
		"a secret equal to a public neighbour":  {"{l: [x, x]}", "{l: [x, qq]}", "{l: [x, x]}", "{l: ['***', '***']}"},
		"keys, and those that linger":           {"{m: {s3: a, k: b}}", "{m: {qqq: a, k: b}}", "{m: {s3: a, old: a, k: b}}", "{m: {'***': '***', k: b}}"},
		"a map that a variable expanded into":   {"{m: {user: x}}", "{m: qqqq}", "{m: {user: x, n: 1}}", "{m: {'***': '***'}}"},
		"strings that only the cluster holds": {
			"{}", "{}", "{pin: '4815', limits: {cpu: 500m}, containers: [{image: 'shop:1'}], up: true}",
			"{pin: '***', limits: {cpu: 500m}, containers: [{image: 'shop:1'}], up: true}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			lens := mask.NewLens(mask.New(parse(t, test.rendered), parse(t, test.standIn)))
			if diff := cmp.Diff(any(parse(t, test.want).Object), lens.Value(nil, parse(t, test.live).Object)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestPropagateTaintMarksWhatGitDoesNotExplain(t *testing.T) {
	rendered := mask.New(parse(t, "{vars: {open: a, secret: s3, rotated: new}}"), parse(t, "{vars: {open: a, secret: qqq, rotated: qqqq}}"))
	live := parse(t, "{vars: {open: a, secret: s3, rotated: old, injected: x}, other: y1}")
	if diff := cmp.Diff([]string{"x", "old", "s3"}, mask.PropagateTaint(live, rendered, diff.Keys("vars")).Derived()); diff != "" {
		t.Errorf("derived (-want +got):\n%s", diff)
	}
}

func TestNamesKeepWholeWordsOnly(t *testing.T) {
	for _, test := range [][3]string{
		{"db-7h5k2", "db-7gg9c", "db-***"},
		{"a-se-cret-tls", "a-qqqqqqqq-tls", "a-***-tls"},
		{"dbs3", "dbqqq", "***"},
		{"db", "db-x", "db***"},
		{"db", "db", "db"},
	} {
		if got := mask.Name(test[0], test[1]); got != test[2] {
			t.Errorf("Name(%q, %q) = %q, want %q", test[0], test[1], got, test[2])
		}
	}
}

func TestWithoutAStandInEveryValueIsHidden(t *testing.T) {
	words := mask.Words{}
	words.Add("kind: ConfigMap\nmetadata: {name: shop-{{ .x }}}\ndata: {mode: a}")
	object := parse(t, "{kind: ConfigMap, metadata: {name: shop-s3}, data: {mode: a, s3: b}}")
	blank := mask.New(object, words.Blank(object))
	if _, name := blank.Names(); name != "shop-***" {
		t.Errorf("the name shows as %q", name)
	}
	want := map[string]any{"mode": "***", "***": "***"}
	if diff := cmp.Diff(any(want), mask.NewLens(blank).Value(diff.Keys("data"), object.Object["data"])); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
