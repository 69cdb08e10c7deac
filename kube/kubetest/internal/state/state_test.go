package state_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/preflux/preflux/kube/kubetest/internal/state"
)

// widget returns a state that holds one object, or none for an empty UID.
func widget(t *testing.T, uid, owner, spec string) state.State {
	t.Helper()
	if uid == "" {
		return state.State{}
	}
	obj := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(`{apiVersion: example.com/v1, kind: Widget, spec: `+spec+`, metadata: {name: a, uid: `+uid+`,
  labels: {kustomize.toolkit.fluxcd.io/namespace: flux-system, kustomize.toolkit.fluxcd.io/name: `+owner+`}}}`), obj); err != nil {
		t.Fatal(err)
	}
	return state.State{state.Key(obj): obj}
}

func TestChanges(t *testing.T) {
	const spec = "{size: 1, ports: [1, 2]}"
	for name, test := range map[string]struct {
		uid, owner, spec string
		action           string
		fields           []string
	}{
		"nothing":                {"u1", "apps", spec, "", nil},
		"a deletion":             {"", "", "", "delete", nil},
		"a new UID":              {"u2", "apps", spec, "recreate", nil},
		"a new owner":            {"u1", "other", spec, "adopt", nil},
		"an item of a list":      {"u1", "apps", "{size: 1, ports: [1, 3]}", "update", []string{"/spec/ports"}},
		"a null that was absent": {"u1", "apps", "{size: 1, ports: [1, 2], a/b: null}", "update", []string{"/spec/a~1b"}},
	} {
		t.Run(name, func(t *testing.T) {
			want := []state.Change{}
			if test.action != "" {
				want = append(want, state.Change{Object: "Widget/a", Action: test.action, Fields: test.fields})
			}
			got := state.Changes(widget(t, "u1", "apps", spec), widget(t, test.uid, test.owner, test.spec))
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("changes (-want +got):\n%s", diff)
			}
		})
	}
}
