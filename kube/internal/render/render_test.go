package render_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render"
	"github.com/preflux/preflux/kube/internal/source/tree"
)

// pool has one worker, so that every test also shows that the one before left nothing behind.
var pool *render.Pool

func TestMain(m *testing.M) {
	render.Serve()
	pool = render.NewPool(1, render.Limits{})
	pool.Warm()
	code := m.Run()
	pool.Close()
	os.Exit(code)
}

// files returns the tree of a txtar archive.
func files(archive string) *tree.Tree {
	byName := map[string][]byte{}
	for _, file := range txtar.Parse([]byte(archive)).Files {
		byName[file.Name] = file.Data
	}
	return tree.FromFiles(byName)
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

func build(t testing.TB, job render.KustomizeJob, host render.KustomizeHost) *render.Output {
	t.Helper()
	out, err := pool.Kustomize(t.Context(), job, host)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func decode(t testing.TB, o render.Object) *unstructured.Unstructured {
	t.Helper()
	u := new(unstructured.Unstructured)
	if err := json.Unmarshal(o.JSON, u); err != nil {
		t.Fatal(err)
	}
	return u
}

// field returns the value at a dotted path of an object, or nil.
func field(t testing.TB, o render.Object, path string) any {
	t.Helper()
	value, _, _ := unstructured.NestedFieldNoCopy(decode(t, o).Object, strings.Split(path, ".")...)
	return value
}

func names(t testing.TB, objects []render.Object) string {
	t.Helper()
	var all []string
	for _, o := range objects {
		all = append(all, decode(t, o).GetName())
	}
	return strings.Join(all, " ")
}

// wantError checks an error's class, and that its message and hint hold each of texts.
func wantError(t testing.TB, err error, class fault.Class, texts ...string) fault.Error {
	t.Helper()
	if !fault.Is(err, class) {
		t.Fatalf("error = %#v, want one of class %d", fault.Of(err), class)
	}
	got := fault.Of(err)
	for _, text := range texts {
		if !strings.Contains(got.Message+"\n"+got.Hint, text) {
			t.Errorf("error %q with hint %q lacks %q", got.Message, got.Hint, text)
		}
	}
	return *got
}
