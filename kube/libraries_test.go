package kube_test

import (
	"os"
	"slices"
	"testing"

	"golang.org/x/mod/modfile"

	"github.com/preflux/preflux/kube/kubetest"
)

// Even a patch release of kustomize or Helm may render otherwise, so preflux has the versions that the controllers have.
func TestRenderersHaveTheVersionsOfTheControllers(t *testing.T) {
	for _, module := range []string{"sigs.k8s.io/kustomize/api", "sigs.k8s.io/kustomize/kyaml", "helm.sh/helm/v4"} {
		got, want := requiredVersion(t, "../go.mod", module), requiredVersion(t, "../.ci/flux/"+kubetest.RecordedFlux+"/go.mod", module)
		if got != want {
			t.Errorf("preflux has %s %s, but Flux %s has %s", module, got, kubetest.RecordedFlux, want)
		}
	}
}

func requiredVersion(t *testing.T, path, module string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	file, err := modfile.Parse(path, text, nil)
	must(t, err)
	i := slices.IndexFunc(file.Require, func(r *modfile.Require) bool { return r.Mod.Path == module })
	if i < 0 {
		t.Fatalf("%s does not require %s", path, module)
	}
	return file.Require[i].Mod.Version
}
