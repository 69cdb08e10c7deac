package flux_test

import (
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/preflux/preflux/kube/internal/flux"
)

func TestValuesAreMeasuredBeforeTheyAreParsed(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("l0: &l0 [" + strings.Repeat("x", 1<<16) + "]\n")
	for level := range 6 {
		fmt.Fprintf(&bomb, "l%d: &l%[1]d [%s]\n", level+1, strings.Repeat(fmt.Sprintf("*l%d, ", level), 9))
	}
	for name, test := range map[string]struct {
		entry, targetPath string
		references        int
		want              string
	}{
		"an ordinary alias":      {entry: "a: &a {b: c}\nd: *a", references: 1},
		"an ordinary index":      {entry: "x", targetPath: "list[3]", references: 1},
		"aliases within aliases": {entry: bomb.String(), references: 1, want: "alias"},
		"many large indexes":     {entry: "x", targetPath: "list[60000][60000]", references: 20, want: "list indexes"},
		"indexes in the value":   {entry: strings.Repeat("x,list[60000]=", 20), targetPath: "a", references: 1, want: "list indexes"},
	} {
		release := &helmv2.HelmRelease{}
		for range test.references {
			release.Spec.ValuesFrom = append(release.Spec.ValuesFrom, helmv2.ValuesReference{Kind: "ConfigMap", Name: "values", TargetPath: test.targetPath})
		}
		inputs := flux.Inputs{flux.NewID(flux.ConfigMapKind, "", "values"): {"values.yaml": test.entry}}
		_, err := inputs.Values(t.Context(), release)
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: the error is %v, want one about %q", name, err, test.want)
		}
	}
}
