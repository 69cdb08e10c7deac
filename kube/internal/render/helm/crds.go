package helm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	ssautils "github.com/fluxcd/pkg/ssa/utils"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/preflux/preflux/kube/internal/fault"
	"github.com/preflux/preflux/kube/internal/render/anchors"
	"github.com/preflux/preflux/kube/internal/render/job"
)

// crdsOf returns the CRDs in the crds folders of a chart, and the APIs that they serve.
// The controller ignores other objects there, once it has found their kinds in the cluster.
func crdsOf(c *chart.Chart, j job.Helm) (crds []job.Object, served []string, err error) {
	for _, file := range c.CRDObjects() {
		name := fromRoot(file.Filename)
		objects, err := readCRDFile(file.File.Data, j.APIVersions)
		if err != nil && !optionsOf(j).skipCRDs {
			return nil, nil, fault.Failf("helm-controller cannot read the chart's %s: %v", name, err).
				Fix("Keep only CustomResourceDefinitions in the crds folder. Leave other files out with .helmignore.").At(name, 1)
		}
		for _, u := range objects {
			if !ssautils.IsCRD(u) {
				if j.Helm.AppliesAllInCRDs && !optionsOf(j).skipCRDs {
					return nil, nil, fault.Unverifiedf("the chart's %s holds other objects than CRDs, which helm-controller applies before 1.5.5", name)
				}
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

// readCRDFile returns the objects in a file up to the first that Helm cannot map to an API. If apis is nil, all are served.
func readCRDFile(data []byte, apis []string) (objects []*unstructured.Unstructured, _ error) {
	if bomb := anchors.CheckAliases(data); bomb != nil {
		return nil, bomb
	}
	add := func(object runtime.Object) error {
		u := object.(*unstructured.Unstructured)
		if !ssautils.IsCRD(u) && apis != nil && !slices.Contains(apis, u.GetAPIVersion()+"/"+u.GetKind()) {
			return fmt.Errorf("the cluster serves no kind %s in %q", u.GetKind(), u.GetAPIVersion())
		}
		objects = append(objects, u)
		return nil
	}
	for decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
		var document runtime.RawExtension
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return objects, err
		}
		if len(document.Raw) == 0 {
			continue
		}
		object, err := runtime.Decode(unstructured.UnstructuredJSONScheme, document.Raw)
		if err != nil {
			return objects, errors.New("it holds a document that has no kind")
		}
		if list, ok := object.(*unstructured.UnstructuredList); ok {
			err = list.EachListItem(add)
		} else {
			err = add(object)
		}
		if err != nil {
			return objects, err
		}
	}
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
