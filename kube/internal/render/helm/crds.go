package helm

import (
	"bytes"
	"fmt"
	"maps"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/job"
)

// crdsOf returns the CRDs in the crds folders of a chart, and the APIs that they serve.
// The controller ignores other kinds there.
func crdsOf(c *chart.Chart, j job.Helm) (crds []job.Object, served []string, err error) {
	for _, file := range c.CRDObjects() {
		name := fromRoot(file.Filename)
		objects, err := ssautils.ReadObjects(bytes.NewReader(file.File.Data))
		if err != nil && !optionsOf(j).skipCRDs {
			return nil, nil, fault.Failf("the chart's %s cannot be read: %v", name, err).At(name, 1)
		}
		for _, u := range objects {
			if !ssautils.IsCRD(u) {
				continue
			}
			labels := map[string]string{}
			maps.Copy(labels, u.GetLabels())
			maps.Copy(labels, originLabels(j))
			u.SetLabels(labels)
			data, err := u.MarshalJSON()
			if err != nil {
				return nil, nil, fmt.Errorf("encoding a CRD of %s: %w", name, err)
			}
			crds, served = append(crds, job.Object{JSON: data, File: name}), append(served, apisOf(u)...)
		}
	}
	return crds, served, nil
}

func apisOf(crd *unstructured.Unstructured) []string {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	field, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	versions, _ := field.([]any)
	var apis []string
	for _, item := range versions {
		if version, _ := item.(map[string]any); version["served"] == true {
			api := fmt.Sprint(group, "/", version["name"])
			apis = append(apis, api, api+"/"+kind)
		}
	}
	return apis
}
